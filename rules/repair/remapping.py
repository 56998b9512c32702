"""Turn remapping off in an NPU config that was built by hand.

Remapping lets TensorFlow fuse ops into ones such as _FusedMatMul, and Huawei's guide requires it to be off. Nothing
checks that when the script runs. A config that also goes through `npu_config_proto`, another of npu_bridge's helpers
or NPURunConfig needs no such line, and is left alone.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.entries import OptimizerEntry, optimizer_list
from npumigrate.frameworks.configs.fields import REMAPPING, GrapplerStore, grappler_stores, helper_turns_remapping_off
from npumigrate.frameworks.configs.options import is_kept_on_host
from npumigrate.frameworks.configs.origins import ConfigId
from npumigrate.frameworks.configs.usage import is_passed_as_config, used_entries
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.scopes import index_in
from npumigrate.semantics.signatures import dotted, last_name

# After the session rules, which may pass the config through a helper.
PHASE = Phase.FOLLOW_UP
SKIPS_OTHER_DEVICES = True
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

config = tf.ConfigProto()
custom_op = config.graph_options.rewrite_options.custom_optimizers.add()
custom_op.name = "NpuOptimizer"
sess = tf.Session(config=config)
"""

_WHY = "Remapping fuses ops into ones that the NPU lacks"
# The values of RewriterConfig that leave a pass on. False is 0, which is DEFAULT.
_ON = {"DEFAULT": 0, "ON": 1, "AGGRESSIVE": 3}


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    done: set[ConfigId] = set()
    for entry in used_entries(module):
        if entry.config_ids <= done:
            continue
        stores = grappler_stores(module, entry, REMAPPING)
        if not all(map(_surely_leaves_it_on, stores)) or not _needs_remapping_off(module, entry):
            continue
        if not any(module.branches(entry.add)):
            done |= entry.config_ids
        if not stores:
            yield _added_line(module, entry)
        for store in stores:
            if store.module is module:
                fix = Fix(module)
                fix.replace(store.value, f"{fix.npu('RewriterConfig', store.value)}.OFF")
                yield Finding(store.value, f"{_WHY}, and this value leaves it on. It is now off.", fix)


def _surely_leaves_it_on(store: GrapplerStore) -> bool:
    return store.is_traced and all(_means_on(value.node) for value in store.module.values(store.value))


def _means_on(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return node.value in _ON.values()
    return last_name(node) in _ON


def _needs_remapping_off(module: Module, entry: OptimizerEntry) -> bool:
    if is_kept_on_host(module, entry) or helper_turns_remapping_off(module, entry):
        return False
    # A config that cannot be traced may end in an NPUEstimator, which turns remapping off by itself.
    return is_passed_as_config(module, entry)


def _added_line(module: Module, entry: OptimizerEntry) -> Finding:
    optimizers = optimizer_list(entry.add)
    rewrite_options = dotted(optimizers.value) if isinstance(optimizers, ast.Attribute) else None
    if rewrite_options is None:
        return Finding(entry.add, f"{_WHY}. Set this config's rewrite_options.remapping to RewriterConfig.OFF.")
    fix = Fix(module)
    line = f"{rewrite_options}.remapping = {fix.npu('RewriterConfig', entry.add)}.OFF"
    return Finding(entry.add, f"{_WHY}, so it is now off.", fix.insert_after(_last_statement(module, entry), [line]))


def _last_statement(module: Module, entry: OptimizerEntry) -> ast.stmt:
    """Returns the last of the consecutive statements that add an entry and set its fields."""
    last = module.statement(entry.add)
    variable = dotted(last.targets[0]) if isinstance(last, ast.Assign) else None
    if variable is None:
        return last
    block = module.block_of(last)
    for position in range(index_in(block, last) + 1, len(block)):
        if not _sets_field_of(block[position], variable):
            break
        last = block[position]
    return last


def _sets_field_of(statement: ast.stmt, variable: str) -> bool:
    if not isinstance(statement, ast.Assign):
        return False
    part = statement.targets[0]
    while isinstance(part, ast.Attribute | ast.Subscript):
        part = part.value
        if dotted(part) == variable:
            return True
    return False
