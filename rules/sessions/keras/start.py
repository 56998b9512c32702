"""Where a script's Keras session goes: after its set-up, and before anything that could set a weight."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.imports import npu_imports
from npumigrate.frameworks.keras.calls import Effect, keras_effects
from npumigrate.frameworks.keras.context import outermost_loop
from npumigrate.frameworks.keras.events import is_graph_block, is_session_block
from npumigrate.frameworks.keras.flow import Flow, Summary
from npumigrate.frameworks.sessions import session_sites
from npumigrate.semantics.entry import is_imported, is_main_guard
from npumigrate.semantics.scopes import FUNCTIONS, start_of

_DEEPEST = 8


def when_run(flow: Flow) -> Summary:
    module = flow.module
    return flow.of_events(module, flow.events(module.tree), module.tree)


def start_of_script(flow: Flow) -> ast.stmt | None:
    """The statement that the session goes before, if the file needs one when it is run."""
    module = flow.module
    if not any(module.function(call) is None for call in module.nodes(ast.Call)):
        return None
    if module.calls_to({"tensorflow.test.main"}):
        return None  # each test gets a new graph, and so a new session
    guard, summary = next(filter(is_main_guard, module.tree.body), None), when_run(flow)
    if not summary.trains and _is_a_migrated_estimator(flow):
        return None
    if summary.needs:
        is_script = guard or summary.trains or not is_imported(module)
        return _first_work(flow, module.tree.body, _DEEPEST) if is_script else None
    # A decorator or getattr may be what calls the function that uses Keras.
    is_working = isinstance(guard, ast.If) and any(isinstance(node, ast.Call) for node in ast.walk(guard))
    if isinstance(guard, ast.If) and is_working and not (summary.sets or session_sites(module) or _sets_anywhere(flow)):
        hidden = (node for node in module.nodes(ast.FunctionDef) if node not in flow.mentions)
        if any(flow.of_scope(module, node).needs for node in hidden if node.decorator_list or _dispatches(flow)):
            touching = (item for item in module.tree.body if item is not guard and flow.of_node(item).touches)
            return min(next(touching, guard.body[0]), guard.body[0], key=start_of)
    return None


def _is_a_migrated_estimator(flow: Flow) -> bool:
    """Its Keras layers run in the Estimator's sessions. An earlier one would start the NPU without their options."""
    text = flow.module.source.text
    return bool(npu_imports(flow.module.original)) and "stimator" in text and "keras" not in text


def _sets_anywhere(flow: Flow) -> bool:
    return Effect.SET in keras_effects(flow.module).values()


def _dispatches(flow: Flow) -> bool:
    return any(flow.module.calls_named(name) for name in ("getattr", "globals", "locals", "eval", "Fire"))


def _first_work(flow: Flow, block: list[ast.stmt], hops: int) -> ast.stmt:
    first = None
    for statement in block:
        found = Summary() if isinstance(statement, FUNCTIONS) else flow.of_node(statement)
        if found.needs:
            inner = _inner_block(flow, statement, found.prepares) if hops and (found.prepares or not first) else None
            return _first_work(flow, inner, hops - 1) if inner else first or statement
        first = None if found.prepares else first or (statement if found.touches else None)
    return first or block[0]


def _inner_block(flow: Flow, statement: ast.stmt, prepares: bool) -> list[ast.stmt] | None:
    """The body that a statement is sure to run once, and before its other work."""
    module = flow.module
    if isinstance(statement, ast.If):
        return statement.body if is_main_guard(statement) else None
    if isinstance(statement, ast.With | ast.Try):
        return statement.body if prepares and any(flow.of_node(item).needs for item in statement.body) else None
    if not isinstance(statement, ast.Expr | ast.Assign) or (is_imported(module) and not prepares):
        return None
    working = [event for event in flow.events_in(statement) if flow.of_event(module, event).touches]
    if len(working) != 1 or len(working[0].targets) != 1:
        return None
    function = working[0].targets[0].node
    is_called = isinstance(working[0].node, ast.Call) or getattr(function, "name", "") == "main"
    is_only_use = len(flow.mentions[function]) == 1 and function in module.tree.body
    return function.body if isinstance(function, FUNCTIONS) and is_called and is_only_use else None


def graph_blocks(flow: Flow) -> Iterator[tuple[ast.With, bool]]:
    """For each graph of the script's own in which Keras would open a session: the block, and whether it runs once."""
    module = flow.module
    if "as_default" not in module.source.text:
        return
    settled = {origin for site in session_sites(module) if _sets_anywhere(flow) for origin in _graphs(flow, site.call)}
    for block in module.nodes(ast.With):
        graphs = {origin for item in block.items for origin in _graphs(flow, item.context_expr)}
        if not is_graph_block(module, block) or graphs & settled:
            continue
        found = flow.of_events(module, flow.events_in(block), block)
        if found.needs or found.sets:
            settled |= graphs
        if found.needs and not _has_session(flow, block):
            yield block, all(_is_entered_once(flow, graph, block) for graph in graphs)


def _graphs(flow: Flow, node: ast.expr) -> list[ast.AST]:
    """Where the graphs that a call mentions were made."""
    if not isinstance(node, ast.Call):
        return []
    parts = [getattr(node.func, "value", node.func), *node.args, *(item.value for item in node.keywords)]
    values = (value for part in parts for value in flow.module.values(part))
    return [value.node for value in values if (value.name or "").endswith(".Graph()")]


def _has_session(flow: Flow, block: ast.With) -> bool:
    return any(is_session_block(flow.module, node) for node in (block, *flow.module.ancestors(block)))


def _is_entered_once(flow: Flow, graph: ast.AST, block: ast.With) -> bool:
    module = flow.module
    if graph not in module.index.parents or module.function(graph) is not module.function(block):
        return False
    return outermost_loop(module, block) is outermost_loop(module, graph)
