"""How optimizers and moving averages made their variables before TensorFlow 1.0."""

import tensorflow as tf


def allow_new_variables(build):
    """Call `build`, and let it make variables even if the current scope reuses them."""
    with tf.variable_scope(tf.get_variable_scope(), reuse=tf.AUTO_REUSE, auxiliary_name_scope=False):
        return build()
