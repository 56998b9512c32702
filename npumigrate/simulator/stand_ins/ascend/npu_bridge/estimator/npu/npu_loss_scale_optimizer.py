"""Scales the loss up and the gradients down, and skips an update whose gradients overflowed."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npumigrate.simulator.ranks import collectives

from ..._shared import note_inexact
from .npu_loss_scale_manager import FixedLossScaleManager


class NPULossScaleOptimizer(tf.train.Optimizer):
    def __init__(self, opt: Any, loss_scale_manager: Any, is_distributed: bool = False) -> None:
        # The base class is not set up: its attributes come from `opt`.
        self._opt, self._manager, self._is_distributed = opt, loss_scale_manager, is_distributed
        note_inexact("loss scaling")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opt, name)

    def compute_gradients(self, loss: Any, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        scale = self._manager.get_loss_scale()
        loss = loss() if callable(loss) else loss
        pairs = self._opt.compute_gradients(loss * tf.cast(scale, loss.dtype.base_dtype), *args, **kwargs)
        inverse = tf.reciprocal(scale)
        # As in the real one, this product makes a sparse gradient dense.
        return [
            (None if gradient is None else gradient * tf.cast(inverse, gradient.dtype.base_dtype), variable)
            for gradient, variable in pairs
        ]

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> Any:
        """As the real one does, this goes through the pairs twice, so a `zip` is empty the second time."""
        with tf.name_scope("NPULossScaleOptimizer"):
            finite = self._all_finite([gradient for gradient, _ in grads_and_vars if gradient is not None])
        update = tf.cond(
            finite,
            lambda: tf.group(self._opt.apply_gradients(grads_and_vars, global_step, name)),
            tf.no_op,
            name="NPULossScaleUpdate",
        )
        return tf.group(update, self._manager.update_loss_scale(finite))

    def _all_finite(self, gradients: list[Any]) -> Any:
        if isinstance(self._manager, FixedLossScaleManager) and not self._manager.get_enable_overflow_check():
            return tf.constant(True)
        finite = tf.reduce_all([tf.reduce_all(tf.is_finite(gradient)) for gradient in gradients])
        if self._is_distributed:
            finite = collectives.reduce([finite], "min")[0]
        return tf.identity(finite, name="overflow_status_reduce_all")
