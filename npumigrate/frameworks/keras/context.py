"""What surrounds an event: the conditions, loops, sessions, graphs and workers that it runs in."""

from __future__ import annotations

import ast
from collections.abc import Collection

from npumigrate.frameworks.devices import condition_words
from npumigrate.frameworks.keras.calls import NPU_SETTERS, Effect
from npumigrate.frameworks.keras.events import Event, receiving_call
from npumigrate.semantics import call_graph
from npumigrate.semantics.entry import is_main_guard
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import FUNCTIONS

WORKER_PACKAGES = frozenset(("concurrent", "joblib", "multiprocessing", "threading"))
_PROCESSES = ("multiprocessing.", "joblib.", "concurrent.futures.ProcessPoolExecutor")
_THREADS = ("threading.", "multiprocessing.dummy.", "multiprocessing.pool.ThreadPool", "concurrent.futures.Thread")

# An `if`, and whether the true side of it is meant.
Side = tuple[ast.AST, bool]


def is_under_main_guard(module: Module, node: ast.AST) -> bool:
    return any(side and is_main_guard(branch) for branch, side in module.branches(node))


def is_conditional_within(module: Module, node: ast.AST, within: ast.AST) -> bool:
    """Returns whether a node may be skipped when `within`, a statement or scope around it, runs."""
    innermost = next(call_graph.conditions_around(module, node), None)
    return innermost is not None and within in module.ancestors(innermost)


def outermost_loop(module: Module, node: ast.AST) -> ast.AST | None:
    """Returns the outermost loop around a node in its own function."""
    loop = None
    for outer in module.ancestors(node):
        if isinstance(outer, FUNCTIONS):
            break
        if isinstance(outer, ast.For | ast.While):
            loop = outer
    return loop


def worker_kind(module: Module, event: Event) -> str | None:
    """Returns "thread" for `work` in `Thread(target=work)`, "process" for it in `pool.map(work, x)`, else None."""
    if isinstance(event.node, ast.Call | ast.alias):
        return None
    call = receiving_call(module, event.node)
    return worker_kind_of_names(module.names(call.func)) if call else None


def worker_kind_of_names(names: set[str]) -> str | None:
    if any(name.startswith(_THREADS) for name in names):
        return "thread"
    return "process" if any(name.startswith(_PROCESSES) for name in names) else None


def is_isolated(module: Module, event: Event, within: ast.AST) -> bool:
    """Returns whether an event runs in another process, or in a session or graph that is entered inside `within`."""
    inner = event.node
    for outer in module.ancestors(event.node):
        if outer is within or isinstance(outer, FUNCTIONS):
            break
        if isinstance(inner, ast.stmt) and (is_session_block(module, outer) or is_graph_block(module, outer)):
            return True
        inner = outer
    return worker_kind(module, event) == "process"


def is_session_block(module: Module, node: ast.AST) -> bool:
    """Returns whether a `with` makes a session the default one, which Keras then prefers to its own."""
    return any(
        name.removesuffix(".as_default()").endswith(("Session()", ".managed_session()"))
        and "Monitored" not in name
        and "get_session" not in name
        for name in _entered_names(module, node)
    )


def is_graph_block(module: Module, node: ast.AST) -> bool:
    """Returns True for `with tf.Graph().as_default():`, in which Keras needs a session for that graph."""
    return any(name.endswith(".Graph().as_default()") for name in _entered_names(module, node))


def _entered_names(module: Module, node: ast.AST) -> list[str]:
    if not isinstance(node, ast.With):
        return []
    return [name for item in node.items for name in module.names(item.context_expr) if name.startswith("tensorflow.")]


def setting_node(module: Module, event: Event, sides_that_set: Collection[Side] = ()) -> ast.AST:
    """For an event that sets a session, returns the outermost `if` that counts as always setting one, else its node.

    An `if` counts when its other side sets a session too, or when it asks for the backend or the NPU:

        if keras.backend.backend() == "tensorflow":
            keras.backend.set_session(session)
    """
    node = event.node
    for branch, side in module.branches(event.node):
        words = condition_words(branch.test)
        if not ((branch, not side) in sides_that_set or "backend" in words or _is_npu_choice(module, event, words)):
            break
        node = branch
    return node


def _is_npu_choice(module: Module, event: Event, test_words: set[str]) -> bool:
    if event.effect is not Effect.SET or not isinstance(event.node, ast.Call):
        return False
    if test_words & {"npu", "ascend"}:
        return True
    return "chip" in test_words and bool(module.names(event.node.func) & NPU_SETTERS)
