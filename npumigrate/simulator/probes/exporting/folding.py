"""Removes the branches of `tf.cond` that a constant condition never takes. Works on nodes, by their names."""

from __future__ import annotations

import operator
from typing import Any, Callable, Dict, Iterable

import numpy as np
import tensorflow.compat.v1 as tf

# Each input of a node is "name:index", or "^name" for a control input.
Nodes = Dict[str, Any]

_COMPUTED: dict[str, Callable[..., Any]] = {
    "Identity": np.asarray,
    "Squeeze": np.squeeze,
    "LogicalNot": np.logical_not,
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
    "Sub": operator.sub,
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
}


def node_name(reference: str) -> str:
    return reference.lstrip("^").partition(":")[0]


def data_inputs(node: Any) -> list[str]:
    return [reference for reference in node.input if not reference.startswith("^")]


def control_inputs(node: Any) -> list[str]:
    return [reference for reference in node.input if reference.startswith("^")]


def set_op(node: Any, op: str, inputs: Iterable[str], **attributes: Any) -> None:
    """Make the node another op. It keeps its name and its control inputs."""
    copies = {name: tf.AttrValue.FromString(value.SerializeToString()) for name, value in attributes.items()}
    node.input[:] = [*inputs, *control_inputs(node)]
    node.op = op
    node.ClearField("attr")
    for name, value in copies.items():
        node.attr[name].CopyFrom(value)


def needed_by(nodes: Nodes, names: Iterable[str]) -> Nodes:
    pending = list(names)
    found = set(pending)
    while pending:
        new = {node_name(reference) for reference in nodes[pending.pop()].input} - found
        found |= new
        pending += new
    return {name: node for name, node in nodes.items() if name in found}


def fold_branches(nodes: Nodes, outputs: list[str]) -> Nodes:
    """Return the nodes that the outputs still need."""
    while True:
        conditions = {name: constant_value(nodes, node.input[1]) for name, node in nodes.items() if node.op == "Switch"}
        taken = {name: int(bool(value)) for name, value in conditions.items() if value is not None}
        if not taken:
            break
        _take(nodes, taken)
        nodes = needed_by(nodes, outputs)
    # A constant of a branch waited for that branch to be taken.
    pivots = {reference for node in nodes.values() for reference in control_inputs(node)}
    idle = {pivot for pivot in pivots if _is_always_there(nodes, node_name(pivot))}
    for node in nodes.values():
        node.input[:] = [reference for reference in node.input if reference not in idle]
    return needed_by(nodes, outputs)


def _take(nodes: Nodes, taken: dict[str, int]) -> None:
    """`taken` has the output that each of these Switch nodes gives."""
    unused = {f"{name}:{1 - index}" for name, index in taken.items()}
    dead: set[str] = set()

    def is_dead(reference: str) -> bool:
        return reference in unused or node_name(reference) in dead

    def never_runs(node: Any) -> bool:
        if node.op != "Merge":
            return any(map(is_dead, node.input))
        return all(is_dead(item) or nodes[node_name(item)].op == "NextIteration" for item in data_inputs(node))

    count = -1
    while count != len(dead):
        count = len(dead)
        dead.update(name for name, node in nodes.items() if name not in dead and never_runs(node))
    for name, node in nodes.items():
        alive = [reference for reference in data_inputs(node) if not is_dead(reference)]
        if name in dead:
            continue
        if name in taken or (node.op == "Merge" and len(alive) == 1):
            set_op(node, "Identity", alive[:1], T=node.attr["T"])
    for node in nodes.values():
        node.input[:] = [
            f"{node_name(item)}:0" if node_name(item) in taken and not item.startswith("^") else item
            for item in node.input
        ]


def constant_value(nodes: Nodes, reference: str) -> Any:
    """The value of a condition or a rate, or None if it is not constant."""
    node = nodes[node_name(reference)]
    if node.op == "Const":
        return tf.make_ndarray(node.attr["value"].tensor)
    if node.op in ("Enter", "Switch"):
        return constant_value(nodes, node.input[0])
    if node.op not in (*_COMPUTED, "Cast"):
        return None
    operands = [constant_value(nodes, item) for item in data_inputs(node)]
    if any(operand is None for operand in operands):
        return None
    if node.op == "Cast":
        return np.asarray(operands[0]).astype(tf.as_dtype(node.attr["DstT"].type).as_numpy_dtype)
    return _COMPUTED[node.op](*operands)


def _is_always_there(nodes: Nodes, name: str) -> bool:
    """True for a constant outside all loops and branches."""
    node = nodes[name]
    is_constant = node.op in (*_COMPUTED, "Cast", "Const")
    return is_constant and all(_is_always_there(nodes, node_name(reference)) for reference in node.input)
