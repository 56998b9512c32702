"""Where a script's Keras session goes: after its set-up, and before anything that could set a weight."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.imports import npu_imports
from npumigrate.frameworks.keras.calls import mentions_keras, session_setters
from npumigrate.frameworks.keras.context import is_graph_block, is_session_block, outermost_loop
from npumigrate.frameworks.keras.events import events_inside, uses_by_function
from npumigrate.frameworks.keras.flow import Flow
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Module
from npumigrate.semantics.call_graph import calls_in
from npumigrate.semantics.entry import is_main_guard
from npumigrate.semantics.program import Answer
from npumigrate.semantics.scopes import FUNCTIONS, start_of

# These call a function without naming it in the code.
_DISPATCHERS = ("getattr", "globals", "locals", "eval", "Fire")


def start_of_script(flow: Flow) -> ast.stmt | None:
    """Returns the statement that the session goes before, if the file needs one when it is run."""
    module = flow.module
    if not calls_in(module, module.tree):
        return None
    if module.calls_to({"tensorflow.test.main"}):
        return None  # each test gets a new graph, and so a new session
    use = flow.when_run
    if not use.trains and _is_a_migrated_estimator(module):
        return None
    guard = next((item for item in module.tree.body if isinstance(item, ast.If) and is_main_guard(item)), None)
    if use.needs:
        is_script = guard or use.trains or module.program.is_imported is not Answer.YES
        return _first_work(flow) if is_script else None
    if guard and _may_reach_keras_unseen(flow, guard):
        above = (item for item in module.tree.body if start_of(item) < start_of(guard))
        return next((item for item in above if flow.of_statement(item).touches), guard.body[0])
    return None


def _is_a_migrated_estimator(module: Module) -> bool:
    """Its Keras layers run in the Estimator's sessions. An earlier one would start the NPU without their options."""
    if not npu_imports(module.original) or mentions_keras(module):
        return False
    names = [*module.identifiers, *(node.attr for node in module.nodes(ast.Attribute))]
    names += [module.import_target(alias) for alias in module.nodes(ast.alias)]
    return any("estimator" in name.lower() for name in names)


def _may_reach_keras_unseen(flow: Flow, guard: ast.If) -> bool:
    """Returns whether a decorator or `getattr` may call a function that uses Keras, with no session set."""
    module = flow.module
    if not any(isinstance(node, ast.Call) for node in ast.walk(guard)):
        return False
    if flow.when_run.sets or session_setters(module) or session_sites(module):
        return False
    dispatches = any(map(module.calls_named, _DISPATCHERS))
    return any(
        function not in uses_by_function(module) and flow.of_scope(module, function).needs
        for function in module.nodes(ast.FunctionDef)
        if dispatches or function.decorator_list
    )


def _first_work(flow: Flow) -> ast.stmt:
    """Returns the first statement that touches Keras after the set-up, in the innermost block that runs once."""
    block = flow.module.tree.body
    while True:
        statement, inner = _first_work_in(flow, block)
        if inner is None:
            return statement
        block = inner


def _first_work_in(flow: Flow, block: list[ast.stmt]) -> tuple[ast.stmt, list[ast.stmt] | None]:
    """Returns that statement for one block, and a block inside it if the session can go there instead."""
    first = None
    for statement in block:
        use = flow.of_statement(statement)
        if use.needs:
            if first and not use.prepares:
                return first, None
            return first or statement, _inner_block(flow, statement, use.prepares)
        if use.prepares:
            first = None
        elif use.touches and first is None and not isinstance(statement, FUNCTIONS):
            first = statement
    return first or block[0], None


def _inner_block(flow: Flow, statement: ast.stmt, prepares: bool) -> list[ast.stmt] | None:
    """Returns the body that a statement is sure to run once, and before its other work."""
    if isinstance(statement, ast.If) and is_main_guard(statement):
        return statement.body
    if isinstance(statement, ast.With | ast.Try):
        is_needed_inside = any(flow.of_statement(item).needs for item in statement.body)
        return statement.body if prepares and is_needed_inside else None
    # Other files may call the functions of an imported file, with their own session set.
    if isinstance(statement, ast.Expr | ast.Assign) and (prepares or not flow.module.program.may_be_imported):
        return _body_of_only_call(flow, statement)
    return None


def _body_of_only_call(flow: Flow, statement: ast.stmt) -> list[ast.stmt] | None:
    """For `main()`, returns the body of `main`, if that is a top-level function and is used nowhere else."""
    module = flow.module
    working = [event for event in events_inside(module, statement) if flow.of_event(module, event).touches]
    if len(working) != 1 or len(working[0].targets) != 1:
        return None
    function = working[0].targets[0].node
    if not isinstance(function, FUNCTIONS) or module.index.parents.get(function) is not module.tree:
        return None
    is_called = isinstance(working[0].node, ast.Call) or function.name == "main"
    return function.body if is_called and len(uses_by_function(module)[function]) == 1 else None


def graph_blocks(flow: Flow) -> Iterator[tuple[ast.With, bool]]:
    """Yields each `with graph.as_default():` in which Keras would open a session, and whether it runs only once."""
    module = flow.module
    if not module.calls_named("as_default"):
        return
    with_session: set[ast.AST] = set()
    if session_setters(module):
        with_session = {graph for site in session_sites(module) for graph in _graphs(module, site.call)}
    for block in module.nodes(ast.With):
        if not is_graph_block(module, block):
            continue
        graphs = {graph for item in block.items for graph in _graphs(module, item.context_expr)}
        if graphs & with_session:
            continue
        use = flow.of_events(module, events_inside(module, block), block)
        if use.needs or use.sets:
            with_session |= graphs
        if use.needs and not any(is_session_block(module, node) for node in (block, *module.ancestors(block))):
            yield block, all(_is_entered_once(module, graph, block) for graph in graphs)


def _graphs(module: Module, node: ast.expr) -> list[ast.AST]:
    """Returns the `tf.Graph()` calls behind `graph.as_default()` or `tf.Session(graph=graph)`."""
    if not isinstance(node, ast.Call):
        return []
    parts = [*node.args, *(item.value for item in node.keywords)]
    if isinstance(node.func, ast.Attribute):
        parts.append(node.func.value)
    values = (value for part in parts for value in module.values(part))
    return [value.node for value in values if (value.name or "").endswith(".Graph()")]


def _is_entered_once(module: Module, graph: ast.AST, block: ast.With) -> bool:
    if graph not in module.index.parents or module.function(graph) is not module.function(block):
        return False
    return outermost_loop(module, block) is outermost_loop(module, graph)
