"""Keep one NpuOptimizer entry in a config that adds two.

The adapter reads every entry of that name, and a later one resets options of the first, such as its profiling and
dump settings. Where the first is sure to be there, the second is merged into it. Entries in different branches of an
`if` are not repeats.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/util/npu_attrs.cc

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.frameworks.configs.entries import OptimizerEntry, entry_names, npu_entries, optimizer_list
from npumigrate.frameworks.configs.origins import ConfigId, is_made_by
from npumigrate.frameworks.configs.usage import all_arguments, assigned_variable
from npumigrate.frameworks.npu_names import CONFIG_HELPER
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.bindings import always_precedes
from npumigrate.semantics.scopes import end_of, start_of
from npumigrate.semantics.signatures import argument, last_name, may_hide

PHASE = Phase.REPAIR
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

config = tf.ConfigProto()
custom_op = config.graph_options.rewrite_options.custom_optimizers.add()
custom_op.name = "NpuOptimizer"
custom_op = config.graph_options.rewrite_options.custom_optimizers.add()
custom_op.name = "NpuOptimizer"
custom_op.parameter_map["mix_compile_mode"].b = True
sess = tf.Session(config=npu_config_proto(config))
"""

_WHY = "This config has an NpuOptimizer entry already, and a second one resets its options."


class _Target(NamedTuple):
    """Entries with equal targets go into the same config object."""

    configs: frozenset[ConfigId]
    function: ast.AST | None
    spelling: str | None  # only where there are several possible configs


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    # The first entry of each target, and those that repeat it. An entry that does not repeat it takes its place.
    first_adds: dict[_Target, ast.Call] = {}
    same_entry: dict[ast.Call, set[ast.AST]] = {}
    for entry in npu_entries(module):
        target = _target_of(module, entry)
        first = first_adds.get(target)
        if first and end_of(first) <= start_of(entry.add) and always_precedes(module, first, entry.add):
            yield _merged(module, first, entry.add, same_entry[first])
            same_entry[first].add(entry.add)
            continue
        first_adds[target] = entry.add
        same_entry[entry.add] = {entry.add}
        if all(is_made_by(config, CONFIG_HELPER) for config in entry.configs):
            yield _after_helper(module, entry)


def _target_of(module: Module, entry: OptimizerEntry) -> _Target:
    spelling = ast.dump(entry.add.func) if len(entry.configs) > 1 else None
    return _Target(entry.config_ids, module.function(entry.add), spelling)


def _after_helper(module: Module, entry: OptimizerEntry) -> Finding:
    """Handles an entry that is added to the result of `npu_config_proto()`, which has one already."""
    add = entry.add
    is_plain = assigned_variable(module, add) is not None and not all_arguments(add)
    if is_plain and all(_starts_empty(config.node) for config in entry.configs):
        fix = Fix(module).replace(add, optimizer_list(add), "[0]")
        return Finding(add, f"{_WHY} This line now takes the one that npu_config_proto() made.", fix)
    remedy = "Call npu_config_proto() after this entry is complete: it adds none to a config that has one."
    return Finding(add, f"{_WHY} {remedy}", advice=True)


def _starts_empty(helper: ast.AST) -> bool:
    """Returns whether npu_config_proto is seen to get a config with no entries, so that its own comes first."""
    given = argument(helper, "config_proto", 0) if isinstance(helper, ast.Call) else None
    if isinstance(given, ast.Call) and last_name(given.func) == "ConfigProto":
        return not (argument(given, "graph_options") or may_hide(given))
    return given is None


def _merged(module: Module, first: ast.Call, second: ast.Call, same_entry: set[ast.AST]) -> Finding:
    merged = f"{_WHY} The two are now one."
    by_hand = f"{_WHY} Set these options on the first entry."
    if second.args or any(item.arg != "name" for item in second.keywords):
        return Finding(second, by_hand)
    statement, fix = module.statement(second), Fix(module)
    if isinstance(statement, ast.Expr) and statement.value is second:
        return Finding(second, merged, fix.remove(statement))
    kept, repeated = assigned_variable(module, first), assigned_variable(module, second)
    if kept is None or not all(value.node in same_entry for value in module.meaning(kept.id, second)):
        return Finding(second, by_hand)
    if repeated and repeated.id == kept.id:
        fix.remove(statement)
    else:
        fix.replace(second, kept.id)
    for name in entry_names(module, second):
        naming = module.statement(name)
        if naming is not statement and _only_names_entry(module, naming, second):
            fix.remove(naming)
    return Finding(second, merged, fix)


def _only_names_entry(module: Module, statement: ast.stmt, add: ast.Call) -> bool:
    """Returns True for `entry.name = ...`, where `entry` is always the result of `add`."""
    if not isinstance(statement, ast.Assign) or len(statement.targets) != 1:
        return False
    target = statement.targets[0]
    return isinstance(target, ast.Attribute) and [value.node for value in module.values(target.value)] == [add]
