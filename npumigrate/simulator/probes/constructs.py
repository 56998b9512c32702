"""Finds, in the graph that really runs, what an NPU handles badly or not at all."""

from __future__ import annotations

import collections
from typing import Any, Counter, Iterator

from npumigrate.simulator import plan
from npumigrate.simulator.graphs import Reach, in_order, is_gradient
from npumigrate.simulator.locations import Location, caller, made_by_simulator, origin
from npumigrate.simulator.probe import Probe, Run
from npumigrate.simulator.probes.ranges import is_uint8_sum

_KINDS = {
    **dict.fromkeys(("QueueDequeueV2", "QueueDequeueManyV2", "QueueDequeueUpToV2"), "queue-runner"),
    **dict.fromkeys(("LoopCond", "Merge"), "v1-control-flow"),
    **dict.fromkeys(("Where", "Unique", "UniqueWithCounts", "DynamicPartition"), "data-dependent-shape"),
    **{f"NonMaxSuppression{version}": "data-dependent-shape" for version in ("", "V2", "V3")},
}
# TensorFlow's own guards, which the script's author cannot rewrite.
_LIBRARY_SCOPES = ("assert", "report_uninitialized", "global_step/", "remove_squeezable", "broadcast_weights")
# A line that adds ops only once or twice is building a graph in stages, not in a loop.
_GROWTHS_OF_A_LOOP = 3


def create(options: dict[str, Any]) -> Probe:
    return _Constructs()


class _Constructs(Probe):
    def __init__(self) -> None:
        self._inspected: set[Reach] = set()
        self._reported: set[tuple[str, Location | None]] = set()
        self._last_step: tuple[Any, int] = (None, 0)
        self._growths: Counter[Location | None] = collections.Counter()

    def before_run(self, run: Run) -> None:
        if run.foreground and run.reach not in self._inspected:
            self._inspected.add(run.reach)
            if run.training:
                for kind, op in _constructs(run.reach):
                    self._report(kind, op, origin(op))
            self._check_initialisers(run.reach)
            if any(map(is_uint8_sum, run.reach.ops)):
                plan.record("uint8-sum")
        if run.training:
            self._check_growth(run.session.graph)

    def _report(self, kind: str, op: Any, where: Location | None) -> None:
        if (kind, where) not in self._reported:
            self._reported.add((kind, where))
            plan.record("construct", kind=kind, op=op.name, type=op.type, where=where)

    def _check_initialisers(self, reach: Reach) -> None:
        iterators = [op for op in reach.ops if op.type == "MakeIterator"]
        if not iterators:
            return
        variables = reach.fetches[0].graph.get_collection("trainable_variables")
        if any(variable.initializer in reach.ops for variable in variables):
            self._report("initializers-together", iterators[0], caller())

    def _check_growth(self, graph: Any) -> None:
        previous, version = self._last_step
        self._last_step = (graph, graph.version)
        if previous is graph and graph.version > version:
            added = [op for op in graph.get_operations() if op._id > version and not made_by_simulator(op)]
            for where, op in {origin(op): op for op in added}.items():
                self._growths[where] += 1
                if self._growths[where] == _GROWTHS_OF_A_LOOP:
                    self._report("ops-in-loop", op, where)


def _constructs(reach: Reach) -> Iterator[tuple[str, Any]]:
    fed = {reach.fetches[0].graph.as_graph_element(name).op for name in reach.fed}
    for op in in_order(reach.ops | {op for op in fed if not op.inputs}):
        kind = _KINDS.get(op.type)
        if kind is None and _starts_float64(op):
            kind = "float64"
        in_library = any(scope in op.name.lower() for scope in _LIBRARY_SCOPES)
        if kind and not (in_library or is_gradient(op) or _needs_no_report(op) or made_by_simulator(op)):
            yield kind, op


def _starts_float64(op: Any) -> bool:
    def has_float64(tensors: Any) -> bool:
        return any(tensor.dtype.base_dtype.name == "float64" for tensor in tensors)

    return has_float64(op.outputs) and not has_float64(op.inputs) and op.type != "Const"


def _needs_no_report(op: Any) -> bool:
    """Whether the op is kept on the host on purpose, is in a loop that is reported itself, or is an optimizer's."""
    in_loop = op.type == "Merge" and any(tensor.op.type in ("Enter", "RefEnter") for tensor in op.inputs)
    return in_loop or "_without_npu_compile" in op.node_def.attr or "/update_" in op.name
