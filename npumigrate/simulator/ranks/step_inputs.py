"""Everything that a training step gets from outside its variables: batches, learning rates and random numbers."""

from __future__ import annotations

from typing import Any

from npumigrate.simulator.graphs import Reach, batches_of, building, on_new_ops, upstream
from npumigrate.simulator.probe import Run

_RATE_PARAMETERS = ("lr", "alpha")


def read_tensors(run: Run) -> dict[str, Any]:
    """The tensors that bring a batch without a feed, by the name under which that batch could be fed."""
    return run.connected or {tensor.name: tensor for tensor in batches_of(run.reach)}


def input_values(run: Run) -> dict[str, Any]:
    """The feeds and batches of a finished run, as arrays. `before_run` must have asked for the `read_tensors`."""
    import numpy as np

    read = {name: run.values[tensor.name] for name, tensor in read_tensors(run).items()}
    graph = run.session.graph
    given = {**run.feeds, **read}
    return {name: np.asarray(value, graph.as_graph_element(name).dtype.as_numpy_dtype) for name, value in given.items()}


def batch_in(graph: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """The inputs that have one row for each sample. Others, such as a fed table or a dropout rate, are left out."""
    arrays = {name: array for name, array in inputs.items() if array.ndim}
    arrays = {name: array for name, array in arrays.items() if has_free_length(graph, name)} or arrays
    by_length: dict[int, dict[str, Any]] = {}
    for name in sorted(arrays):
        by_length.setdefault(len(arrays[name]), {})[name] = arrays[name]
    return max(by_length.values(), key=lambda group: (len(group), sum(it.size for it in group.values())), default={})


def has_free_length(graph: Any, name: str) -> bool:
    shape = graph.as_graph_element(name).shape
    return bool(shape.ndims is None or shape.as_list()[:1] == [None])


def learning_rates(reach: Reach) -> dict[str, Any]:
    """For each optimizer op of a step, by name, the tensor that holds its learning rate."""
    rates = {}
    for op in reach.updates:
        for parameter, tensor in zip(op.op_def.input_arg, op.inputs):
            if parameter.name in _RATE_PARAMETERS and op.graph.is_fetchable(tensor.op) and tensor.name not in reach.fed:
                rates[op.name] = tensor
    return rates


class Draws:
    """Records the results of random ops and of the script's py_funcs, or replaces them with recorded ones.

    A fetch or a feed could not do that, because dropout is often inside a `tf.cond` or a loop.
    """

    def __init__(self) -> None:
        # For each op by name, its results in each of its executions. None while nothing is recorded or replayed.
        self.recorded: dict[str, list[Any]] | None = None
        self._replays = False
        # TensorFlow holds them weakly, and a script may import a graph after it dropped the first one.
        self._callbacks: list[Any] = []
        on_new_ops(self._intercept_new_ops)

    def record(self) -> None:
        self.recorded, self._replays = {}, False

    def replay(self, recorded: dict[str, list[Any]]) -> None:
        self.recorded, self._replays = {name: list(results) for name, results in recorded.items()}, True

    def stop(self) -> dict[str, list[Any]]:
        recorded, self.recorded = self.recorded, None
        return recorded or {}

    def _intercept_new_ops(self, session: Any, ops: list[Any]) -> None:
        drawing = [op for op in ops if _draws(op)]
        if not drawing:
            return
        others = [variable.initializer for variable in session.graph.get_collection("variables")]
        others += [op for op in ops if op.type.startswith("QueueEnqueue")]
        outside_steps = upstream(filter(None, others), ())
        for op in drawing:
            if op not in outside_steps:
                self._intercept(op)

    def _intercept(self, op: Any) -> None:
        import tensorflow.compat.v1 as tf

        name = op.name
        readers = {reader for output in op.outputs for reader in output.consumers()}
        self._callbacks.append(lambda *results: self._pass(name, results))
        with building(op.graph, "npumigrate_draws/", beside=op):
            passed = tf.py_func(self._callbacks[-1], list(op.outputs), [output.dtype for output in op.outputs])
        for output, replacement in zip(op.outputs, passed):
            replacement.set_shape(output.shape)
        for reader in readers:
            for slot, tensor in enumerate(list(reader.inputs)):
                if tensor.op is op:
                    reader._update_input(slot, passed[tensor.value_index])

    def _pass(self, name: str, results: Any) -> Any:
        import numpy as np

        recorded = self.recorded
        if recorded is not None and not self._replays:
            recorded.setdefault(name, []).append([np.array(result) for result in results])
        elif recorded and recorded.get(name):
            # A batch that is given twice gets its numbers twice.
            return [_repeated(old, np.shape(new)) for old, new in zip(recorded[name].pop(0), results)]
        return list(results)


def _repeated(array: Any, shape: tuple[int, ...]) -> Any:
    import numpy as np

    is_doubled = array.ndim and shape == (2 * len(array), *array.shape[1:])
    return np.concatenate([array, array]) if is_doubled else array


def _draws(op: Any) -> bool:
    if not op.outputs or "npumigrate_" in op.name or "HcomStandIn" in op.name:
        return False
    is_random = any(attribute.name == "seed2" for attribute in op.op_def.attr)
    has_arrays = all(output.dtype.is_numpy_compatible for output in op.outputs)
    return (is_random or op.type == "PyFunc") and has_arrays
