"""Horovod for Keras, over either `keras` or `tf.keras`."""

from __future__ import annotations

import functools
import types
from typing import Any, Callable

import numpy as np
import tensorflow.compat.v1 as tf

from npumigrate.simulator.patching import wrap
from npumigrate.simulator.ranks import collectives, exchange

from . import _job


def DistributedOptimizer(optimizer: Any, *_: Any, sparse_as_dense: bool = False, **ignored: Any) -> Any:
    def averaged(original: Any, *args: Any, **kwargs: Any) -> list[Any]:
        gradients = original(*args, **kwargs)
        return collectives.combine(collectives.made_dense(gradients) if sparse_as_dense else gradients)

    if _job.size() > 1:
        wrap(optimizer, "get_gradients", averaged)
    return optimizer


def _from_all_ranks(what: str, value: Any) -> list[Any]:
    return [share[0] for share in exchange.share(what, [np.asarray(value)], range(_job.size()), None)]


def allreduce(value: Any, name: str | None = None, average: bool | None = None, op: str | None = None) -> Any:
    values = _from_all_ranks("an allreduce", value)
    return np.mean(values, axis=0) if _job.averages(average, op) else np.sum(values, axis=0)


def allgather(value: Any, name: str | None = None) -> Any:
    return np.concatenate(_from_all_ranks("an allgather", np.atleast_1d(value)))


def broadcast(value: Any, root_rank: int, name: str | None = None) -> Any:
    return _from_all_ranks("a broadcast", value)[root_rank]


def names_for(keras: Any) -> dict[str, Any]:
    """The contents of the Horovod module that goes with this Keras."""

    def broadcast_global_variables(root_rank: int) -> None:
        session = keras.backend.get_session()
        session.run(collectives.broadcast_variables(tf.global_variables(), root_rank))

    def load_model(filepath: Any, custom_optimizers: Any = None, custom_objects: Any = None, **_: Any) -> Any:
        model = keras.models.load_model(filepath, custom_objects)
        DistributedOptimizer(model.optimizer)
        model.train_function = None  # Loading built it, with gradients that are not averaged.
        return model

    functions = (
        DistributedOptimizer,
        allreduce,
        allgather,
        broadcast,
        broadcast_global_variables,
        load_model,
    )
    return {
        **{name: value for name, value in vars(_job).items() if not name.startswith("_")},
        **{function.__name__: function for function in functions},
        "callbacks": _callbacks(keras, broadcast_global_variables),
    }


def _callbacks(keras: Any, broadcast_all: Callable[[int], None]) -> types.SimpleNamespace:
    base: Any = keras.callbacks.Callback

    class BroadcastGlobalVariablesCallback(base):
        """Broadcasts before the first batch, as npu_bridge's does. Some Horovod releases wait until after it."""

        def __init__(self, root_rank: int, device: str = "") -> None:
            super().__init__()
            self._pending = [root_rank]

        def on_batch_begin(self, batch: int, logs: Any = None) -> None:
            if self._pending:
                broadcast_all(self._pending.pop())

    class MetricAverageCallback(base):
        def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
            for name in sorted(logs or ()):
                logs[name] = allreduce(logs[name])

    class LearningRateScheduleCallback(base):
        def __init__(
            self,
            multiplier: Any,
            start_epoch: int = 0,
            end_epoch: int | None = None,
            staircase: bool = True,
            momentum_correction: bool = True,
            steps_per_epoch: int | None = None,
            initial_lr: float | None = None,
        ) -> None:
            super().__init__()
            self._multiplier = multiplier if callable(multiplier) else lambda epoch: multiplier
            self._epochs = range(start_epoch, 2**31 if end_epoch is None else end_epoch)
            self._staircase = staircase or not callable(multiplier)
            self._steps = steps_per_epoch
            self._initial = initial_lr
            self._corrects, self._momentum = momentum_correction, None

        def on_train_begin(self, logs: Any = None) -> None:
            self._initial = self._initial or keras.backend.get_value(self.model.optimizer.lr)
            self._steps = self._steps or self.params.get("steps") or self.params["samples"] // self.params["batch_size"]

        def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
            self._epoch = epoch

        def on_batch_begin(self, batch: int, logs: Any = None) -> None:
            if self._epoch not in self._epochs or (self._staircase and batch):
                return
            optimizer, get, put = self.model.optimizer, keras.backend.get_value, keras.backend.set_value
            before = get(optimizer.lr)
            epoch: float = self._epoch
            if batch:
                epoch += batch / (self._steps or 1)
            rate = self._initial * self._multiplier(epoch)
            put(optimizer.lr, rate)
            if self._corrects and hasattr(optimizer, "momentum"):
                self._momentum = get(optimizer.momentum)
                put(optimizer.momentum, self._momentum * rate / before)

        def on_batch_end(self, batch: int, logs: Any = None) -> None:
            if self._momentum:
                keras.backend.set_value(self.model.optimizer.momentum, self._momentum)
            self._momentum = None

        def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
            if logs is not None:
                logs["lr"] = keras.backend.get_value(self.model.optimizer.lr)

    class LearningRateWarmupCallback(LearningRateScheduleCallback):
        def __init__(
            self,
            warmup_epochs: int = 5,
            momentum_correction: bool = True,
            steps_per_epoch: int | None = None,
            verbose: int = 0,
            initial_lr: float | None = None,
        ) -> None:
            ramp = functools.partial(self._ramp, warmup_epochs)
            super().__init__(ramp, 0, warmup_epochs, False, momentum_correction, steps_per_epoch, initial_lr)

        def _ramp(self, length: int, epoch: float) -> float:
            return (1 + (_job.size() - 1) * (epoch + 1 / (self._steps or 1)) / length) / _job.size()

    classes = (
        BroadcastGlobalVariablesCallback,
        MetricAverageCallback,
        LearningRateScheduleCallback,
        LearningRateWarmupCallback,
    )
    return types.SimpleNamespace(**{callback.__name__: callback for callback in classes})
