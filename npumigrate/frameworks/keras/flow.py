"""Follows a program through its functions and imports, to see where Keras would open a session of its own."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from npumigrate.frameworks.estimators import estimator_sites
from npumigrate.frameworks.keras.calls import Effect, is_for_data, keras_effects, keras_path, training_calls
from npumigrate.frameworks.keras.context import (
    index_after,
    is_apart,
    is_conditional,
    is_under_main_guard,
    outermost_loop,
    widened,
    worker_kind,
)
from npumigrate.frameworks.keras.events import Event, events_by_scope
from npumigrate.frameworks.names import canonical
from npumigrate.frameworks.sessions import session_sites
from npumigrate.semantics.bindings import always_precedes, in_other_branch
from npumigrate.semantics.entry import is_imported, is_main_guard
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import FUNCTIONS, Function, end_of, start_of
from npumigrate.semantics.signatures import last_name
from npumigrate.semantics.values import Value

_DEEPEST = 24
_MOST_SETTERS = 8
_MOST_NAMESAKES = 8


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
        importing = (module for module in self.modules if "keras" in module.imported_packages)
        return any(name.startswith("keras") for module in importing for name in _keras_names(module))

    @cached_property
    def names_keras(self) -> bool:
        return any(_keras_names(module) for module in self.modules)

    @cached_property
    def _has_models(self) -> bool:
        effects = (keras_effects(module).values() for module in self.modules if "keras" in module.source.text)
        return any(Effect.BUILD in found or Effect.USE in found for found in effects)

    @cached_property
    def _runs_without_keras(self) -> bool:
        """Then a `predict` that cannot be traced, far from this file, is most likely not Keras's."""
        builders = (module for module in self.modules if "Estimator(" in module.source.text)
        return bool(session_sites(self.module)) or any(map(estimator_sites, builders))

    def _trusts_guesses(self, module: Module) -> bool:
        return self._has_models and (module is self.module or not self._runs_without_keras)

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
            needs = effect in (Effect.TRAIN, Effect.USE) or (effect is Effect.GUESS and self._trusts_guesses(module))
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
        if targets and event.method and not self._trusts_guesses(module):
            return Summary(touches=True)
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
            prepares = prepares or found.prepares
            if not any(found) or is_apart(module, event, within):
                continue
            touches, offers = touches or found.touches, offers or found.offers
            if found.needs and not (sets or any(always_precedes(module, node, event.node) for node in setters)):
                needs, trains = True, trains or found.trains
            if found.sets:
                setter = widened(module, event, setters)
                setters = [*setters[-_MOST_SETTERS:], setter]
                sets = sets or not is_conditional(module, setter, within)
            drops = found.drops or (drops and not (found.needs or found.sets))
        return Summary(needs, trains, sets, drops, touches, prepares, offers)

    def of_node(self, node: ast.AST) -> Summary:
        """A statement of this file, seen from the block that it stands in."""
        return self.of_events(self.module, self.events_in(node), self.module.parent(node))

    def events_in(self, node: ast.AST) -> list[Event]:
        events = self.events(self.module.function(node) or self.module.tree)
        return events[index_after(events, start_of(node)) : index_after(events, end_of(node))]

    def is_needed_after(self, node: ast.AST, is_sure_of_keras: bool, hops: int = 4) -> bool:
        """Whether Keras could use its session after a node of this file, before the program sets another."""
        module = self.module
        scope = module.function(node) or module.tree
        events = self.events(scope)
        loop = outermost_loop(module, node)
        later, setter = [], None
        for index in range(index_after(events, end_of(node)), len(events)):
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
        if not self.of_event(module, event).sets or is_apart(module, event, module.tree):
            return False
        around = set(module.branches(after))
        return all(branch in around for branch in module.branches(widened(module, event, [])))

    def _is_needed_after_return(self, function: Function, is_sure_of_keras: bool, hops: int) -> bool:
        module = self.module
        mentions = self.mentions.get(function, [])
        if hops and mentions and (function.name == "main" or all(isinstance(node, ast.Call) for node in mentions)):
            if any(self.is_needed_after(node, is_sure_of_keras, hops - 1) for node in mentions[:_MOST_NAMESAKES]):
                return True
            if not is_imported(module):
                return False
            is_sure_of_keras = is_sure_of_keras and not any(map(is_main_guard, module.tree.body))
        return is_sure_of_keras or self.of_scope(module, function).needs

    @cached_property
    def mentions(self) -> dict[ast.AST, list[ast.AST]]:
        mentions: dict[ast.AST, list[ast.AST]] = {}
        for events in events_by_scope(self.module).values():
            for event in events:
                for target in event.targets:
                    mentions.setdefault(target.node, []).append(event.node)
        return mentions


@per_module
def _keras_names(module: Module) -> list[str]:
    """What a file imports from Keras by name, else what it calls there, leaving out the parts for data."""
    if "keras" not in module.source.text:
        return []
    imported = [canonical(module.import_target(alias)) for alias in module.nodes(ast.alias)]
    named = [name for name in imported if any(keras_path(name)) and not is_for_data(name)]
    if named and "keras" not in imported:
        return named
    named += [name for name in module.library_calls if keras_path(name) and not is_for_data(name)]
    return named or [name for name in imported if keras_path(name) == [""] and training_calls(module)]
