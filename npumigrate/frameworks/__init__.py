"""What TensorFlow, Keras, Horovod and npu_bridge code means."""
