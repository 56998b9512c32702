"""Records the ops and edges of each distinct run, as the script built them. `verify` forecasts their placement.

The ops that other probes add are left out, and so are the tensors that they fetch.
`ExecutedOps` in verify/placement/graph.py explains the record.
"""

from __future__ import annotations

import gc
import json
from typing import Any, Iterator

from npumigrate.simulator import plan
from npumigrate.simulator.graphs import Reach, in_order
from npumigrate.simulator.locations import PROBE_MARK, Location, caller, frames_of, is_custom, maker, origin
from npumigrate.simulator.observer import session_number
from npumigrate.simulator.probe import Probe, Run

_SPECIAL_TYPES = ("resource", "variant", "string")
_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank")


def create(options: dict[str, Any]) -> Probe:
    """`plain_types` are op types that will not be reported. Finding an op's line is slow, so theirs is left out."""
    return _ExecutedOps(frozenset(options["plain_types"]))


class _Kind:
    """What holds for all ops of one type."""

    def __init__(self, op: Any) -> None:
        definition = op.op_def
        self.type: str = op.type
        is_function = op.graph._is_function(op.type)
        marks = {"stateful": definition.is_stateful, "function": is_function, "custom": is_custom(op)}
        self.marks = {name: True for name, value in marks.items() if value}
        self.function_attributes = [item.name for item in definition.attr if item.type in ("func", "list(func)")]
        # The functions of tf.data run in the input pipeline.
        is_input = "Dataset" in op.type or "Iterator" in op.type
        self.has_body = bool(is_function or self.function_attributes) and not is_input


class _ExecutedOps(Probe):
    def __init__(self, plain_types: frozenset[str]) -> None:
        self._plain_types = plain_types
        self._recorded: set[Reach] = set()
        self._kinds: dict[str, _Kind] = {}
        # Hooks make several runs of nearly the same ops, so each op is read only once.
        self._rows: dict[Any, str | None] = {}
        self._lines: dict[Location | None, int] = {None: 0}

    def before_run(self, run: Run) -> None:
        reach, graph = run.reach, run.session.graph
        if not run.foreground or reach in self._recorded:
            return
        self._recorded.add(reach)
        # The new objects would start collections, each of which visits the whole graph.
        was_collecting = gc.isenabled()
        gc.disable()
        self._rows.update({op: self._row(op) for op in reach.ops if op not in self._rows})
        if was_collecting:
            gc.enable()
        weights = {variable.op for variable in graph.get_collection("trainable_variables") if hasattr(variable, "op")}
        plan.record(
            "executed-ops",
            session=session_number(run.session),
            training=run.training,
            fetches=[fetch.name for fetch in reach.fetches],
            fed=[(tensor.op._id, tensor.value_index) for tensor in map(graph.as_graph_element, reach.fed)],
            where=caller(),
            table="[" + ",".join(filter(None, map(self._rows.get, in_order(reach.ops)))) + "]",
            lines=[{"where": where} for where in self._lines],
            weights=sorted(op._id for op in weights & reach.ops),
            updates=sorted(op._id for op in reach.updates),
        )

    def _row(self, op: Any) -> str | None:
        name = op.name
        if PROBE_MARK in name:
            return None
        kind = self._kind(op)
        edges = _edges(op)
        marks = _marks(op, kind)
        where = None
        takes_resource = any(edge == "resource" for _, _, edge in edges)
        if kind.type not in self._plain_types or "kept_on_host" in marks or takes_resource:
            where = _locate(op, marks)
        if kind.has_body:
            body = {(inner, self._line(line or where)): rest for inner, line, rest in self._body(op, kind)}
            marks["body"] = [(inner, line, rest) for (inner, line), rest in body.items()]
        return json.dumps([op._id, name, kind.type, self._line(where), edges, marks])

    def _kind(self, op: Any) -> _Kind:
        op_type = op.type
        if op_type not in self._kinds:
            self._kinds[op_type] = _Kind(op)
        return self._kinds[op_type]

    def _line(self, where: Location | None) -> int:
        return self._lines.setdefault(where, len(self._lines))

    def _body(self, op: Any, kind: _Kind) -> Iterator[tuple[str, Location | None, dict[str, Any]]]:
        """The type, line and marks of each op in the functions that this op calls."""
        for function in _functions(op, kind):
            # A function of an imported graph has no ops, only their definitions.
            if not hasattr(getattr(function, "graph", None), "get_operations"):
                definition = getattr(function, "cached_definition", None) or function.definition
                yield from ((node.op, None, {}) for node in definition.node_def if not op.graph._is_function(node.op))
                continue
            for inner in function.graph.get_operations():
                inner_kind = self._kind(inner)
                if inner_kind.type == "Placeholder":  # An argument of the function.
                    continue
                marks = _marks(inner, inner_kind)
                where = _locate(inner, marks)
                # Taking gradients builds the functions anew, so the line of the call says more than theirs.
                if any(frame.filename.endswith("gradients_util.py") for frame in frames_of(inner)):
                    where = origin(op)
                yield inner_kind.type, where, marks
                if inner_kind.has_body:
                    yield from self._body(inner, inner_kind)


def _edges(op: Any) -> list[tuple[int, int, str]]:
    tensors = list(op.inputs)
    dtypes = [tensor.dtype for tensor in tensors]
    # Most ops take only the value of a variable, although its tensor is a reference.
    if any(dtype._is_ref_dtype for dtype in dtypes):
        dtypes = op._input_types
    edges = [(tensor.op._id, tensor.value_index, _edge_kind(dtype)) for tensor, dtype in zip(tensors, dtypes)]
    return edges + [(source._id, -1, "control") for source in op.control_inputs]


def _edge_kind(dtype: Any) -> str:
    if dtype._is_ref_dtype:
        return "ref"
    name: str = dtype.name
    return name if name in _SPECIAL_TYPES else ""


def _locate(op: Any, marks: dict[str, Any]) -> Location | None:
    """Return the op's line. The same search shows whether a stand-in made it, which is added to the marks."""
    where, by_simulator = maker(op)
    if by_simulator:
        marks["stand_in"] = True
    return where


def _marks(op: Any, kind: _Kind) -> dict[str, Any]:
    marks: dict[str, Any] = dict(kind.marks)
    if kind.type != "Const" and _is_kept_on_host(op):
        marks["kept_on_host"] = True
    if kind.type in _SHAPE_OPS and all(tensor.shape.is_fully_defined() for tensor in op.inputs):
        marks["known"] = True
    if kind.type in ("Enter", "RefEnter"):
        marks["loop"] = op.get_attr("frame_name").decode()
    return marks


def _is_kept_on_host(op: Any) -> bool:
    try:
        return bool(op.get_attr("_without_npu_compile"))
    except ValueError:
        return False


def _functions(op: Any, kind: _Kind) -> Iterator[Any]:
    names = [kind.type] if "function" in kind.marks else []
    for attribute in kind.function_attributes:
        value = op.get_attr(attribute)
        names += [function.name for function in (value if isinstance(value, list) else [value])]
    return filter(None, map(op.graph._get_function, names))
