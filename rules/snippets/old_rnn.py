"""What RNN cells did before TensorFlow 1.0."""

import copy

import tensorflow as tf


def separate_cells(cells):
    """Copy each cell, so that every layer has weights of its own, as in TensorFlow 0.x."""
    # Tensors, such as a dropout rate, cannot be copied. The copies share all but cells and containers.
    shared = {}
    pending = list(cells)
    for cell in pending:
        for value in vars(cell).values():
            items = value if isinstance(value, (list, tuple)) else [value]
            for item in items:
                if isinstance(item, tf.nn.rnn_cell.RNNCell):
                    pending.append(item)
                elif not isinstance(item, (dict, set)):
                    shared[id(item)] = item
    return [copy.deepcopy(cell, dict(shared)) for cell in cells]


def with_scope_and_bias_start(linear):
    """Give _linear the last two parameters that it had in TensorFlow 0.x."""

    def old_linear(args, output_size, bias, bias_start=0.0, scope=None):
        with tf.variable_scope(scope or "Linear"):
            return linear(args, output_size, bias, tf.constant_initializer(bias_start))

    return old_linear
