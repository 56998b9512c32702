"""Records the ops and edges of each distinct run, as the script built them. `verify` forecasts their placement.

The ops that other probes add are left out, and so are the tensors that they fetch.
"""

from __future__ import annotations

from typing import Any, Iterator

from npumigrate.simulator import plan
from npumigrate.simulator.graphs import Reach, in_order, is_gradient
from npumigrate.simulator.locations import PROBE_MARK, Location, caller, is_custom, maker, origin
from npumigrate.simulator.observer import session_number
from npumigrate.simulator.probe import Probe, Run

_SPECIAL_TYPES = ("resource", "variant", "string")
_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank")


def create(options: dict[str, Any]) -> Probe:
    """`plain_types` are op types that will not be reported. Finding an op's line takes most of this probe's time."""
    return _ExecutedOps(frozenset(options["plain_types"]))


class _ExecutedOps(Probe):
    def __init__(self, plain_types: frozenset[str]) -> None:
        self._plain_types = plain_types
        self._recorded: set[Reach] = set()
        # Hooks make several runs of nearly the same ops, so each op is read only once.
        self._descriptions: dict[Any, _Description] = {}
        self._kinds: dict[str, _Kind] = {}

    def before_run(self, run: Run) -> None:
        reach = run.reach
        if not run.foreground or reach in self._recorded:
            return
        self._recorded.add(reach)
        graph = run.session.graph
        ops = [op for op in in_order(reach.ops) if PROBE_MARK not in self._describe(op).name]
        numbers = {op._id: number for number, op in enumerate(ops)}
        fed = {(tensor.op._id, tensor.value_index) for tensor in map(graph.as_graph_element, reach.fed)}
        weights = {variable.op for variable in graph.get_collection("trainable_variables") if hasattr(variable, "op")}
        lines: dict[Location | None, int] = {}
        table = [self._descriptions[op].row(numbers, fed, lines) for op in ops]
        plan.record(
            "executed-ops",
            session=session_number(run.session),
            training=run.training,
            fetches=[fetch.name for fetch in reach.fetches],
            where=caller(),
            op_table=table,
            lines=[{"where": where} for where in lines],
            weights=[numbers[op._id] for op in weights & reach.ops],
            updates=[numbers[op._id] for op in reach.updates],
        )

    def _describe(self, op: Any) -> _Description:
        if op not in self._descriptions:
            op_type = op.type
            if op_type not in self._kinds:
                self._kinds[op_type] = _Kind(op)
            self._descriptions[op] = _Description(op, self._kinds[op_type], op_type in self._plain_types)
        return self._descriptions[op]


class _Kind:
    """What holds for all ops of one type."""

    def __init__(self, op: Any) -> None:
        definition = op.op_def
        self.type: str = op.type
        self.is_stateful: bool = definition.is_stateful
        self.is_function: bool = op.graph._is_function(op.type)
        self.is_custom = not self.is_function and is_custom(op)
        self.function_attributes = [item.name for item in definition.attr if item.type in ("func", "list(func)")]


class _Description:
    """One op. `ExecutedOps` in verify/placement/graph.py explains its row."""

    def __init__(self, op: Any, kind: _Kind, is_plain: bool) -> None:
        self.name: str = op.name
        self._kind = kind
        self._inputs = [
            (tensor.op._id, tensor.value_index, _edge_kind(op, slot, tensor)) for slot, tensor in enumerate(op.inputs)
        ]
        self._controls = [(source._id, "control") for source in op.control_inputs]
        self._marks = _marks(op, kind)
        self._where = None
        if not is_plain or "kept_on_host" in self._marks or any(edge == "resource" for _, _, edge in self._inputs):
            self._where = _locate(op, self._marks)
        self._body = _body(op, kind)

    def row(self, numbers: dict[int, int], fed: set[tuple[int, int]], lines: dict[Location | None, int]) -> list[Any]:
        marks = dict(self._marks)
        computed = [(source, kind) for source, output, kind in self._inputs if (source, output) not in fed]
        if len(computed) < len(self._inputs):
            marks["fed"] = True
        # A source without a number is a probe's: a gate, or the constant that sends a path to the sandbox.
        edges = [(numbers[source], kind) for source, kind in computed + self._controls if source in numbers]
        if self._body:
            marks["body"] = [(name, lines.setdefault(where, len(lines)), rest) for name, where, rest in self._body]
        return [self.name, self._kind.type, lines.setdefault(self._where, len(lines)), edges, marks]


def _edge_kind(op: Any, slot: int, tensor: Any) -> str:
    dtype = tensor.dtype
    if dtype._is_ref_dtype:
        # Most ops take only the value of a variable.
        if op._input_types[slot]._is_ref_dtype:
            return "ref"
        dtype = dtype.base_dtype
    return str(dtype.name) if dtype.name in _SPECIAL_TYPES else ""


def _locate(op: Any, marks: dict[str, Any]) -> Location | None:
    """Return the op's line. The same search shows whether a stand-in made it, which is added to the marks."""
    where, by_simulator = maker(op)
    if by_simulator:
        marks["stand_in"] = True
    return where


def _marks(op: Any, kind: _Kind) -> dict[str, Any]:
    marks = {
        "custom": kind.is_custom,
        "function": kind.is_function,
        "stateful": kind.is_stateful,
        "kept_on_host": _is_kept_on_host(op),
        "known": kind.type in _SHAPE_OPS and all(tensor.shape.is_fully_defined() for tensor in op.inputs),
        "loop": kind.type in ("Enter", "RefEnter") and op.get_attr("frame_name").decode(),
    }
    return {name: value for name, value in marks.items() if value}


def _is_kept_on_host(op: Any) -> bool:
    try:
        return bool(op.get_attr("_without_npu_compile"))
    except ValueError:
        return False


def _body(op: Any, kind: _Kind) -> list[tuple[str, Location | None, dict[str, Any]]]:
    """The type, line and marks of the ops in the functions that this op calls. Those of tf.data are left out."""
    if not (kind.is_function or kind.function_attributes) or "Dataset" in kind.type or "Iterator" in kind.type:
        return []
    found: dict[tuple[str, Location | None], dict[str, Any]] = {}
    for function in _functions(op, kind):
        # A function of an imported graph has no ops, only their definitions.
        if not hasattr(getattr(function, "graph", None), "get_operations"):
            definition = getattr(function, "cached_definition", None) or function.definition
            calls = op.graph._is_function
            found.update({(node.op, origin(op)): {} for node in definition.node_def if not calls(node.op)})
            continue
        for inner in function.graph.get_operations():
            if inner.type == "Placeholder":  # An argument of the function.
                continue
            inner_kind = _Kind(inner)
            inner_marks = _marks(inner, inner_kind)
            found[inner.type, _locate(inner, inner_marks) or origin(op)] = inner_marks
            found.update({(name, line): marks for name, line, marks in _body(inner, inner_kind)})
    # The ops of a gradient function were all made by the line that asked for the gradients.
    return [(name, origin(op) if is_gradient(op) else where, marks) for (name, where), marks in found.items()]


def _functions(op: Any, kind: _Kind) -> Iterator[Any]:
    names = [kind.type] if kind.is_function else []
    for attribute in kind.function_attributes:
        value = op.get_attr(attribute)
        names += [function.name for function in (value if isinstance(value, list) else [value])]
    return filter(None, map(op.graph._get_function, names))
