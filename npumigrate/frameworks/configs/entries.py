"""The optimizer entries that a file adds to a config by hand.

In user code, an entry looks like this:

    custom_op = config.graph_options.rewrite_options.custom_optimizers.add()
    custom_op.name = "NpuOptimizer"
"""

from __future__ import annotations

import ast
from typing import NamedTuple

from npumigrate.frameworks.configs.origins import ConfigId, config_id, config_origins
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.module import Module
from npumigrate.semantics.signatures import argument, last_name
from npumigrate.semantics.values import Value

OPTIMIZER_NAME = "NpuOptimizer"


class OptimizerEntry(NamedTuple):
    """A `custom_optimizers.add()` whose result is named NpuOptimizer."""

    add: ast.Call
    configs: tuple[Value, ...]  # each place where its config may be made

    @property
    def config_ids(self) -> frozenset[ConfigId]:
        return frozenset(map(config_id, self.configs))


@per_module
def npu_entries(module: Module) -> list[OptimizerEntry]:
    """Returns the NpuOptimizer entries that a file adds, in the order of the file."""
    return [
        OptimizerEntry(add, tuple(config_origins(module, optimizer_list(add))))
        for add in optimizer_adds(module)
        if _is_named_npu_optimizer(module, add)
    ]


@per_module
def optimizer_adds(module: Module) -> list[ast.Call]:
    """Returns every `custom_optimizers.add()`, whatever name the entry gets."""
    calls = module.calls_named("add")
    if not calls or not reads_of(module, "custom_optimizers"):
        return []
    return [
        call
        for call in calls
        if isinstance(call.func, ast.Attribute)
        and any(last_name(value.node) == "custom_optimizers" for value in module.values(call.func.value))
    ]


def optimizer_list(add: ast.Call) -> ast.expr:
    """Returns the expression before `.add()`, for one of `optimizer_adds`."""
    assert isinstance(add.func, ast.Attribute)
    return add.func.value


def entry_names(module: Module, add: ast.Call) -> list[ast.expr]:
    """Returns the expressions that an entry's name is set to, by `add(name=...)` or by `entry.name = ...`."""
    assigned = _assigned_names(module).get(add, [])
    given = argument(add, "name")
    return [given, *assigned] if given else assigned


@per_module
def _assigned_names(module: Module) -> dict[ast.AST, list[ast.expr]]:
    """Returns the values of all `x.name = value`, by the place where `x` is made."""
    names: dict[ast.AST, list[ast.expr]] = {}
    for node in module.nodes(ast.Attribute):
        if node.attr == "name" and isinstance(node.ctx, ast.Store) and (assigned := module.assigned_value(node)):
            for owner in module.values(node.value):
                names.setdefault(owner.node, []).append(assigned)
    return names


def _is_named_npu_optimizer(module: Module, add: ast.Call) -> bool:
    literals = [value.node for name in entry_names(module, add) for value in module.values(name)]
    spellings = (OPTIMIZER_NAME, OPTIMIZER_NAME.encode())
    return any(isinstance(node, ast.Constant) and node.value in spellings for node in literals)
