"""Recognises dropout by its ops, so that it is found under every API and in an imported graph."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterable, Iterator

import tensorflow.compat.v1 as tf

from npumigrate.simulator.graphs import building, in_order

_ADD = ("Add", "AddV2")
_PASSING_OPS = ("Identity", "Enter", "Switch", "Cast")


@dataclass(frozen=True)
class Dropout:
    """`result` gives `x * scale * mask`."""

    result: Any
    # Multiplies x by the scale, or divides it by the keep probability.
    scaling: Any
    # Compares random numbers with the rate, or adds the keep probability to them.
    threshold: Any

    @property
    def input(self) -> Any:
        return self.scaling.inputs[0]

    @property
    def _neutral(self) -> tuple[int, float]:
        """The input of `threshold` that is not random, and the value with which it drops nothing."""
        return (0, 1.0) if self.threshold.type in _ADD else (1, 0.0)

    def switch(self) -> tuple[Any, float] | None:
        """The placeholder for the rate or the keep probability, if there is one, and the value that turns it off."""
        position, value = self._neutral
        op = self.threshold.inputs[position].op
        while op.type not in ("Placeholder", "PlaceholderWithDefault"):
            if op.type == "Sub" and op.inputs[0].op.type == "Const" and op.inputs[0].shape.ndims == 0:
                value = float(tf.make_ndarray(op.inputs[0].op.get_attr("value"))) - value
                op = op.inputs[1].op
            elif op.type in _PASSING_OPS:
                op = op.inputs[0].op
            else:
                return None
        return op.outputs[0], value

    def set_rate_to_zero(self) -> None:
        """Change the script's graph, as if it had been built with the rate 0."""
        for op, (position, value) in ((self.threshold, self._neutral), (self.scaling, (1, 1.0))):
            with building(op.graph, "npumigrate_dropout/", beside=op):
                op._update_input(position, tf.constant(value, op.inputs[position].dtype))


def find_dropouts(ops: Iterable[Any]) -> list[Dropout]:
    return [dropout for dropout in map(_dropout_ending_in, in_order(ops)) if dropout]


def _dropout_ending_in(op: Any) -> Dropout | None:
    if op.type == "Mul":
        scaling, mask = (tensor.op for tensor in op.inputs)
    elif op.type == "SelectV2":  # TensorFlow 2
        mask, scaling = (tensor.op for tensor in op.inputs[:2])
    else:
        return None
    threshold = mask.inputs[0].op if mask.type in ("Cast", "Floor") else mask
    if threshold.type == "GreaterEqual":
        noise = threshold.inputs[0]
    elif threshold.type in _ADD and mask.type == "Floor":  # Before TensorFlow 1.14
        noise = threshold.inputs[1]
    else:
        return None
    scales = scaling.type in ("Mul", "RealDiv", "Div") and scaling.inputs[1].shape.ndims in (0, None)
    is_one_call = scaling.name.rpartition("/")[0] == op.name.rpartition("/")[0]
    return Dropout(op, scaling, threshold) if scales and is_one_call and _uniform_behind(noise.op) else None


def handmade_masks(ops: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """For each `tf.floor(keep_prob + tf.random_uniform(shape))`, the keep probability and the random op."""
    for op in ops:
        if op.type == "Floor" and op.inputs[0].op.type in _ADD:
            left, right = op.inputs[0].op.inputs
            for keep, noise in ((left, right), (right, left)):
                if _uniform_behind(noise.op):
                    yield keep, _uniform_behind(noise.op)


def _uniform_behind(op: Any) -> Any:
    """Return the RandomUniform op, whose numbers `tf.random_uniform` may scale and shift, or None."""
    for types in (_ADD, ("Mul",)):
        if op.type in types:
            op = op.inputs[0].op
    return op if op.type == "RandomUniform" else None
