"""Fixed and dynamic loss scales."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npumigrate.simulator import plan


class FixedLossScaleManager:
    def __init__(self, loss_scale: float, enable_overflow_check: bool = True) -> None:
        if loss_scale < 1:
            raise ValueError("loss scale must be at least 1.")
        self._scale = tf.convert_to_tensor(loss_scale, tf.float32, name="loss_scale")
        self._check = enable_overflow_check

    def get_enable_overflow_check(self) -> bool:
        return self._check

    def get_loss_scale(self) -> Any:
        return self._scale

    def update_loss_scale(self, finite_grads: Any) -> Any:
        return tf.no_op()


class ExponentialUpdateLossScaleManager:
    def __init__(
        self,
        init_loss_scale: float,
        incr_every_n_steps: int,
        decr_every_n_nan_or_inf: int = 2,
        incr_ratio: float = 2,
        decr_ratio: float = 0.8,
    ) -> None:
        self._raise_after, self._lower_after = incr_every_n_steps, decr_every_n_nan_or_inf
        self._up, self._down = incr_ratio, decr_ratio
        initial = tf.convert_to_tensor(init_loss_scale, tf.float32)
        self._scale = tf.Variable(initial, trainable=False, name="loss_scale")
        self._good = tf.Variable(0, trainable=False, name="good_steps")
        self._bad = tf.Variable(0, trainable=False, name="bad_steps")
        plan.record("dynamic-loss-scale")

    def get_loss_scale(self) -> Any:
        return self._scale

    def update_loss_scale(self, finite_grads: Any) -> Any:
        with tf.control_dependencies([finite_grads]):
            scale, good, bad = (variable.read_value() for variable in (self._scale, self._good, self._bad))
        good, bad = tf.where(finite_grads, good + 1, 0), tf.where(finite_grads, bad, bad + 1)
        rises, falls = good >= self._raise_after, bad >= self._lower_after
        scale = tf.where(rises & tf.is_finite(scale * self._up), scale * self._up, scale)
        scale = tf.where(falls, tf.maximum(scale * self._down, 1.0), scale)
        counting = tf.cast(~(rises | falls), tf.int32)
        return tf.group(self._scale.assign(scale), self._good.assign(good * counting), self._bad.assign(bad * counting))
