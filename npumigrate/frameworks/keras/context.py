"""What surrounds an event: the conditions, loops, sessions, graphs and workers that it runs in."""

from __future__ import annotations

import ast
from bisect import bisect_right

from npumigrate.frameworks.keras.calls import NPU_SETTERS, Effect
from npumigrate.frameworks.keras.events import Event, is_graph_block, is_session_block
from npumigrate.semantics.entry import is_main_guard
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import FUNCTIONS, end_of

_PROCESSES = ("multiprocessing.", "joblib.", "concurrent.futures.ProcessPoolExecutor")
_THREADS = ("threading.", "multiprocessing.dummy.", "multiprocessing.pool.ThreadPool", "concurrent.futures.Thread")


def is_under_main_guard(module: Module, node: ast.AST) -> bool:
    return any(side and is_main_guard(branch) for branch, side in module.branches(node))


def worker_kind(module: Module, event: Event) -> str | None:
    """Whether an event hands a function to a "process" or a "thread"."""
    if isinstance(event.node, ast.Call | ast.alias):
        return None
    call = module.parent(event.node)
    call = module.parent(call) if isinstance(call, ast.keyword) else call
    return kind_of_worker(module.names(call.func)) if isinstance(call, ast.Call) else None


def kind_of_worker(names: set[str]) -> str | None:
    if any(name.startswith(_THREADS) for name in names):
        return "thread"
    return "process" if any(name.startswith(_PROCESSES) for name in names) else None


def is_apart(module: Module, event: Event, within: ast.AST) -> bool:
    """Whether an event runs in a session, graph or process of its own."""
    inner = event.node
    for outer in module.ancestors(event.node):
        if outer is within or isinstance(outer, FUNCTIONS):
            break
        if isinstance(inner, ast.stmt) and (is_session_block(module, outer) or is_graph_block(module, outer)):
            return True
        inner = outer
    return worker_kind(module, event) == "process"


def widened(module: Module, event: Event, earlier: list[ast.AST]) -> ast.AST:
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


def is_conditional(module: Module, node: ast.AST, within: ast.AST) -> bool:
    for outer in module.ancestors(node):
        if outer is within:
            break
        if isinstance(outer, ast.If | ast.IfExp | ast.ExceptHandler | ast.Lambda) and not is_main_guard(outer):
            return True
    return False


def index_after(events: list[Event], position: tuple[int, int]) -> int:
    return bisect_right(events, position, key=lambda event: end_of(event.node))


def outermost_loop(module: Module, node: ast.AST) -> ast.AST | None:
    """Within the node's own function."""
    loop = None
    for outer in module.ancestors(node):
        if isinstance(outer, FUNCTIONS):
            break
        loop = outer if isinstance(outer, ast.For | ast.While) else loop
    return loop
