"""Code that is written for a job of several NPUs."""

from __future__ import annotations

import ast
import re

from npumigrate.frameworks.npu_names import AVERAGING_OPTIMIZERS, CACHED_RANKS, COLLECTIVES, HCCL_RANKS
from npumigrate.frameworks.training import assignments_of
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.signatures import last_name

RANK_FUNCTIONS = ("rank", "local_rank", "get_rank_id", "get_local_rank_id", "get_npu_rank_id", "get_npu_local_rank_id")
_CONVERSIONS = ("bool", "int", "float", "round", "total_seconds", "get", "getenv")
_OPERATIONS = (ast.Compare, ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Attribute, ast.Subscript, ast.IfExp)


@per_module
def hccl_calls(module: Module) -> list[ast.Call]:
    """Returns the calls that ask for a rank, average gradients, or exchange tensors between ranks."""
    if module.imported_packages.isdisjoint(("npu_bridge", "hccl")):
        return []
    return module.calls_to(CACHED_RANKS | HCCL_RANKS | AVERAGING_OPTIMIZERS | COLLECTIVES)


def averaging_optimizers(module: Module) -> list[ast.Call]:
    return [call for call in hccl_calls(module) if module.is_surely(call.func, AVERAGING_OPTIMIZERS)]


def parts_of_condition(module: Module, test: ast.expr) -> list[ast.AST]:
    """Returns the nodes that a condition is computed from, such as `time.time()` for `elapsed > limit`."""
    parts: list[ast.AST] = [test]
    seen = set(parts)
    for node in parts:
        earlier: list[ast.AST | None] = []
        if isinstance(node, ast.Name | ast.Attribute):
            earlier += [module.assigned_value(target) for target in assignments_of(module, node)]
        if isinstance(node, _OPERATIONS):
            earlier += ast.iter_child_nodes(node)
        elif isinstance(node, ast.Call) and last_name(node.func) in _CONVERSIONS:
            earlier += [node.func, *node.args]
        for item in earlier:
            if item is not None and item not in seen:
                seen.add(item)
                parts.append(item)
    return parts


def depends_on_the_rank(module: Module, test: ast.expr) -> bool:
    """Recognises `hvd.rank() == 0`, `os.environ["RANK_ID"] == "0"`, and a variable such as `is_chief` set from one."""
    for node in parts_of_condition(module, test):
        if isinstance(node, ast.Call) and last_name(node.func) in RANK_FUNCTIONS and not node.args:
            return True
        if isinstance(node, ast.Constant) and node.value == "RANK_ID":
            return True
    return False


@per_module
def runs_on_several_devices(module: Module) -> bool:
    return any("horovod" in file.imported_packages or hccl_calls(file) for file in module.program.related)


def calls_init_ranks(module: Module) -> bool:
    """Recognises the `init_ranks()` that --distribute writes. It is `init_ranks_2()` if the user has that name too."""
    calls = (item.value for item in module.tree.body if isinstance(item, ast.Expr))
    names = (call.func.id for call in calls if isinstance(call, ast.Call) and isinstance(call.func, ast.Name))
    return any(re.fullmatch(r"init_ranks(_\d+)?", name) for name in names)
