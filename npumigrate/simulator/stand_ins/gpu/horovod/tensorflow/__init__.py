"""horovod.tensorflow"""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npumigrate.simulator.ranks import collectives

from .. import _job
from .._job import *  # noqa: F403


def allreduce(tensor: Any, average: bool | None = None, *_: Any, op: str | None = None, **ignored: Any) -> Any:
    return collectives.combine([tensor], _job.averages(average, op))[0]


def allgather(tensor: Any, name: str | None = None) -> Any:
    """The gradient is this rank's rows of the sum over the ranks."""

    def gathered(value: Any) -> Any:
        def gradient(of_all: Any) -> Any:
            length = tf.shape(value)[:1]
            start = tf.reduce_sum(collectives.gather(length)[: _job.rank()])
            total = collectives.reduce([of_all], "sum")[0]
            return tf.reshape(total[start : start + length[0]], tf.shape(value))

        return collectives.gather(value), gradient

    return tf.custom_gradient(gathered)(tf.convert_to_tensor(tensor))


def broadcast(tensor: Any, root_rank: int, name: str | None = None) -> Any:
    return collectives.broadcast([tensor], root_rank)[0]


def broadcast_variables(variables: Any, root_rank: int) -> Any:
    return collectives.broadcast_variables(list(variables), root_rank)


def broadcast_global_variables(root_rank: int) -> Any:
    return broadcast_variables(tf.global_variables(), root_rank)


def join() -> Any:
    """Waits for the other ranks. It does not take part in their allreduces meanwhile, as Horovod's does."""
    return collectives.reduce([tf.constant(_job.rank())], "max")[0]


class BroadcastGlobalVariablesHook(tf.train.SessionRunHook):
    def __init__(self, root_rank: int, device: str = "") -> None:
        self.root_rank = root_rank

    def begin(self) -> None:
        self._broadcast = broadcast_global_variables(self.root_rank)

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self._broadcast)


def DistributedOptimizer(optimizer: Any, name: str | None = None, *_: Any, **options: Any) -> Any:
    if options.get("backward_passes_per_step", 1) != 1 or options.get("op", _job.Average) != _job.Average:
        raise NotImplementedError("npumigrate's stand-in for Horovod only averages gradients, at every step")
    if not isinstance(optimizer, tf.train.Optimizer):
        from .._keras import DistributedOptimizer as for_keras

        return for_keras(optimizer, **options)
    name = name or "Distributed" + type(optimizer).__name__
    return collectives.AveragingOptimizer(optimizer, name, _job.size() > 1, options.get("sparse_as_dense", False))
