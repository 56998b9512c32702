"""Gives the ops of each run one fixed order, wherever the order can change a result.

TensorFlow runs ops that do not depend on each other in an order that varies, even on one thread. Here each op with
an effect, such as an assignment, waits until every op that can run without it has finished. Effects run in the order
in which the script made them. TensorFlow could have chosen this order itself, so the script means the same.

Control inputs cannot say this, because they would make an op run that was not fetched. So each effect gets a gate: a
constant that it waits for. For each set of fetches, a tensor connection replaces that constant by one that comes late.
"""

from __future__ import annotations

import collections
import functools
import re
from typing import Any, Callable, Iterable

from npumigrate.simulator.graphs import attached, building, change_lock, in_order, on_new_ops, upstream
from npumigrate.simulator.patching import after_import, wrap

_WRITE = re.compile(r"(Resource)?(Assign|(Sparse)?Apply[A-Z]|Scatter(?!Nd$)|StridedSliceAssign|CountUpTo)")
# These take the next item of something, or run code that may have any effect.
_OTHER_EFFECT = re.compile(
    r"IteratorGetNext|QueueDequeue|ReaderRead|LookupTableInsert|(Eager)?PyFunc$|(StatefulPartitionedCall|While|If)$"
)
_ENTER = ("Enter", "RefEnter")
_EXIT = ("Exit", "RefExit")
_MERGE = ("Merge", "RefMerge")
_BACK_EDGE = ("NextIteration", "RefNextIteration")
# TensorFlow's mark for an output that must not reuse the memory of an input.
_NEVER_FORWARD = -2


@functools.lru_cache(maxsize=None)  # Both a job of ranks and a seeded run ask for it.
def install() -> None:
    on_new_ops(_prepare)
    after_import("tensorflow.python.client.session", _patch)


def _patch(module: Any) -> None:
    make_callable = module.BaseSession._make_callable_from_options

    def make_ordered_callable(original: Any, session: Any, options: Any) -> Any:
        return original(session, _with_order(session, options) or options)

    def run(original: Any, session: Any, handle: Any, *arguments: Any) -> Any:
        if handle is None:  # Only `partial_run` has a handle.
            ordered = _ordered_call(module.tf_session, make_callable, session, *arguments)
            if ordered:
                return session._do_call(ordered)
        return original(session, handle, *arguments)

    wrap(module.BaseSession, "_make_callable_from_options", make_ordered_callable)
    wrap(module.BaseSession, "_do_run", run)


class _Layout:
    """What is known about one graph."""

    def __init__(self) -> None:
        # For the outputs of each op, the names of the loops around them, outermost first.
        self.loops: dict[Any, tuple[bytes, ...]] = {}
        # For each gated op, the constant that it waits for.
        self.gates: dict[Any, Any] = {}


def _prepare(session: Any, ops: list[Any]) -> None:
    layout = attached(session.graph, "layout", _Layout())
    _find_loops(ops, layout.loops)
    for op in ops:
        _fix_inner_order(op)
    _add_gates(session.graph, ops, layout)


def _fix_inner_order(op: Any) -> None:
    from tensorflow.core.framework.attr_value_pb2 import AttrValue

    if op.type in (*_ENTER, "While", "StatelessWhile"):
        # Iterations that overlap draw their random numbers in any order.
        op._set_attr("parallel_iterations", AttrValue(i=1))
    elif op.type == "AddN":
        # It starts its sum with whichever input no other op still needs, to reuse that memory.
        op._set_attr("_forward_input", AttrValue(list=AttrValue.ListValue(i=[_NEVER_FORWARD, 0])))


def _sources(op: Any, fed: frozenset[str] = frozenset()) -> list[Any]:
    producers = [tensor.op for tensor in op.inputs if not (fed and tensor.name in fed)]
    return [source for source in producers + op.control_inputs if source.type not in _BACK_EDGE]


def _sources_first(nodes: Iterable[Any], sources_of: Callable[[Any], Iterable[Any]]) -> list[Any]:
    """Return the nodes and all that they need, in the given order except that each comes after its sources."""
    ordered: list[Any] = []
    seen = set()
    pending = [(None, iter(nodes))]
    while pending:
        node, sources = pending[-1]
        source = next(sources, None)
        if source is None:
            pending.pop()
            ordered.append(node)
        elif source not in seen:
            seen.add(source)
            pending.append((source, iter(sources_of(source))))
    return ordered[:-1]


def _find_loops(ops: list[Any], loops: dict[Any, tuple[bytes, ...]]) -> None:
    """Follow the edges, because the ops of an imported graph do not know which loop they are in."""
    sources = {op: _sources(op) for op in ops}
    for op in _sources_first(ops, lambda op: [source for source in sources[op] if source in sources]):
        around = max((loops.get(source, ()) for source in sources[op]), key=len, default=())
        if op.type in _ENTER:
            around += (op.get_attr("frame_name"),)
        elif op.type in _EXIT:
            around = around[:-1]
        if around:
            loops[op] = around


def _add_gates(graph: Any, ops: list[Any], layout: _Layout) -> None:
    import tensorflow.compat.v1 as tf

    variables = graph.get_collection("variables") + graph.get_collection("local_variables")
    initializers = {variable.initializer for variable in variables}
    effects = [op for op in ops if _has_effect(op) and op not in initializers]
    # A loop with an effect inside counts as one effect, and waits at its entrances.
    loops = {layout.loops[op][:1] for op in effects if op in layout.loops}
    gated = [op for op in effects if op not in layout.loops]
    gated += [op for op in ops if op.type in _ENTER and layout.loops[op] in loops]
    for op in gated:
        with building(graph, f"{op.name}/npumigrate_gate/"):
            layout.gates[op] = tf.constant(True)
            # A connection moves only the data edges of a tensor, so the control edge needs an op between.
            op._add_control_input(tf.identity(layout.gates[op]).op)


