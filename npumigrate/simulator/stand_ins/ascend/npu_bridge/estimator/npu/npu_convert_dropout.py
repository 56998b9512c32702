"""On a device, importing this module swaps the kernel of Keras's Dropout layer.

The stand-in for that kernel is TensorFlow's own dropout, which the layer already uses.
"""
