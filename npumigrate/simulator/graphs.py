"""Which ops a run executes, and whether that makes it a training step."""

from __future__ import annotations

import contextlib
import functools
import re
import threading
from dataclasses import dataclass
from typing import Any, Callable, Collection, Iterable, Iterator, TypeVar

from npumigrate.simulator.patching import after_import, wrap

_State = TypeVar("_State")

BATCH_OPS = ("IteratorGetNext", "IteratorGetNextSync", "QueueDequeueV2", "QueueDequeueManyV2", "QueueDequeueUpToV2")
_OPTIMIZER_OP = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]|Sdca(Optimizer|Shrink)")
_ASSIGNMENT = re.compile(r"Assign|(Resource)?Scatter(Nd)?(Add|Sub|Update)")
_GRADIENT_SCOPE = re.compile(r"(^|/)(gradients(_\d+)?|gradient_tape)/|_grad(_\d+)?/")

# Queue runners use a session from several threads. Probes call each other, so with a lock each they could deadlock.
change_lock = threading.RLock()


@dataclass(frozen=True, eq=False)
class Reach:
    """The ops that one combination of fetches and feeds runs. A session makes one object for each combination."""

    fetches: tuple[Any, ...]
    fed: frozenset[str]
    ops: frozenset[Any]
    # The ops among them that change weights, or give their gradient to an optimizer outside the graph.
    updates: frozenset[Any]

    @property
    def training(self) -> bool:
        return bool(self.updates)


def reach_of(fetches: tuple[Any, ...], fed: frozenset[str]) -> Reach:
    ops = upstream(fetches, fed)
    updates = {op for op in ops if _OPTIMIZER_OP.match(op.type)}
    updates |= ops & external_gradients(fetches[0].graph)
    return Reach(fetches, fed, frozenset(ops), frozenset(updates or _assigned_from_gradients(ops)))


def upstream(elements: Iterable[Any], fed: Collection[str]) -> set[Any]:
    """The ops that these tensors and ops need, stopping at fed tensors."""
    pending = [getattr(element, "op", element) for element in elements if element.name not in fed]
    seen = set(pending)
    while pending:
        op = pending.pop()
        for source in [tensor.op for tensor in op.inputs if tensor.name not in fed] + op.control_inputs:
            if source not in seen:
                seen.add(source)
                pending.append(source)
    return seen


@functools.lru_cache(maxsize=64)
def batches_of(reach: Reach) -> list[Any]:
    """The tensors that tf.data or a queue hands to this run."""
    ops = in_order(op for op in reach.ops if op.type in BATCH_OPS and op.graph.is_fetchable(op))
    outputs = [tensor for op in ops for tensor in op.outputs]
    return [tensor for tensor in outputs if tensor.dtype.is_numpy_compatible and tensor.name not in reach.fed]


def attached(owner: Any, name: str, initial: _State) -> _State:
    """Return the state that is stored on a graph, session or queue under this name. The first call stores `initial`."""
    if not hasattr(owner, "_npumigrate_" + name):
        setattr(owner, "_npumigrate_" + name, initial)
    state: _State = getattr(owner, "_npumigrate_" + name)
    return state


def external_gradients(graph: Any) -> set[Any]:
    """The ops whose results go to an optimizer outside the graph."""
    return attached(graph, "external_gradients", set())


@contextlib.contextmanager
def building(graph: Any, scope: str, beside: Any = None) -> Iterator[None]:
    """Add ops, even to a graph that has been finalized. They join the loop or branch that the op `beside` is in."""
    finalized, graph._finalized = graph._finalized, False
    try:
        with graph.as_default(), graph.control_dependencies(None), graph.name_scope(scope):
            if beside is not None:
                graph._set_control_flow_context(beside._control_flow_context)
            yield
    finally:
        graph._finalized = finalized


def on_new_ops(change: Callable[[Any, list[Any]], None]) -> None:
    """Call `change(session, ops)` just before a session receives new ops. Later those cannot be changed.

    A function that was given later is called earlier.
    """

    def extend(original: Any, session: Any) -> None:
        graph = session.graph
        with change_lock:
            versions: dict[Any, int] = attached(graph, "changed_versions", {})
            done = versions.get(change, 0)
            if graph.version > done:
                change(session, in_order(op for op in graph.get_operations() if op._id > done))
                versions[change] = graph.version
            original(session)

    after_import("tensorflow.python.client.session", lambda module: wrap(module.BaseSession, "_extend_graph", extend))


def is_gradient(op: Any) -> bool:
    return bool(_GRADIENT_SCOPE.search(op.name))


def in_order(ops: Iterable[Any]) -> list[Any]:
    return sorted(ops, key=lambda op: op._id)


def _assigned_from_gradients(ops: set[Any]) -> set[Any]:
    """Return the assignments whose values come from gradients.

    Optimizers that are written in Python, such as those of Keras and BERT, have no op of their own.
    """
    derived = set()
    for op in in_order(ops):
        if is_gradient(op) or any(tensor.op in derived for tensor in op.inputs):
            derived.add(op)
    # A variable may be called `accum_grad`, and initialising it is no training.
    assignments = {op for op in derived if _ASSIGNMENT.match(op.type)}
    if not assignments:
        return set()
    variables = next(iter(assignments)).graph.get_collection("variables")
    return assignments - {variable.initializer for variable in variables}


def leaves(structure: Any, values: Any = None) -> Iterator[tuple[Any, Any]]:
    """Pair each fetch with its value. `nest.flatten` would sort dict keys, and hooks cannot be sorted."""
    if isinstance(structure, dict):
        for key, item in structure.items():
            yield from leaves(item, None if values is None else values[key])
    elif isinstance(structure, (list, tuple)):
        for index, item in enumerate(structure):
            yield from leaves(item, None if values is None else values[index])
    elif hasattr(structure, "dense_shape"):  # SparseTensor or IndexedSlices
        for part in ("indices", "values"):
            yield getattr(structure, part), getattr(values, part, None)
    elif hasattr(structure, "__attrs_attrs__"):
        for attribute in structure.__attrs_attrs__:
            yield from leaves(getattr(structure, attribute.name), getattr(values, attribute.name, None))
    else:
        yield structure, values
