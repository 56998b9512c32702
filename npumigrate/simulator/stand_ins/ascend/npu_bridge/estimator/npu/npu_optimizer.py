"""Optimizers that average their gradients over the ranks."""

from __future__ import annotations

import os
from typing import Any, Callable

import tensorflow.compat.v1 as tf

from npumigrate.simulator.patching import wrap
from npumigrate.simulator.ranks import collectives, groups

from . import util
from .npu_loss_scale_optimizer import NPULossScaleOptimizer


def _several_ranks() -> bool:
    return int(util.get_ranksize()) > 1


def _check_job_id() -> None:
    if not os.environ.get("JOB_ID"):
        raise AttributeError("Averaging over several ranks needs the environment variable JOB_ID")


def allreduce(tensor: Any, average: bool = True) -> Any:
    _check_job_id()
    return collectives.combine_over_hccl([tensor], average)[0]


def npu_allreduce(
    values: Any,
    reduction: str = "mean",
    fusion: int = 1,
    fusion_id: int = -1,
    group: str = "hccl_world_group",
) -> Any:
    if not isinstance(values, (list, tuple)):
        return npu_allreduce([values], reduction, fusion, fusion_id, group)[0]
    if any(value is None for value in values):
        raise ValueError("None values not supported.")
    if reduction in ("mean", "sum"):
        return collectives.combine_over_hccl(values, reduction == "mean", groups.members(group))
    collectives.check_for_hccl(values)
    return collectives.reduce(values, reduction, groups.members(group))


def _average_pairs(pairs: Any) -> Any:
    return collectives.average_pairs(pairs, on_hccl=True)


def _averaging(average: Callable[[Any], Any]) -> Callable[..., Any]:
    def around(original: Any, *args: Any, **kwargs: Any) -> Any:
        _check_job_id()
        return average(original(*args, **kwargs))

    return around


def npu_distributed_optimizer_wrapper(optimizer: Any) -> Any:
    """Patches the instance, so wrapping twice averages twice, and `tf.gradients` skips it."""
    if isinstance(optimizer, str):
        optimizer = tf.keras.optimizers.get(optimizer)
    if _several_ranks():
        for method, average in (
            ("compute_gradients", _average_pairs),
            ("_compute_gradients", _average_pairs),
            ("get_gradients", collectives.combine_over_hccl),
        ):
            if hasattr(optimizer, method):
                wrap(optimizer, method, _averaging(average))
    return optimizer


class NPUDistributedOptimizer(collectives.AveragingOptimizer):
    _on_hccl = True

    def __init__(self, optimizer: Any, is_weight_update_sharding: bool = False, name: str | None = None) -> None:
        if _several_ranks():
            _check_job_id()
        super().__init__(optimizer, name or "Distributed" + type(optimizer).__name__, _several_ranks())


class NPUOptimizer(collectives.AveragingOptimizer):
    _on_hccl = True

    def __init__(
        self,
        opt: Any,
        loss_scale_manager: Any = None,
        is_distributed: bool = False,
        is_loss_scale: bool = False,
        is_tailing_optimization: bool = False,
        name: str | None = None,
    ) -> None:
        name = name or "NPUOptimizer" + type(opt).__name__
        if is_loss_scale:
            if loss_scale_manager is None:
                raise ValueError("is_loss_scale needs a loss_scale_manager")
            opt = NPULossScaleOptimizer(opt, loss_scale_manager, is_distributed)
        super().__init__(opt, name, is_distributed and _several_ranks())


_KerasOptimizer: Any = getattr(tf.keras.optimizers, "legacy", tf.keras.optimizers).Optimizer


class KerasDistributeOptimizer(_KerasOptimizer):
    """Not of the wrapped optimizer's class, and without its `lr`."""

    def __init__(self, optimizer: Any, name: str = "NpuKerasOptimizer", **kwargs: Any) -> None:
        super().__init__(name, **kwargs)
        self._optimizer = npu_distributed_optimizer_wrapper(optimizer)

    def get_updates(self, loss: Any, params: Any) -> Any:
        return self._optimizer.get_updates(loss, params)

    def _compute_gradients(self, *args: Any, **kwargs: Any) -> Any:
        return self._optimizer._compute_gradients(*args, **kwargs)

    def apply_gradients(self, *args: Any, **kwargs: Any) -> Any:
        return self._optimizer.apply_gradients(*args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "optimizer": self._optimizer}
