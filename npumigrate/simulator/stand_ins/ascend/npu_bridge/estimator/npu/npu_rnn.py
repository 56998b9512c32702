"""A time-major RNN, unrolled."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf


def npu_dynamic_rnn(
    cell: Any,
    inputs: Any,
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, Any]:
    outputs, state = tf.nn.static_rnn(cell, tf.unstack(inputs), initial_state, dtype, sequence_length, scope)
    return tf.stack(outputs), state
