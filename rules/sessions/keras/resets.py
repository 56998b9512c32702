"""Finds the calls that throw Keras's session away, in a program that goes on to use one."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.keras.calls import Effect
from npumigrate.frameworks.keras.context import is_isolated, outermost_loop, setting_node
from npumigrate.frameworks.keras.events import Event, all_events, events_after, events_inside, uses_by_function
from npumigrate.frameworks.keras.flow import EventSequence, Flow
from npumigrate.semantics.bindings import in_other_branch
from npumigrate.semantics.call_graph import scope_of
from npumigrate.semantics.entry import is_main_guard
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.program import Answer
from npumigrate.semantics.reachability import Reachability
from npumigrate.semantics.scopes import FUNCTIONS, Function, end_of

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
    """Returns whether the session is needed after a node, and the calls of its function where the search goes on."""
    module = flow.module
    scope = scope_of(module, node)
    sequence = EventSequence(flow, module, scope)
    setter = None
    for event in events_after(module, node):
        if in_other_branch(module, node, event.node):
            continue
        sequence.add(event)
        if sequence.use.needs:
            return [True], []
        if _surely_sets(flow, event, after=node):
            setter = event.node
            break
    loop = outermost_loop(module, node)
    is_set_in_loop = loop and setter and end_of(setter) <= end_of(loop)
    if loop and not is_set_in_loop and flow.of_events(module, events_inside(module, loop), loop).needs:
        return [True], []
    if setter or not isinstance(scope, FUNCTIONS):
        return [], []
    return _need_after_return(flow, scope, is_clear)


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
