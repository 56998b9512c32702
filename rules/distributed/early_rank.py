"""Report a rank that is asked for before HCCL is started.

`get_npu_rank_id()` and its kin raise NameError until `init_resource()` has run. HCCL's own `get_rank_id()` and its
kin fail until either that or `npu_ops.initialize_system()` has.

Only calls that are sure to come too early are reported: those on a script's straight path.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.ranks import CACHED_RANKS, HCCL_RANKS, hccl_calls
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.entry import is_entry_script, is_imported, is_main_guard
from npumigrate.semantics.scopes import FUNCTIONS, end_of
from npumigrate.semantics.signatures import last_name

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

batch_size = 1024 // get_npu_rank_size()
npu_sess, npu_shutdown = init_resource()
"""

_STARTERS = ("init_resource", "initialize_system", "NPUInit")
_RUNNERS = {"tensorflow.app.run", "absl.app.run"}
_MOST_FUNCTIONS = 64


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if not hccl_calls(module) or not is_entry_script(module):
        return
    others = [other for _, other in module.project.reachable(module)]
    if is_imported(module) or any(other.calls_named(name) for other in others for name in _STARTERS):
        return
    for call, is_sure in _in_order(module, module.tree, True, {module.tree}):
        if last_name(call.func) in _STARTERS:
            return
        if is_sure and module.is_surely(call.func, CACHED_RANKS | HCCL_RANKS):
            message = f"{last_name(call.func)}() fails until HCCL is started. Call init_resource() before it."
            yield Finding(call, message)
            return
        # It may be one of the file's own functions, reached in a way that is not traced.
        if not module.names(call.func) and not _own_functions(module, call) and _is_started_in_a_function(module):
            return


def _is_started_in_a_function(module: Module) -> bool:
    return any(module.function(call) for name in _STARTERS for call in module.calls_named(name))


def _in_order(module: Module, scope: ast.AST, is_sure: bool, seen: set[ast.AST]) -> Iterator[tuple[ast.Call, bool]]:
    """The calls that a body makes, and those of the file's functions that it calls, each with whether it must run."""
    for call in sorted(_own_calls(scope), key=end_of):
        runs = is_sure and not any(_is_choice(outer) for outer in module.ancestors(call))
        yield call, runs
        for function in _own_functions(module, call):
            if function not in seen and len(seen) < _MOST_FUNCTIONS:
                seen.add(function)
                yield from _in_order(module, function, runs, seen)


def _own_calls(scope: ast.AST) -> Iterator[ast.Call]:
    pending = list(ast.iter_child_nodes(scope))
    for node in pending:
        if not isinstance(node, (*FUNCTIONS, ast.Lambda)):
            pending += ast.iter_child_nodes(node)
        if isinstance(node, ast.Call):
            yield node


def _is_choice(node: ast.AST) -> bool:
    return isinstance(node, ast.If | ast.IfExp | ast.BoolOp | ast.Try) and not is_main_guard(node)


def _own_functions(module: Module, call: ast.Call) -> list[ast.AST]:
    if module.is_surely(call.func, _RUNNERS):
        callees = list(module.values(call.args[0])) if call.args else module.meaning("main", call)
    else:
        callees = list(module.values(call.func))
    return [value.node for value in callees if value.module is module and isinstance(value.node, FUNCTIONS)]
