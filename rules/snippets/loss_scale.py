"""What --loss-scale writes into a script that calls `tf.gradients`, or has a Keras optimizer."""

import tensorflow as tf


def _scaled_gradients(ys, xs, manager, **options):
    """Differentiate a scaled-up loss, so that small gradients survive float16, and scale them back."""
    scale = manager.get_loss_scale()
    gradients = tf.gradients(ys * tf.cast(scale, ys.dtype), xs, **options)
    return [g if g is None else tf.scalar_mul(tf.cast(1 / scale, g.dtype), g) for g in gradients]


def _scale_keras_loss(optimizer, manager):
    """Give a Keras optimizer a fixed loss scale, and return it. It keeps its class, so the model can be saved."""
    if hasattr(optimizer, "_unscaled_get_gradients"):
        return optimizer
    if type(optimizer).__name__ == "TFOptimizer":
        tf.logging.warning("No loss scaling: wrap this tf.train optimizer in NPULossScaleOptimizer.")
        return optimizer
    optimizer._unscaled_get_gradients = optimizer.get_gradients
    scale = float(tf.get_static_value(manager.get_loss_scale()))

    def get_gradients(loss, params):
        # Keras clips the gradients while they are still scaled, so its limits are scaled too.
        limits = {name: getattr(optimizer, name) for name in ("clipnorm", "clipvalue") if getattr(optimizer, name, 0)}
        for name, limit in limits.items():
            setattr(optimizer, name, limit * scale)
        try:
            scaled_loss = loss * tf.constant(scale, loss.dtype, name="loss_scale")
            gradients = optimizer._unscaled_get_gradients(scaled_loss, params)
        finally:
            for name, limit in limits.items():
                setattr(optimizer, name, limit)
        return [tf.scalar_mul(1 / scale, gradient) for gradient in gradients]

    optimizer.get_gradients = get_gradients
    return optimizer
