"""Runs a frozen graph as it is and in fp16, and compares its results with those of the script's own graph."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Collection, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from npumigrate.simulator.probes.exporting.model import short_name

# Both graphs run the same kernels, so this allows only for another order of a sum.
_TOLERANCE = 1e-5
# These only pass values on, and the ops of a loop must follow each other directly.
_UNROUNDED = ("Switch", "Merge", "Enter", "Exit", "NextIteration", "Identity")


@dataclass(frozen=True)
class Batch:
    # By the name of the frozen graph's tensor.
    feeds: dict[str, Any]
    # For each output, what the script's graph gives, and the arrays that may be its labels.
    expected: list[Any]
    labels: list[list[Any]]


def run_frozen(graph_def: Any, outputs: list[str], feeds: Sequence[dict[str, Any]]) -> list[list[Any]]:
    """For each output, its value for each of the feeds."""
    with tf.Graph().as_default():
        tf.import_graph_def(graph_def, name="")
        with tf.Session() as session:
            return [list(values) for values in zip(*(session.run(outputs, feed) for feed in feeds))]


def in_fp16(graph_def: Any, outputs: list[str]) -> tuple[Any, list[str]]:
    """A copy that rounds every weight, every input and the result of every op to fp16, and its outputs."""
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    copy = tf.GraphDef()
    copy.CopyFrom(graph_def)
    ops = [op for op in graph.get_operations() if op.type not in _UNROUNDED]
    tensors = [tensor for op in ops for tensor in op.outputs if tensor.dtype == tf.float32]
    rounded = {short_name(tensor.name): tensor.name.replace(":", "/fp16_") for tensor in tensors}
    for node in copy.node:
        node.input[:] = [rounded.get(reference, reference) for reference in node.input]
    for name, result in rounded.items():
        _add_cast(copy, result + "_half", name, tf.float32, tf.float16)
        _add_cast(copy, result, result + "_half", tf.float16, tf.float32)
    return copy, [rounded[short_name(name)] + ":0" if short_name(name) in rounded else name for name in outputs]


def _add_cast(graph_def: Any, name: str, source: str, old: Any, new: Any) -> None:
    node = graph_def.node.add(name=name, op="Cast", input=[source])
    node.attr["SrcT"].type, node.attr["DstT"].type = old.as_datatype_enum, new.as_datatype_enum


def largest_difference(expected: list[Any], actual: list[Any]) -> float | None:
    """None if the shapes differ, or a value is infinite or not a number on one side only."""
    largest = 0.0
    for left, right in zip(map(np.asarray, expected), map(np.asarray, actual)):
        if left.shape != right.shape:
            return None
        differs = left != right
        if left.dtype.kind in "OSU":
            largest = max(largest, float(differs.any()))
            continue
        gaps = np.abs(left[differs].astype("complex128") - right[differs])
        if not np.isfinite(gaps).all():
            return None
        largest = max(largest, float(gaps.max(initial=0)))
    return largest


def agrees(expected: list[Any], difference: float | None) -> bool:
    if difference is None or np.asarray(expected[0]).dtype.kind != "f":
        return difference == 0
    largest = max(float(np.abs(value[np.isfinite(value)]).max(initial=0)) for value in map(np.asarray, expected))
    return difference <= _TOLERANCE * largest


def scores_behind(tensor: Any, nodes: Collection[str]) -> Any:
    """For a class number, the scores that it is chosen from, if they are in `nodes`. Any other tensor as it is."""
    op = _source(tensor)
    return op.inputs[0] if op.type == "ArgMax" and op.inputs[0].op.name in nodes else tensor


def fp16_difference(tensor: Any, full: list[Any], half: list[Any]) -> dict[str, Any]:
    """`full` and `half` have the tensor's value for each batch, without and with rounding."""
    if not tensor.dtype.is_floating:
        return {"difference": None, "overflows": False}
    overflows = _count_not_finite(half) > _count_not_finite(full)
    return {"difference": largest_difference(full, half), "overflows": overflows}


def fp16_classes(tensor: Any, full: list[Any], half: list[Any], labels: list[list[Any]]) -> dict[str, Any]:
    """How often the chosen class stays, and is right. `labels` has the possible labels of each batch."""
    figures: dict[str, Any] = {"agreement": None, "accuracy": None, "accuracy_fp16": None}
    answers = [_right_classes(tensor, np.asarray(value), arrays) for value, arrays in zip(full, labels)]
    has_labels = any(answer is not None for answer in answers)
    if tensor.dtype.is_floating and not has_labels and _source(tensor).type not in ("Softmax", "LogSoftmax"):
        is_row_of_scores = np.ndim(full[0]) == 2 and np.shape(full[0])[1] > 1
        if not is_row_of_scores or _source(tensor).type in ("Sigmoid", "Tanh"):
            return figures
    before, after = ([_classes(tensor, np.asarray(value)) for value in values] for values in (full, half))
    figures.update(
        agreement=_share_equal(before, after),
        accuracy=_share_equal(before, answers),
        accuracy_fp16=_share_equal(after, answers),
    )
    return figures


def _count_not_finite(values: list[Any]) -> int:
    return sum(int(np.count_nonzero(~np.isfinite(value))) for value in values)


def _source(tensor: Any) -> Any:
    op = tensor.op
    while op.type in ("Identity", "Reshape", "Squeeze", "ExpandDims"):
        op = op.inputs[0].op
    return op


def _is_binary(tensor: Any, value: Any) -> bool:
    return bool(_source(tensor).type == "Sigmoid" and value.shape[1:] in ((), (1,)))


def _classes(tensor: Any, value: Any) -> Any:
    """The class that the output chooses for each sample, as a flat array."""
    if not tensor.dtype.is_floating:
        return value.ravel()
    return (value > 0.5).ravel() if _is_binary(tensor, value) else value.argmax(-1).ravel()


def _right_classes(tensor: Any, value: Any, labels: list[Any]) -> Any:
    """The class of each sample, from the first of the arrays that is one-hot or has class numbers. Or None."""
    if not tensor.dtype.is_floating:
        choices = None if _source(tensor).type in ("ArgMax", "Cast") else 0
    elif _is_binary(tensor, value):
        choices = 2
    else:
        choices = value.shape[-1] if value.ndim > 1 and value.shape[-1] > 1 else 0
    if choices == 0:
        return None
    count = _classes(tensor, value).size
    numeric = [array for array in labels if array.dtype.kind in "biuf" and array.ndim and array.size]
    for array in numeric:
        has_rows = array.shape[-1] > 1 and array.size == count * array.shape[-1] and choices in (None, array.shape[-1])
        if has_rows and np.isin(array, (0, 1)).all() and (array.sum(-1) == 1).all():
            return array.argmax(-1).ravel()
    # An array of floats may be a mask or the weights of the samples, so integers come first.
    for array in sorted(numeric, key=lambda array: array.dtype.kind == "f"):
        is_in_range = array.min() >= 0 and (choices is None or array.max() < choices)
        if array.size == count and is_in_range and (array == array.astype(int)).all():
            return array.ravel()
    return None


def _share_equal(left: list[Any], right: list[Any]) -> float | None:
    pairs = [(one, other) for one, other in zip(left, right) if other is not None and one.shape == other.shape]
    count = sum(one.size for one, _ in pairs)
    return sum(int((one == other).sum()) for one, other in pairs) / count if count else None
