"""What each function of a file does that could matter to Keras's session, in the order that it runs."""

from __future__ import annotations

import ast
from typing import NamedTuple

from npumigrate.frameworks.keras.calls import Effect, keras_effects, library_name
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import FUNCTIONS, end_of
from npumigrate.semantics.signatures import last_name
from npumigrate.semantics.values import Value

_RUNNERS = ("tensorflow.app.run", "absl.app.run")


class Event(NamedTuple):
    """A call with an effect, or a mention of the user's own code, which is taken to run there."""

    node: ast.AST
    effect: Effect | None = None
    targets: tuple[Value, ...] = ()  # functions, or modules that an import runs
    method: str | None = None  # the name of a method whose owner is not known


@per_module
def events_by_scope(module: Module) -> dict[ast.AST, list[Event]]:
    """By function, or under the file's tree for what runs when it loads."""
    effects = keras_effects(module)
    events = [Event(call, effect) for call, effect in effects.items()]
    events += [Event(alias, None, (Value(other, other.tree),)) for alias, other in module.project.imports(module)]
    for call in module.nodes(ast.Call):
        events += filter(None, [_call_event(module, call)])
    own = {node.name for node in module.nodes(ast.FunctionDef)} | {node.name for node in module.nodes(ast.ClassDef)}
    own.update(alias.asname or alias.name for alias in module.nodes(ast.alias))
    mentions: list[ast.Name | ast.Attribute] = [node for node in module.nodes(ast.Name) if node.id in own]
    for node in (*mentions, *module.nodes(ast.Attribute)):
        if _is_passed(module, node) and (targets := _functions(module.values(node))):
            events.append(Event(node, None, targets))
    by_scope: dict[ast.AST, list[Event]] = {}
    for event in sorted(events, key=lambda event: end_of(event.node)):
        by_scope.setdefault(module.function(event.node) or module.tree, []).append(event)
    return by_scope


def _is_passed(module: Module, node: ast.Name | ast.Attribute) -> bool:
    owner = module.parent(node)
    if isinstance(owner, ast.Call):
        return node is not owner.func and last_name(owner.func) not in ("super", "isinstance")
    return isinstance(node.ctx, ast.Load) and isinstance(owner, ast.keyword | ast.Dict | ast.List | ast.Tuple)


def _call_event(module: Module, call: ast.Call) -> Event | None:
    callees = module.values(call.func)
    if not call.args and any(callee.name in _RUNNERS for callee in callees):
        callees = tuple(module.meaning("main", call))
    if targets := _functions(callees):
        return Event(call, None, targets)
    is_unknown = isinstance(call.func, ast.Attribute) and not any(map(library_name, callees))
    return Event(call, method=last_name(call.func)) if is_unknown else None


def _functions(values: tuple[Value, ...]) -> tuple[Value, ...]:
    found: list[Value] = []
    for value in values:
        if value.instance_of:
            found += [] if isinstance(value.node, ast.arg) else value.module.member(value, "__call__")
        else:
            found += value.module.member(value, "__init__") if isinstance(value.node, ast.ClassDef) else [value]
    return tuple(value for value in found if isinstance(value.node, FUNCTIONS))


def is_session_block(module: Module, node: ast.AST) -> bool:
    """Whether a `with` makes a session the default one, which Keras then prefers to its own."""
    return any(
        name.removesuffix(".as_default()").endswith(("Session()", ".managed_session()"))
        and "Monitored" not in name
        and "get_session" not in name
        for name in _entered(module, node)
    )


def is_graph_block(module: Module, node: ast.AST) -> bool:
    """Whether a `with` enters a graph that the script made, in which Keras needs a session for that graph."""
    return any(name.endswith(".Graph().as_default()") for name in _entered(module, node))


def _entered(module: Module, node: ast.AST) -> list[str]:
    items = node.items if isinstance(node, ast.With) else []
    return [name for item in items for name in module.names(item.context_expr) if name.startswith("tensorflow.")]
