"""Follows a program through its functions and imports, to see where Keras would open a session of its own."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from npumigrate.frameworks.estimators import estimator_sites
from npumigrate.frameworks.keras.calls import Effect, effect_of, is_for_data, keras_path, mentions_keras, training_calls
from npumigrate.frameworks.keras.context import (
    Side,
    is_conditional_within,
    is_isolated,
    is_under_main_guard,
    setting_node,
    worker_kind,
)
from npumigrate.frameworks.keras.events import Event, events_inside, events_of
from npumigrate.frameworks.names import canonical
from npumigrate.frameworks.sessions import session_sites
from npumigrate.semantics.bindings import always_precedes
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.signatures import last_name
from npumigrate.semantics.values import Value


class SessionUse(NamedTuple):
    """What a stretch of code does with Keras's session."""

    needs: bool = False  # it uses the session before it sets one
    trains: bool = False  # and trains in it
    sets: bool = False  # afterwards there is a session that is, or will be, migrated
    drops: bool = False  # it ends with a reset, after which its caller has to set a session
    touches: bool = False  # it calls Keras, or could
    prepares: bool = False  # it makes a call that must come before the first session, such as `hvd.init()`
    may_set: bool = False  # it sets a session of the user's on some path, which ours must not replace


_NO_USE = SessionUse()


@per_module
def flow_of(module: Module) -> Flow:
    return Flow(module)


class Flow:
    """The program that one file starts. A reset counts as setting a session, since the rule puts one after it."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.modules = [module, *module.program.imported]
        self._uses: dict[ast.AST, SessionUse] = {}
        self._uses_by_function_name: dict[str, set[SessionUse]] = {}

    @cached_property
    def is_standalone(self) -> bool:
        """Whether models come from the `keras` package, which until 2.3 keeps a session apart from tf.keras's."""
        importing = (module for module in self.modules if "keras" in module.imported_packages)
        return any(name.startswith("keras") for module in importing for name in _keras_names(module))

    @cached_property
    def uses_keras(self) -> bool:
        """Whether the program uses Keras itself, for more than loading data."""
        return any(map(_uses_keras, self.modules))

    @cached_property
    def when_run(self) -> SessionUse:
        """What the file does when it is run as a script."""
        module = self.module
        return self.of_events(module, events_of(module, module.tree), module.tree)

    def of_statement(self, statement: ast.stmt) -> SessionUse:
        """Returns what a statement of this file does, seen from the block that it stands in."""
        return self.of_events(self.module, events_inside(self.module, statement), self.module.parent(statement))

    def of_scope(self, module: Module, scope: ast.AST) -> SessionUse:
        """Returns what a function does when it is called, or a file when it is imported."""
        if scope not in self._uses:
            self._read_scopes_from(Value(module, scope))
        return self._uses[scope]

    def of_events(self, module: Module, events: Iterable[Event], within: ast.AST) -> SessionUse:
        """Returns what some events do in this order. `within` is the scope or block that they stand in."""
        sequence = EventSequence(self, module, within)
        for event in events:
            sequence.add(event)
        return sequence.use

    def of_event(self, module: Module, event: Event) -> SessionUse:
        if event.effect:
            return self._of_effect(module, event.node, event.effect)
        if event.method in self._unread_by_name and not self._trusts_guesses(module):
            return SessionUse(touches=True)
        uses = {self.of_scope(target.module, target.node) for target in self._targets(module, event)}
        if event.method:
            uses = self._uses_by_function_name.get(event.method, set())
        if not uses:
            return _NO_USE
        merged = SessionUse(*map(any, zip(*uses, strict=True)))
        if isinstance(event.node, ast.alias):
            sets = merged.sets and not merged.drops
            return merged._replace(sets=sets, drops=False, touches=merged.needs or merged.may_set)
        if worker_kind(module, event):
            return merged._replace(sets=False, drops=False)
        return merged._replace(sets=all(use.sets for use in uses))

    def _of_effect(self, module: Module, call: ast.AST, effect: Effect) -> SessionUse:
        needs = effect in (Effect.TRAIN, Effect.USE) or (effect is Effect.GUESS and self._trusts_guesses(module))
        is_fit = isinstance(call, ast.Call) and last_name(call.func) == "fit"
        return SessionUse(
            needs=needs,
            trains=effect is Effect.TRAIN or (needs and is_fit),
            sets=effect in (Effect.SET, Effect.CLEAR, Effect.NEW_GRAPH),
            drops=effect is Effect.NEW_GRAPH or (effect is Effect.CLEAR and not module.function(call)),
            touches=needs or effect in (Effect.BUILD, Effect.OTHER, Effect.SET),
            prepares=effect is Effect.PREPARE,
            may_set=effect is Effect.SET,
        )

    def _read_scopes_from(self, first: Value) -> None:
        """Works out a scope after all that it runs. The stack is a list, so that calls can nest to any depth."""
        self._uses[first.node] = _NO_USE  # what a recursive call sees
        stack = [(first, self._scopes_run_by(first))]
        while stack:
            scope, targets = stack[-1]
            unread = next((target for target in targets if target.node not in self._uses), None)
            if unread:
                self._uses[unread.node] = _NO_USE
                stack.append((unread, self._scopes_run_by(unread)))
                continue
            stack.pop()
            use = self._uses[scope.node] = self.of_events(scope.module, _events_when_used(scope), scope.node)
            if isinstance(scope.node, ast.FunctionDef):
                self._uses_by_function_name.setdefault(scope.node.name, set()).add(use)

    def _scopes_run_by(self, scope: Value) -> Iterator[Value]:
        for event in _events_when_used(scope):
            yield from self._targets(scope.module, event)

    def _targets(self, module: Module, event: Event) -> Iterable[Value]:
        """A method of an unknown owner may be any function of its name. Each of those is handed out only once."""
        if event.method and event.method in self._unread_by_name and self._trusts_guesses(module):
            return self._unread_by_name[event.method]
        return event.targets

    @cached_property
    def _unread_by_name(self) -> dict[str, Iterator[Value]]:
        functions: dict[str, list[Value]] = {}
        for module in self.modules:
            for function in module.nodes(ast.FunctionDef):
                functions.setdefault(function.name, []).append(Value(module, function))
        return {name: iter(found) for name, found in functions.items()}

    def _trusts_guesses(self, module: Module) -> bool:
        """Returns whether, in one of the program's files, a method such as `x.predict()` is taken to be Keras's."""
        return self._has_models and (module is self.module or not self._has_other_sessions)

    @cached_property
    def _has_models(self) -> bool:
        return any(map(_makes_or_uses_models, self.modules))

    @cached_property
    def _has_other_sessions(self) -> bool:
        return bool(session_sites(self.module)) or any(map(estimator_sites, self.modules))


