"""What --npu-ops writes for dropout layers, whose code is in the library."""

import numpy as np
import tensorflow as tf
from npu_bridge.npu_init import npu_ops
from tensorflow.python.ops import nn as layer_ops


def _suits_npu_dropout(x, noise_shape):
    """The NPU's dropout cannot broadcast a mask, and takes only float16 and float32."""
    return noise_shape is None and getattr(x, "dtype", None) in (tf.float16, tf.float32)


def _use_npu_dropout_in_layers():
    """Make tf.layers, slim and tf.keras call the NPU's dropout. tf.nn.dropout stays as it is."""
    plain_dropout = layer_ops.dropout

    def dropout(x, keep_prob=None, noise_shape=None, seed=None, name=None, rate=None):
        if rate is not None and _suits_npu_dropout(x, noise_shape):
            return npu_ops.dropout(x, 1.0 - rate, seed=seed, name=name)
        return plain_dropout(x, keep_prob, noise_shape, seed, name, rate)

    layer_ops.dropout = dropout


def _use_npu_dropout_in_keras():
    """Make the layers of standalone Keras call the NPU's dropout."""
    from keras import backend as keras_backend

    plain_dropout = keras_backend.dropout

    def dropout(x, level, noise_shape=None, seed=None):
        if not _suits_npu_dropout(x, noise_shape):
            return plain_dropout(x, level, noise_shape, seed)
        # Keras takes the seed from NumPy, and the later shuffles depend on that draw.
        return npu_ops.dropout(x, 1.0 - level, seed=np.random.randint(10**7) if seed is None else seed)

    keras_backend.dropout = dropout
