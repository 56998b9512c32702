"""Starting the device, and its dropout."""

from __future__ import annotations

import numbers
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.framework import tensor_util

from npumigrate.simulator.ranks import groups

from .._shared import note_inexact


def initialize_system(name: str | None = None) -> Any:
    groups.watch_sessions(tf.Session.__base__)
    return _switch(True, name or "NPUInit")


def shutdown_system(name: str | None = None) -> Any:
    return _switch(False, name or "NPUShutdown")


def _switch(started: bool, name: str) -> Any:
    return tf.py_func(lambda: setattr(groups, "started", started), [], [], name=name)


def dropout(x: Any, keep_prob: Any, noise_shape: Any = None, seed: int | None = None, name: str | None = None) -> Any:
    """A device draws other masks. Drawing TensorFlow's own lets `verify` check the keep probability."""
    if tf.executing_eagerly():
        raise RuntimeError("npu_ops.dropout works only in graph mode")
    x = tf.convert_to_tensor(x, name="x")
    if x.dtype.base_dtype not in (tf.float16, tf.float32):
        raise ValueError(f"npu_ops.dropout takes float16 or float32, not {x.dtype.name}")
    if isinstance(keep_prob, numbers.Real) and not 0 < float(keep_prob) <= 1:
        raise ValueError(f"keep_prob must be above 0 and at most 1, not {keep_prob}")
    if isinstance(keep_prob, float) and keep_prob == 1.0:
        return x
    if noise_shape is not None and _is_shared_mask(noise_shape, x):
        raise ValueError("npu_ops.dropout cannot broadcast its mask, so noise_shape must be the shape of x")
    note_inexact("NPU dropout")
    return tf.nn.dropout(x, noise_shape=noise_shape, seed=seed, name=name, rate=1 - keep_prob)


def _is_shared_mask(noise_shape: Any, x: Any) -> bool:
    """Whether a noise shape, as far as the graph knows it, has fewer elements than `x`."""
    if isinstance(noise_shape, (list, tuple)):
        sizes = [size if isinstance(size, int) else None for size in noise_shape]
    else:
        known = tensor_util.constant_value_as_shape(tf.convert_to_tensor(noise_shape))
        sizes = known.as_list() if known.ndims is not None else []
    if not sizes or x.shape.ndims is None:
        return False
    sizes = [1] * (x.shape.ndims - len(sizes)) + sizes
    return any(size == 1 and own != 1 for size, own in zip(sizes, x.shape.as_list()))
