"""Follows a program through its functions and imports, to see where Keras would open a session of its own."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from npumigrate.analysis.bindings import always_precedes, in_other_branch
from npumigrate.analysis.entry import is_imported, is_main_guard
from npumigrate.analysis.keras_calls import NPU_SETTERS, Effect, is_for_data, keras_effects, keras_path
from npumigrate.analysis.keras_events import Event, events_by_scope, is_graph_block, is_session_block
from npumigrate.analysis.module import Module
from npumigrate.analysis.scopes import FUNCTIONS, Function, end_of, start_of
from npumigrate.analysis.signatures import last_name
from npumigrate.analysis.values import Value

_DEEPEST = 24
_MOST_SETTERS = 8
_MOST_NAMESAKES = 8
_PROCESSES = ("multiprocessing.", "joblib.", "concurrent.futures.ProcessPoolExecutor")
_THREADS = ("threading.", "multiprocessing.dummy.", "multiprocessing.pool.ThreadPool", "concurrent.futures.Thread")


class Summary(NamedTuple):
    """What a stretch of code does."""

    needs: bool = False  # it uses Keras's session before it sets one
    trains: bool = False  # and trains in it
    sets: bool = False  # afterwards there is a session that is, or will be, migrated
    drops: bool = False  # it ends with a reset that is left to the caller
    touches: bool = False  # it calls Keras, or could
    prepares: bool = False
    offers: bool = False  # it sets a session of the user's on some path, which ours must not replace


class Flow:
    """The program that one file starts. A reset counts as setting a session, since the rule puts one after it."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.modules = [module, *(other for _, other in module.project.reachable(module))]
        self._summaries: dict[ast.AST, Summary] = {}
        self._depth = 0

    @cached_property
    def is_standalone(self) -> bool:
        """Whether models come from the `keras` package, which until 2.3 keeps a session apart from tf.keras's."""
        return any(name.startswith("keras") for name in self._keras_names)

    @cached_property
    def names_keras(self) -> bool:
        return bool(self._keras_names)

    @cached_property
    def _keras_names(self) -> set[str]:
        names = (name for module in self.modules if "keras" in module.source.text for name in module.library_calls)
        names_used = {name for name in names if keras_path(name) and not is_for_data(name)}
        imported = (
            module.import_target(alias)
            for module in self.modules
            if not names_used and "keras" in module.imported_packages
            for alias in module.nodes(ast.alias)
        )
        return names_used or {name for name in imported if keras_path(name) and not is_for_data(name)}

    @cached_property
    def _has_models(self) -> bool:
        effects = (keras_effects(module).values() for module in self.modules if "keras" in module.source.text)
        return any(Effect.BUILD in found or Effect.USE in found for found in effects)

    @cached_property
    def _functions_by_name(self) -> dict[str, list[Value]]:
        functions: dict[str, list[Value]] = {}
        for module in self.modules:
            for function in module.nodes(ast.FunctionDef):
                functions.setdefault(function.name, []).append(Value(module, function))
        return functions

    def events(self, scope: ast.AST) -> list[Event]:
        return events_by_scope(self.module).get(scope, [])

    def of_scope(self, module: Module, scope: ast.AST) -> Summary:
        """A function when it is called, or a file when it is imported."""
        if scope not in self._summaries and self._depth < _DEEPEST:
            self._summaries[scope] = Summary()  # what a recursive call sees
            events = events_by_scope(module).get(scope, [])
            if scope is module.tree:
                events = [event for event in events if not is_under_main_guard(module, event.node)]
            self._depth += 1
            self._summaries[scope] = self.of_events(module, events, scope)
            self._depth -= 1
        return self._summaries.get(scope, Summary())

    def of_event(self, module: Module, event: Event) -> Summary:
        if effect := event.effect:
            needs = effect in (Effect.TRAIN, Effect.USE) or (effect is Effect.GUESS and self._has_models)
            is_fit = isinstance(event.node, ast.Call) and last_name(event.node.func) == "fit"
            return Summary(
                needs,
                trains=effect is Effect.TRAIN or (needs and is_fit),
                sets=effect in (Effect.SET, Effect.CLEAR, Effect.NEW_GRAPH),
                drops=effect is Effect.NEW_GRAPH or (effect is Effect.CLEAR and not module.function(event.node)),
                touches=needs or effect in (Effect.BUILD, Effect.OTHER, Effect.SET),
                prepares=effect is Effect.PREPARE,
                offers=effect is Effect.SET,
            )
        targets = event.targets or self._functions_by_name.get(event.method or "", [])[:_MOST_NAMESAKES]
        found = [self.of_scope(target.module, target.node) for target in targets]
        merged = Summary(*map(any, zip(*found, strict=True)))
        if isinstance(event.node, ast.alias):
            return merged._replace(
                sets=merged.sets and not merged.drops, drops=False, touches=merged.needs or merged.offers
            )
        if worker_kind(module, event):
            return merged._replace(sets=False, drops=False)
        return merged._replace(sets=bool(found) and all(item.sets for item in found))

    def of_events(self, module: Module, events: Iterable[Event], within: ast.AST) -> Summary:
        """Events in the order that they run, inside a scope or a block."""
        setters: list[ast.AST] = []
        needs = trains = sets = drops = touches = prepares = offers = False
        for event in events:
            found = self.of_event(module, event)
            if not any(found) or _is_apart(module, event, within):
                continue
            touches, prepares, offers = touches or found.touches, prepares or found.prepares, offers or found.offers
            if found.needs and not (sets or any(always_precedes(module, node, event.node) for node in setters)):
                needs, trains = True, trains or found.trains
            if found.sets:
                setter = _widened(module, event, setters)
                setters = [*setters[-_MOST_SETTERS:], setter]
                sets = sets or not _is_conditional(module, setter, within)
            drops = found.drops or (drops and not (found.needs or found.sets))
        return Summary(needs, trains, sets, drops, touches, prepares, offers)

    def of_node(self, node: ast.AST) -> Summary:
        """A statement of this file, seen from the block that it stands in."""
        return self.of_events(self.module, self.events_in(node), self.module.parent(node))

    def events_in(self, node: ast.AST) -> list[Event]:
        events = self.events(self.module.function(node) or self.module.tree)
        return events[_index_after(events, start_of(node)) : _index_after(events, end_of(node))]

    def is_needed_after(self, node: ast.AST, is_sure_of_keras: bool, hops: int = 4) -> bool:
        """Whether Keras could use its session after a node of this file, before the program sets another."""
        module = self.module
        scope = module.function(node) or module.tree
        events = self.events(scope)
        loop = outermost_loop(module, node)
        later, setter = [], None
        for index in range(_index_after(events, end_of(node)), len(events)):
            if not in_other_branch(module, node, events[index].node):
                later.append(events[index])
                if self._surely_sets(events[index], node):
                    setter = events[index].node
                    break
        if self.of_events(module, later, scope).needs:
            return True
        comes_round = loop and not (setter and end_of(setter) <= end_of(loop))
        if loop and comes_round and self.of_events(module, self.events_in(loop), loop).needs:
            return True
        if setter or not isinstance(scope, FUNCTIONS):
            return False
        return self._is_needed_after_return(scope, is_sure_of_keras, hops)

    def _surely_sets(self, event: Event, after: ast.AST) -> bool:
        """Whether a later event sets a session whenever `after` has run."""
        module = self.module
        if not self.of_event(module, event).sets or _is_apart(module, event, module.tree):
            return False
        around = set(module.branches(after))
        return all(branch in around for branch in module.branches(_widened(module, event, [])))

    def _is_needed_after_return(self, function: Function, is_sure_of_keras: bool, hops: int) -> bool:
        module = self.module
        mentions = self.mentions.get(function, [])
        if hops and mentions and all(isinstance(node, ast.Call) for node in mentions):
            if any(self.is_needed_after(node, is_sure_of_keras, hops - 1) for node in mentions[:_MOST_NAMESAKES]):
                return True
            if not is_imported(module):
                return False
        return is_sure_of_keras or self.of_scope(module, function).needs

    @cached_property
    def mentions(self) -> dict[ast.AST, list[ast.AST]]:
        mentions: dict[ast.AST, list[ast.AST]] = {}
        for events in events_by_scope(self.module).values():
            for event in events:
                for target in event.targets:
                    mentions.setdefault(target.node, []).append(event.node)
        return mentions


