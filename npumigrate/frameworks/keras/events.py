"""What each function of a file does that could matter to Keras's session, in the order that it runs."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.frameworks.keras.calls import Effect, effect_of, library_name
from npumigrate.semantics import call_graph
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import FUNCTIONS, end_of, start_of
from npumigrate.semantics.signatures import last_name
from npumigrate.semantics.values import Value


class Event(NamedTuple):
    """A call with an effect, or a place that runs the user's code. A function that is passed on counts as run."""

    node: ast.AST
    effect: Effect | None = None
    targets: tuple[Value, ...] = ()  # functions, or modules that an import runs
    method: str | None = None  # the name of a method whose owner is not known


@per_module
def events_of(module: Module, scope: ast.AST) -> list[Event]:
    """Returns the events of a function, or for `module.tree` those outside any function."""
    events = [event for call in call_graph.calls_in(module, scope) for event in _call_events(module, call)]
    events += _imports_by_scope(module).get(scope, [])
    for node in _passed_by_scope(module).get(scope, []):
        targets = tuple(call_graph.functions_of(module, node))
        if targets and not _is_given_to_runner(module, node):
            events.append(Event(node, targets=targets))
    return sorted(events, key=lambda event: end_of(event.node))


def all_events(module: Module) -> Iterator[Event]:
    for scope in (module.tree, *module.nodes(ast.FunctionDef), *module.nodes(ast.AsyncFunctionDef)):
        yield from events_of(module, scope)


def events_inside(module: Module, node: ast.AST) -> list[Event]:
    """Returns the events of one statement, without those of the functions that it defines."""
    events = events_of(module, call_graph.scope_of(module, node))
    return events[_index_after(events, start_of(node)) : _index_after(events, end_of(node))]


def events_after(module: Module, node: ast.AST) -> Iterator[Event]:
    """Yields the events that stand after a node in its function."""
    events = events_of(module, call_graph.scope_of(module, node))
    for index in range(_index_after(events, end_of(node)), len(events)):
        yield events[index]


def _index_after(events: list[Event], position: tuple[int, int]) -> int:
    return bisect_right(events, position, key=lambda event: end_of(event.node))


@per_module
def uses_by_function(module: Module) -> dict[ast.AST, list[ast.AST]]:
    """Returns, for each of the user's functions, the nodes in this file that call it or pass it on."""
    uses: dict[ast.AST, list[ast.AST]] = {}
    for event in all_events(module):
        for target in event.targets:
            uses.setdefault(target.node, []).append(event.node)
    return uses


def _call_events(module: Module, call: ast.Call) -> Iterator[Event]:
    effect = effect_of(module, call)
    # An unknown decorator is no reason to put the session above a definition.
    if effect and not (effect is Effect.OTHER and isinstance(module.statement(call), FUNCTIONS)):
        yield Event(call, effect)
    if edges := call_graph.callees(module, call):
        yield Event(call, targets=tuple(Value(edge.module, edge.function) for edge in edges))
    elif isinstance(call.func, ast.Attribute) and not any(map(library_name, module.values(call.func))):
        yield Event(call, method=call.func.attr)


@per_module
def _imports_by_scope(module: Module) -> dict[ast.AST, list[Event]]:
    events: dict[ast.AST, list[Event]] = {}
    for alias, other in module.program.direct_imports:
        event = Event(alias, targets=(Value(other, other.tree),))
        events.setdefault(call_graph.scope_of(module, alias), []).append(event)
    return events


@per_module
def _passed_by_scope(module: Module) -> dict[ast.AST, list[ast.expr]]:
    """Returns the arguments, and the items of lists, tuples and dictionaries, that could name a user's function."""
    defined = {node.name for node in module.nodes(ast.FunctionDef)} | {node.name for node in module.nodes(ast.ClassDef)}
    defined.update(alias.asname or alias.name for alias in module.nodes(ast.alias))
    names: list[ast.Name | ast.Attribute] = [node for node in module.nodes(ast.Name) if node.id in defined]
    passed: dict[ast.AST, list[ast.expr]] = {}
    for node in (*names, *module.nodes(ast.Attribute)):
        if _is_passed(module, node):
            passed.setdefault(call_graph.scope_of(module, node), []).append(node)
    return passed


def _is_passed(module: Module, node: ast.Name | ast.Attribute) -> bool:
    owner = module.parent(node)
    if isinstance(owner, ast.Call):
        return node is not owner.func and last_name(owner.func) not in ("super", "isinstance")
    return isinstance(node.ctx, ast.Load) and isinstance(owner, ast.keyword | ast.Dict | ast.List | ast.Tuple)


def _is_given_to_runner(module: Module, node: ast.AST) -> bool:
    """Returns True for `main` in `app.run(main)`, which the event of that call stands for."""
    call = receiving_call(module, node)
    return call is not None and any(edge.filled is None for edge in call_graph.callees(module, call))


def receiving_call(module: Module, node: ast.AST) -> ast.Call | None:
    """Returns the call that a node is an argument of."""
    outer = module.parent(node)
    if isinstance(outer, ast.keyword):
        outer = module.parent(outer)
    return outer if isinstance(outer, ast.Call) else None
