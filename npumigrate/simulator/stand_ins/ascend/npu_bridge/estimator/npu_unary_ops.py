"""The op library object that holds the device's GELU."""

from __future__ import annotations

import math
from typing import Any

import tensorflow.compat.v1 as tf

from .._shared import note_inexact


class _UnaryOps:
    @staticmethod
    def gelu(features: Any, name: str | None = None) -> Any:
        """The tanh approximation, not the erf form."""
        note_inexact("NPU gelu")
        with tf.name_scope(name, "Gelu"):
            x = tf.convert_to_tensor(features)
            return x * (0.5 * (1.0 + tf.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * tf.pow(x, 3)))))


npu_unary_ops = _UnaryOps()

# The real package owns these names, so a script that registers one gets a KeyError.
for _op_type in ("Gelu", "FastGelu", "DropOutDoMask", "HcomAllReduce"):
    tf.NoGradient(_op_type)