def is_under_main_guard(module: Module, node: ast.AST) -> bool:
    return any(side and is_main_guard(branch) for branch, side in module.branches(node))


def worker_kind(module: Module, event: Event) -> str | None:
    """ "process" or "thread", if an event hands a function to one."""
    if isinstance(event.node, ast.Call | ast.alias):
        return None
    call = module.parent(event.node)
    call = module.parent(call) if isinstance(call, ast.keyword) else call
    names = module.names(call.func) if isinstance(call, ast.Call) else set()
    if any(name.startswith(_THREADS) for name in names):
        return "thread"
    return "process" if any(name.startswith(_PROCESSES) for name in names) else None


def _is_apart(module: Module, event: Event, within: ast.AST) -> bool:
    """Whether an event runs in a session, graph or process of its own."""
    inner = event.node
    for outer in module.ancestors(event.node):
        if outer is within or isinstance(outer, FUNCTIONS):
            break
        if isinstance(inner, ast.stmt) and (is_session_block(module, outer) or is_graph_block(module, outer)):
            return True
        inner = outer
    return worker_kind(module, event) == "process"


def _widened(module: Module, event: Event, earlier: list[ast.AST]) -> ast.AST:
    """The `if` around a setter where that sets a session on every path that matters, else the setter."""
    node = event.node
    for branch, side in module.branches(event.node):
        test = module.source.code(branch.test).lower()
        is_on_both_sides = any((branch, not side) == next(module.branches(other), None) for other in earlier)
        is_chosen = event.effect is Effect.SET and _is_npu_choice(test, module.names(getattr(event.node, "func", node)))
        if not (is_on_both_sides or is_chosen or "backend" in test):
            break
        node = branch
    return node


def _is_npu_choice(test: str, callees: set[str]) -> bool:
    words = "".join(letter if letter.isalpha() else " " for letter in test).split()
    return bool({"npu", "ascend"}.intersection(words)) or (bool(callees & NPU_SETTERS) and "chip" in words)


def _is_conditional(module: Module, node: ast.AST, within: ast.AST) -> bool:
    for outer in module.ancestors(node):
        if outer is within:
            break
        if isinstance(outer, ast.If | ast.IfExp | ast.ExceptHandler | ast.Lambda) and not is_main_guard(outer):
            return True
    return False


def _index_after(events: list[Event], position: tuple[int, int]) -> int:
    return bisect_right(events, position, key=lambda event: end_of(event.node))


def outermost_loop(module: Module, node: ast.AST) -> ast.AST | None:
    """Within the node's own function."""
    loop = None
    for outer in module.ancestors(node):
        if isinstance(outer, FUNCTIONS):
            break
        loop = outer if isinstance(outer, ast.For | ast.While) else loop
    return loop
