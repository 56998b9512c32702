"""Finds the calls that throw Keras's session away, in a program that goes on to use one."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.keras.calls import Effect
from npumigrate.frameworks.keras.context import is_isolated, outermost_loop, setting_node
from npumigrate.frameworks.keras.events import Event, all_events, events_after, events_inside, uses_by_function
from npumigrate.frameworks.keras.flow import EventSequence, Flow
from npumigrate.rule_api import Module
from npumigrate.semantics.bindings import in_other_branch
from npumigrate.semantics.call_graph import scope_of
from npumigrate.semantics.entry import is_main_guard
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.program import Answer
from npumigrate.semantics.reachability import Reachability
from npumigrate.semantics.scopes import FUNCTIONS, Function, end_of, start_of

# A node of the file, and whether it resets with `clear_session`, which only a program that uses Keras would call.
_Reset = tuple[ast.AST, bool]


def resets_to_repair(flow: Flow) -> Iterator[Event]:
    """Yields each reset after which Keras could use its session before the program sets another."""
    needs = Reachability[_Reset, bool](lambda reset: _need_after(flow, *reset))
    for event in _resets(flow):
        if True in needs.facts_from((event.node, event.effect is Effect.CLEAR)):
            yield event


def _resets(flow: Flow) -> Iterator[Event]:
    """Yields `clear_session()`, `reset_default_graph()`, and calls into other files that end with the latter."""
    module = flow.module
    may_reset_graph = any(reads_of(other, "reset_default_graph") for other in flow.modules)
    if not may_reset_graph and not any(reads_of(other, "clear_session") for other in flow.modules):
        return
    for event in all_events(module):
        if event.effect in (Effect.CLEAR, Effect.NEW_GRAPH):
            yield event
        elif may_reset_graph and isinstance(event.node, ast.Call):
            is_in_another_file = any(target.module.path != module.path for target in event.targets)
            if is_in_another_file and flow.of_event(module, event).drops:
                yield event


def _need_after(flow: Flow, node: ast.AST, is_clear: bool) -> tuple[list[bool], list[_Reset]]:
    """Returns whether the session is seen to be needed after a node, and the nodes after which the search goes on."""
    module = flow.module
    scope = scope_of(module, node)
    sequence = EventSequence(flow, module, scope)
    setter: ast.AST | None = None
    passed: ast.stmt | None = None
    statement: ast.stmt | None = None
    for event in events_after(module, node):
        if in_other_branch(module, node, event.node):
            continue
        if statement and end_of(event.node) > end_of(statement) and not sequence.is_set_before(event.node):
            # Going on from the end of a statement lets all the resets above it share the rest of the search.
            passed = statement
            break
        statement = _outermost_statement(module, event.node, after=node)
        sequence.add(event)
        if sequence.use.needs:
            return [True], []
        if _surely_sets(flow, event, after=node):
            setter = event.node
            break
    if _next_round_needs(flow, node, stop=setter or passed):
        return [True], []
    if passed:
        return [], [(passed, is_clear)]
    if setter or not isinstance(scope, FUNCTIONS):
        return [], []
    return _need_after_return(flow, scope, is_clear)


def _outermost_statement(module: Module, node: ast.AST, after: ast.AST) -> ast.stmt | None:
    """Returns the outermost statement that holds a node and starts below `after`."""
    statements = [outer for outer in module.ancestors(node) if isinstance(outer, ast.stmt)]
    return next((statement for statement in reversed(statements) if start_of(statement) >= end_of(after)), None)


def _next_round_needs(flow: Flow, node: ast.AST, stop: ast.AST | None) -> bool:
    """Returns whether a loop around a node needs the session when it starts again, unless the search stopped in it."""
    loop = outermost_loop(flow.module, node)
    if loop is None or (stop and end_of(stop) <= end_of(loop)):
        return False
    return flow.of_events(flow.module, events_inside(flow.module, loop), loop).needs


def _surely_sets(flow: Flow, event: Event, after: ast.AST) -> bool:
    """Returns whether a later event sets a session whenever `after` has run."""
    module = flow.module
    if not flow.of_event(module, event).sets or is_isolated(module, event, module.tree):
        return False
    return set(module.branches(setting_node(module, event))) <= set(module.branches(after))


def _need_after_return(flow: Flow, function: Function, is_clear: bool) -> tuple[list[bool], list[_Reset]]:
    module = flow.module
    uses = uses_by_function(module).get(function, [])
    next_call_needs = flow.of_scope(module, function).needs
    if not uses or not (function.name == "main" or all(isinstance(use, ast.Call) for use in uses)):
        return [is_clear or next_call_needs], []
    calls = [(use, is_clear) for use in uses]
    if module.program.is_imported is Answer.NO:
        return [], calls
    is_library = not any(map(is_main_guard, module.tree.body))
    return [(is_clear and is_library) or next_call_needs], calls
