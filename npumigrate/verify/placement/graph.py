"""The graph of one run, as the adapter would get it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from npumigrate.execution.events import Event, Located, Record
from npumigrate.execution.records import Location, location

PYTHON_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
_BACK_EDGES = ("NextIteration", "RefNextIteration")
_CONTROL_FLOW = ("Enter", "Exit", "Switch", "Merge", "NextIteration", "LoopCond")


class ExecutedOps(Record, Located):
    """The first run of one set of fetches and feeds, from the probe "executed_ops".

    `table` is JSON text, with a row for each op: [id, name, type, number in `lines`, edges, marks].
    An edge is [id of its source, number of the output, kind], and its kind is "ref", "resource", "variant", "string",
    "control", or "" for any other value. The marks are:

    - fed: it takes a fed tensor. This one is added when the table is read
    - stateful: its result cannot be computed in advance
    - known: it gives a shape that is known in advance
    - custom: it comes from the user's own op library
    - stand_in: the simulator made it in place of an op that a device has
    - kept_on_host: it is in `without_npu_compile_scope`
    - loop: the name of the version 1 loop that it enters
    - function: its type is the name of a function
    - body: [type, number in `lines`, marks] for the ops in the functions that it calls
    """

    session: int
    training: bool
    fetches: list[str]
    # The fed tensors, each as [id of its op, number of the output].
    fed: list[list[int]]
    table: str
    lines: list[Located]
    # The ids of the trainable variables, and of the ops that train them.
    weights: list[int]
    updates: list[int]


EXECUTED_OPS = Event[ExecutedOps]("executed-ops")


@dataclass(eq=False, slots=True)
class Op:
    name: str
    type: str
    where: Location | None
    # `ExecutedOps` explains the marks and the kinds of edges.
    marks: dict[str, Any]
    inputs: list[tuple[Op, str]] = field(default_factory=list, repr=False)
    outputs: list[tuple[Op, str]] = field(default_factory=list, repr=False)
    # The ops in the functions that it calls.
    body: list[Op] = field(default_factory=list, repr=False)

    def sources(self) -> Iterator[Op]:
        """The ops that must run before it. The edge that closes a loop does not count."""
        return (source for source, _ in self.inputs if source.type not in _BACK_EDGES)


class Graph:
    def __init__(self, record: ExecutedOps) -> None:
        ops = _read(record)
        # Each op comes after its sources.
        self.ops = _without_constants(_sorted(list(ops.values())))
        for op in self.ops:
            for source, kind in op.inputs:
                source.outputs.append((op, kind))
        self.types = {op.type for op in self.ops}
        self.weights = [ops[number] for number in record["weights"]]
        self.updates = [ops[number] for number in record["updates"]]
        fetched = {name.partition(":")[0] for name in record["fetches"]}
        # TensorFlow turns the other ops into NoOps. One is the gradient of a first layer's input.
        self.needed = _needed([op for op in self.ops if op.name in fetched or _has_effect(op)] + self.updates)

    @cached_property
    def model(self) -> set[Op]:
        """The ops between the weights and their last uses. The other ops only feed the model or read its results."""
        readers = {*self.weights}
        pending = list(readers)
        uses = set(self.updates)
        while pending:
            for op, kind in pending.pop().outputs:
                if op.type.removeprefix("Ref") in ("Identity", "ReadVariableOp", "Enter", "Switch", "Cast"):
                    if op not in readers:
                        readers.add(op)
                        pending.append(op)
                elif kind != "control" and not self.updates and _mixes_with_data(op, readers):
                    uses.add(op)
        return after(self.weights) & before(uses)

    @cached_property
    def loops(self) -> dict[Op, tuple[str, ...]]:
        """For each op inside version 1 loops, their names, outermost first."""
        loops: dict[Op, tuple[str, ...]] = {}
        for op in self.ops:
            around: tuple[str, ...] = ()
            for source in op.sources():
                outer = loops.get(source, ())
                if source.type in ("Exit", "RefExit"):
                    outer = outer[:-1]
                around = max(around, outer, key=len)
            if "loop" in op.marks:
                around += (op.marks["loop"],)
            if around:
                loops[op] = around
        return loops


def _read(record: ExecutedOps) -> dict[int, Op]:
    lines = [location(line) for line in record["lines"]]
    table = json.loads(record["table"])
    fed = set(map(tuple, record["fed"]))
    ops = {number: Op(name, op_type, lines[line], marks) for number, name, op_type, line, _, marks in table}
    for number, _, _, _, edges, marks in table:
        op = ops[number]
        for source, output, kind in edges:
            if (source, output) in fed:
                marks["fed"] = True
            # A source without a row is a probe's: a gate, or the constant that sends a path to the sandbox.
            elif source in ops:
                op.inputs.append((ops[source], kind))
        if "body" in marks:
            op.body = [Op(op.name, op_type, lines[line], inner) for op_type, line, inner in marks["body"]]
    return ops


def after(ops: Iterable[Op]) -> set[Op]:
    """These ops, and all that depend on them."""
    found = set(ops)
    pending = list(found)
    while pending:
        for op, _ in pending.pop().outputs:
            if op not in found:
                found.add(op)
                pending.append(op)
    return found


def before(ops: Iterable[Op]) -> set[Op]:
    """These ops, and all that they depend on."""
    found = set(ops)
    pending = list(found)
    while pending:
        for op, _ in pending.pop().inputs:
            if op not in found:
                found.add(op)
                pending.append(op)
    return found


def _has_effect(op: Op) -> bool:
    return "stateful" in op.marks or any(kind == "ref" for _, kind in op.inputs)


def _needed(results: list[Op]) -> set[Op]:
    """These ops, and those whose values they are computed from."""
    found = set(results)
    while results:
        for op, kind in results.pop().inputs:
            if kind != "control" and op not in found:
                found.add(op)
                results.append(op)
    return found


def _mixes_with_data(op: Op, readers: set[Op]) -> bool:
    """Whether an op that reads a weight is a layer, and not a statistic of that weight."""
    return "fed" in op.marks or any(source not in readers for source, _ in op.inputs)


def _sorted(ops: list[Op]) -> list[Op]:
    """Sources first. Ops are recorded in the order of their making, which differs for loops and imported graphs."""
    ordered = []
    seen = set()
    for start in ops:
        if start in seen:
            continue
        seen.add(start)
        if all(source in seen for source, _ in start.inputs):
            ordered.append(start)
            continue
        pending = [(start, start.sources())]
        while pending:
            op, sources = pending[-1]
            source = next(sources, None)
            if source is None:
                pending.pop()
                ordered.append(op)
            elif source not in seen:
                seen.add(source)
                pending.append((source, source.sources()))
    return ordered


def _without_constants(ops: list[Op]) -> list[Op]:
    """Remove what TensorFlow computes in advance. A constant goes wherever it is needed, so it decides nothing."""
    constants: set[Op] = set()
    for op in ops:
        if "known" in op.marks or (_can_be_folded(op) and all(source in constants for source, _ in op.inputs)):
            constants.add(op)
    remaining = [op for op in ops if op not in constants]
    for op in remaining:
        op.inputs = [(source, kind) for source, kind in op.inputs if source not in constants]
    return remaining


def _can_be_folded(op: Op) -> bool:
    if op.type == "Const":
        return True
    if not op.inputs or op.marks or op.type in PYTHON_OPS:
        return False
    return op.type.removeprefix("Ref") not in _CONTROL_FLOW
