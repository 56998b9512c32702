"""What a run takes in: its batch, its shapes, and the tf.data pipeline behind it."""

from __future__ import annotations

import collections
import functools
from typing import Any, Iterator

from npumigrate.simulator.graphs import Reach, in_order, upstream
from npumigrate.simulator.locations import origin

_SOURCES = ("IteratorGetNext", "QueueDequeueMany", "QueueDequeueUpTo")
_WEIGHTS = ("Variable", "VariableV2", "VarHandleOp", "SaveV2", "RestoreV2", "MergeV2Checkpoints")
# Hashing delays the next step, so the share of repeats in a bigger batch is estimated from its first samples.
_MOST_HASHED_BYTES = 32 << 20
# A sample of fewer whole numbers is a few ids. Random ones are often equal by chance, and there is nothing to cache.
_FEWEST_INTEGERS = 16


@functools.lru_cache(maxsize=256)
def prepares_data(reach: Reach) -> bool:
    """Whether the run touches no weights, like one that decodes a file."""
    return not any(op.type in _WEIGHTS for op in reach.ops)


@functools.lru_cache(maxsize=256)
def fills_queue(reach: Reach) -> bool:
    return any(op.type.startswith("QueueEnqueue") for op in reach.ops)


@functools.lru_cache(maxsize=256)
def reads_files(reach: Reach) -> bool:
    return any(op.type == "ReadFile" for op in reach.ops)


@functools.lru_cache(maxsize=256)
def has_v1_loop(reach: Reach) -> bool:
    return any(op.type == "LoopCond" for op in reach.ops)


@functools.lru_cache(maxsize=256)
def pipeline_outputs(reach: Reach) -> list[Any]:
    """The batch that tf.data or a queue hands to the model."""
    return [
        tensor
        for op in in_order(reach.ops)
        if op.type.startswith(_SOURCES) and op.graph.is_fetchable(op) and not op._control_flow_context
        for tensor in op.outputs
        if tensor.dtype.is_numpy_compatible
    ]


@functools.lru_cache(maxsize=256)
def iterators_without_prefetch(reach: Reach) -> list[Any]:
    """Return the user's line for each of the run's tf.data pipelines that has no `prefetch`."""
    iterators = (op.inputs[0].op for op in in_order(reach.ops) if op.type.startswith("IteratorGetNext"))
    return [_end_of_pipeline(op) for op in iterators if "PrefetchDataset" not in set(_dataset_ops(op))]


def _end_of_pipeline(iterator: Any) -> Any:
    """An Estimator makes the iterator itself, so the dataset's last line is the one to show."""
    earlier = in_order(op for op in iterator.graph.get_operations() if op._id < iterator._id)
    lines = [origin(op) for op in earlier if "Dataset" in op.type]
    own_line = origin(iterator)
    for line in reversed(lines):
        if line and line != own_line:
            return line
    return own_line


def _dataset_ops(iterator: Any) -> Iterator[str]:
    graph = iterator.graph
    datasets = [op.inputs[0] for op in iterator.outputs[0].consumers() if op.type == "MakeIterator"]
    if iterator.type == "OneShotIterator":
        factory = graph._functions[iterator.get_attr("dataset_factory").name]
        return (node.op for node in factory.definition.node_def)
    # An iterator that is fed by handle may stand for any pipeline.
    return (op.type for op in (upstream(datasets, ()) if datasets else graph.get_operations()))


class Batches:
    def __init__(self) -> None:
        self._seen: set[int] = set()

    def describe(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Each input's shape, the batch size, and the share of samples that an earlier step had too."""
        arrays = {name: array for name, array in zip(inputs, map(_array, inputs.values())) if array.ndim}
        largest_first = sorted(arrays.values(), key=lambda array: -array.size)
        shapes = {name: array.shape for name, array in arrays.items()}
        if not arrays:
            return {"shapes": shapes, "batch": None, "repeated": 0.0}
        [(size, _)] = collections.Counter(len(array) for array in largest_first).most_common(1)
        return {"shapes": shapes, "batch": size, "repeated": self._repeated(list(arrays.values()), size)}

    def _repeated(self, arrays: list[Any], size: int) -> float:
        """A sample is a repeat only if it equals an earlier one in every input."""
        by_sample = [array for array in arrays if len(array) == size and array.size]
        are_integers = all(array.dtype.kind in "biu" for array in by_sample)
        if are_integers and sum(array.size // size for array in by_sample) < _FEWEST_INTEGERS:
            return 0.0
        # An input of another length, such as negative examples for the whole batch, belongs to each sample.
        shared = [_digest(array.flat[: _MOST_HASHED_BYTES // 8]) for array in arrays if len(array) != size]
        most = max(1, _MOST_HASHED_BYTES * size // sum(array.nbytes for array in by_sample))
        hashes = [
            hash((*shared, *(_digest(array[row : row + 1]) for array in by_sample))) for row in range(min(size, most))
        ]
        share = sum(digest in self._seen for digest in hashes) / len(hashes)
        self._seen.update(hashes)
        return share


def _digest(array: Any) -> int:
    # An array of objects, such as texts, holds only their addresses.
    return hash(repr(array.tolist()) if array.dtype.hasobject else array.tobytes())


def _array(value: Any) -> Any:
    import numpy

    try:
        return numpy.asarray(value)
    except ValueError:  # Ragged, which TensorFlow has accepted or refused by now.
        return numpy.asarray(0)
