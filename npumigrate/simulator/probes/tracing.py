"""Records the numbers that two runs are compared by: inputs, losses, fetched values and weights."""

from __future__ import annotations

import functools
import zlib
from typing import Any

from npumigrate.simulator import plan, stopping
from npumigrate.simulator.graphs import Reach, batches_of
from npumigrate.simulator.locations import COLLECTIVE_MARK, caller, keras_frames, origin
from npumigrate.simulator.observer import fetch_unobserved
from npumigrate.simulator.probe import Probe, Run
from npumigrate.simulator.probes import objectives
from npumigrate.simulator.probes.labels import label_of
from npumigrate.simulator.probes.objectives import objective_of

# After training stops, a script may go on to evaluate for hours. Ending it writes a "stop" record.
_MOST_RUNS_AFTER_STOP = 500


def create(options: dict[str, Any]) -> Probe:
    objectives.install()
    return _Tracing(options.get("on_device", False))


class _Tracing(Probe):
    def __init__(self, on_device: bool) -> None:
        self._on_device = on_device
        self._has_trained = False
        self._runs_after_stop = 0
        self._graphs: dict[Reach, int] = {}
        # For each weight's op, its value when it was first recorded.
        self._first_values: dict[Any, Any] = {}

    def before_run(self, run: Run) -> None:
        if not run.foreground:
            return
        if stopping.has_begun():
            self._runs_after_stop += 1
        if self._runs_after_stop == _MOST_RUNS_AFTER_STOP:
            stopping.exit_script()
        # On a device, fetching a batch would keep the input from being offloaded.
        if not self._on_device:
            run.wanted += batches_of(run.reach)
        if run.training:
            run.wanted += objective_of(run.reach).losses
            if not self._has_trained:
                self._has_trained = True
                plan.record("weights", step=0, **self._variables(run))

    def after_run(self, run: Run) -> None:
        if not run.foreground:
            return
        losses = objective_of(run.reach).losses if run.training else []
        computed = _computes(run.reach) and not _is_keras_housekeeping(run.reach)
        fetched = [tensor for tensor in run.reach.fetches if computed and tensor.name in run.values]
        named = {tensor.name: tensor for tensor in (*losses, *fetched) if _is_numeric(run.values.get(tensor.name))}
        if run.training or named:
            plan.record(
                "run",
                step=run.step,
                training=run.training,
                graph=self._graph_number(run),
                seconds=run.ended - run.started,
                inputs=_inputs(run),
                values=[_value(tensor, run, tensor in losses) for tensor in named.values()],
            )
        if run.training:
            plan.record("weights", step=run.step, **self._variables(run))

    def _variables(self, run: Run) -> dict[str, Any]:
        """For each variable, a checksum and the mean of its magnitudes. For each weight, also how far it has moved."""
        objective = objective_of(run.reach)
        # An optimizer outside the graph feeds its weights, and assigns them only at its end.
        fed = {variable.name: run.feeds[variable.name] for variable in objective.weights if variable.name in run.feeds}
        weight_values, state_values = fetch_unobserved(run.session, [objective.weights, objective.state], fed)
        weights, state = _by_op(objective.weights, weight_values), _by_op(objective.state, state_values)
        return {
            "weights": {op.name: (_digest(value), _mean_magnitude(value)) for op, value in weights.items()},
            "state": {op.name: (_digest(value), _mean_magnitude(value)) for op, value in state.items()},
            "moved": {op.name: self._distance_moved(op, value) for op, value in weights.items()},
        }

    def _distance_moved(self, op: Any, value: Any) -> float:
        if op not in self._first_values or self._first_values[op].shape != value.shape:
            self._first_values[op] = value.copy()
        return _mean_magnitude(value - self._first_values[op])

    def _graph_number(self, run: Run) -> int:
        """Number the run's graph, and record a new one. A device compiles one for each set of fetches and feeds."""
        if run.reach not in self._graphs:
            self._graphs[run.reach] = len(self._graphs)
            plan.record(
                "graph",
                graph=self._graphs[run.reach],
                step=run.step,
                training=run.training,
                fetches=sorted(fetch.name for fetch in run.reach.fetches),
                updates=zlib.crc32(" ".join(sorted(op.name for op in run.reach.updates)).encode()),
                collective=any(COLLECTIVE_MARK in op.name for op in run.reach.ops),
                where=caller(),
            )
        return self._graphs[run.reach]


@functools.lru_cache(maxsize=64)
def _computes(reach: Reach) -> bool:
    """False for a framework's housekeeping, such as asking which variables are initialised."""
    if reach.training or batches_of(reach):
        return True
    if reach.fed:
        # Averaging a fed number over the ranks only repeats a metric.
        collective = any(COLLECTIVE_MARK in op.name for op in reach.ops)
        return not collective or any(op.type in objectives.VARIABLE_OPS for op in reach.ops)
    return not any(op.type in ("IsVariableInitialized", "VarIsInitializedOp") for op in reach.ops)


def _is_keras_housekeeping(reach: Reach) -> bool:
    """Whether Keras runs this for itself: to read a dataset's length, save variables or reset metrics."""
    if reach.training or batches_of(reach):
        return False
    frames = keras_frames()
    names = [frame.f_code.co_name for frame in frames]
    # A model computes through a backend function, and a script may ask the backend for a value itself.
    computes = any(frame.f_code.co_name == "__call__" and ".backend" in frame.f_globals["__name__"] for frame in frames)
    return bool(frames) and not computes and names[-1] not in ("eval", "get_value", "batch_get_value")


def _is_numeric(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", "") in ("b", "i", "u", "f", "c")


def _digest(array: Any) -> int:
    return zlib.crc32(array.tobytes(), zlib.crc32(str(array.shape).encode()))


def _by_op(variables: list[Any], values: list[Any]) -> dict[Any, Any]:
    return {variable.op: value for variable, value in zip(variables, values) if _is_numeric(value) and value.size}


def _mean_magnitude(array: Any) -> float:
    return float(abs(array).mean(dtype="float64"))


def _value(tensor: Any, run: Run, is_loss: bool) -> dict[str, Any]:
    value = run.values[tensor.name]
    # A matrix of one number is a prediction for one sample, not a metric.
    is_number = value.dtype.kind == "f" and ((value.size == 1 and value.ndim < 2) or (is_loss and value.size > 0))
    return {
        "name": tensor.name,
        "label": run.keys.get(tensor.name) or label_of(tensor),
        "loss": is_loss,
        "number": float(value.mean()) if is_number else None,
        "digest": _digest(value),
    }


@functools.lru_cache(maxsize=1024)
def _where(graph: Any, name: str) -> Any:
    return origin(graph.as_graph_element(name).op)


def _inputs(run: Run) -> list[dict[str, Any]]:
    import numpy as np

    batches = {tensor.name: run.values[tensor.name] for tensor in batches_of(run.reach) if tensor.name in run.values}
    weights = {variable.name for variable in objective_of(run.reach).weights} if run.training else set()
    arrays = {name: np.asarray(value) for name, value in {**run.feeds, **batches}.items() if name not in weights}
    return [
        {
            "name": name,
            "shape": array.shape,
            "digest": _digest(array) if _is_numeric(array) else 0,
            "fed": name in run.feeds,
            "where": _where(run.session.graph, name),
        }
        for name, array in arrays.items()
    ]
