"""What --loss-scale writes into a script that calls `tf.gradients`."""

import tensorflow as tf


def _scaled_gradients(ys, xs, manager, **options):
    """Differentiate a scaled-up loss, so that small gradients survive float16, and scale them back."""
    scale = manager.get_loss_scale()
    gradients = tf.gradients(ys * tf.cast(scale, ys.dtype), xs, **options)
    return [g if g is None else tf.scalar_mul(tf.cast(1 / scale, g.dtype), g) for g in gradients]