class EventSequence:
    """Adds up the events of one scope or block, in the order that they run."""

    def __init__(self, flow: Flow, module: Module, within: ast.AST) -> None:
        self.use = _NO_USE
        self._flow = flow
        self._module = module
        self._within = within
        self._setters: list[ast.AST] = []
        self._sides_that_set: set[Side] = set()

    def add(self, event: Event) -> None:
        before, found = self.use, self._flow.of_event(self._module, event)
        if found == _NO_USE:
            return
        if is_isolated(self._module, event, self._within):
            self.use = before._replace(prepares=before.prepares or found.prepares)
            return
        needs = found.needs and not self.is_set_before(event.node)
        sets = False
        if found.sets:
            sets = not is_conditional_within(self._module, self._add_setter(event), self._within)
        self.use = SessionUse(
            needs=before.needs or needs,
            trains=before.trains or (needs and found.trains),
            sets=before.sets or sets,
            drops=found.drops or (before.drops and not (found.needs or found.sets)),
            touches=before.touches or found.touches,
            prepares=before.prepares or found.prepares,
            may_set=before.may_set or found.may_set,
        )

    def _add_setter(self, event: Event) -> ast.AST:
        setter = setting_node(self._module, event, self._sides_that_set)
        self._setters.append(setter)
        if side := next(self._module.branches(setter), None):
            self._sides_that_set.add(side)
        return setter

    def is_set_before(self, node: ast.AST) -> bool:
        """Returns whether the events so far are sure to have set a session when a later node runs."""
        if self.use.sets:
            return True
        # A setter in a block that has ended is of no use to later events either.
        while self._setters and not always_precedes(self._module, self._setters[-1], node):
            self._setters.pop()
        return bool(self._setters)


def _events_when_used(scope: Value) -> list[Event]:
    """Returns the events of a function that is called, or of a file that is imported."""
    module = scope.module
    events = events_of(module, scope.node)
    if scope.node is module.tree:
        return [event for event in events if not is_under_main_guard(module, event.node)]
    return events


@per_module
def _makes_or_uses_models(module: Module) -> bool:
    effects = (effect_of(module, call) for call in module.nodes(ast.Call))
    return mentions_keras(module) and any(effect in (Effect.BUILD, Effect.USE) for effect in effects)


@per_module
def _uses_keras(module: Module) -> bool:
    return any(_keras_names(module))


def _keras_names(module: Module) -> Iterator[str]:
    """Yields what a file imports from Keras by name, else what it calls there, without the parts for data."""
    if not mentions_keras(module):
        return
    imported = [canonical(module.import_target(alias)) for alias in module.nodes(ast.alias)]
    members = [name for name in imported if any(keras_path(name)) and not is_for_data(name)]
    yield from members
    if members and "keras" not in imported:
        return
    is_any_found = bool(members)
    for call in module.nodes(ast.Call):
        for name in module.names(call.func):
            if keras_path(name) and not is_for_data(name):
                is_any_found = True
                yield name
    if not is_any_found and training_calls(module):
        yield from (name for name in imported if keras_path(name) == [""])