def _has_effect(op: Any) -> bool:
    return bool(_WRITE.match(op.type) or _OTHER_EFFECT.match(op.type)) and "npumigrate_" not in op.name


def _ordered_call(
    native: Any, make_callable: Any, session: Any, targets: Any, fetches: Any, feeds: Any, options: Any, metadata: Any
) -> Callable[[], Any] | None:
    """Return a function that does this `Session.run` in order, or None if the order does not matter."""
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    # TensorFlow 2 has references to the tensors as keys.
    values = {(key.deref() if hasattr(key, "deref") else key).name: value for key, value in feeds.items()}
    request = CallableOptions(
        feed=sorted(values), fetch=[tensor.name for tensor in fetches], target=[op.name for op in targets]
    )
    if options:
        request.run_options.ParseFromString(native.TF_GetBuffer(options))
    callables: dict[bytes, Any] = attached(session, "ordered_callables", {})
    key = request.SerializeToString()
    if key not in callables:
        ordered = _with_order(session, request)
        callables[key] = session._do_call(make_callable, session, ordered) if ordered else None
    if callables[key] is None:
        return None
    arguments = [values[name] for name in request.feed]
    return lambda: native.TF_SessionRunCallable(session._session, callables[key]._handle, arguments, metadata)


def _with_order(session: Any, options: Any) -> Any:
    """Return a copy of these CallableOptions that runs in order, or None if the order does not matter."""
    import tensorflow.compat.v1 as tf

    graph = session.graph
    with change_lock:
        session._extend_graph()
        layout = attached(graph, "layout", _Layout())
        connections = {link.to_tensor: graph.as_graph_element(link.from_tensor) for link in options.tensor_connection}
        fed = frozenset([*options.feed, *connections])
        wanted = [graph.as_graph_element(name) for name in (*options.fetch, *options.target)]
        ops = upstream([*wanted, *connections.values()], fed)
        if not _needs_order(ops, layout):
            return None
        ordered = type(options)()
        ordered.CopyFrom(options)
        with building(graph, "npumigrate_order/"):
            for gated, earlier in _schedule(ops, fed, connections, layout):
                # Unlike other ops, a ControlTrigger also runs after a branch that was not taken.
                with graph.control_dependencies(earlier):
                    finished = graph.create_op("ControlTrigger", [], [])
                with graph.control_dependencies([finished]):
                    opening = tf.constant(True)
                for op in gated:
                    ordered.tensor_connection.add(from_tensor=opening.name, to_tensor=layout.gates[op].name)
    return ordered


def _needs_order(ops: set[Any], layout: _Layout) -> bool:
    effects = [op for op in ops if op in layout.gates]
    if len(effects) < 2 and all(_OTHER_EFFECT.match(op.type) for op in effects):
        return False
    if any(op.type.startswith("Restore") for op in ops):
        return False
    # A run that waits for an item that it enqueues itself could hang in our order.
    filled = {op.inputs[0].op for op in ops if op.type.startswith("QueueEnqueue")}
    return not any(op.type.startswith("QueueDequeue") and op.inputs[0].op in filled for op in effects)


def _schedule(
    ops: set[Any], fed: frozenset[str], connections: dict[str, Any], layout: _Layout
) -> list[tuple[list[Any], list[Any]]]:
    """For each effect in order, return its gated ops and the ops that must have finished before."""

    def node_of(op: Any) -> Any:
        """A whole loop is one node, which is its name."""
        return layout.loops[op][0] if op in layout.loops else op

    sources: dict[Any, list[Any]] = collections.defaultdict(list)
    gated: dict[Any, list[Any]] = collections.defaultdict(list)
    for op in in_order(ops):
        node = node_of(op)
        connected = [connections[tensor.name].op for tensor in op.inputs if connections and tensor.name in connections]
        sources[node] += [node_of(source) for source in _sources(op, fed) + connected if node_of(source) != node]
        if op in layout.gates:
            gated[node].append(op)

    # The stage of a node is the number of the last effect that it needs.
    effects: list[Any] = []
    stages: dict[Any, int] = {}
    for node in _sources_first([*gated, *sources], sources.__getitem__):
        if any(source not in stages for source in sources[node]):
            # A part of a loop waits for an op that needs the loop's result, as when a gradient is made under
            # `control_dependencies(update_ops)`. Any order of whole loops could hang, so TensorFlow chooses.
            return []
        if node in gated:
            effects.append(node)
            stages[node] = len(effects)
        else:
            stages[node] = max((stages[source] for source in sources[node]), default=0)

    # A stage has finished when those of its ops have finished that no other op of the stage waits for.
    awaited: set[Any] = set()
    for node, stage in stages.items():
        # A Merge does not wait for all of its inputs.
        if isinstance(node, bytes) or node.type not in _MERGE:
            awaited.update(source for source in sources[node] if stages[source] == stage)
    last_ops = collections.defaultdict(list)
    for node, stage in stages.items():
        if node not in awaited and not isinstance(node, bytes) and "/npumigrate_gate/" not in node.name:
            last_ops[stage].append(node)
    return [(gated[effect], last_ops[stage]) for stage, effect in enumerate(effects)]
