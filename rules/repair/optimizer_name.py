"""Correct a misspelt or missing name on the NpuOptimizer entry.

The adapter looks for exactly "NpuOptimizer". Under any other name the graph stays on the CPU, the entry's options go
unread, and there is no error. An entry with no name gets one if it sets NPU options and its config has no other.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs import (
    OPTIMIZER_NAME,
    config_origins,
    entry_names,
    identity,
    npu_entries,
    optimizer_adds,
)
from npumigrate.frameworks.npu_settings import constant
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, per_module
from npumigrate.semantics.mentions import readers

# Before the rules that look for the entry by its name.
PHASE = Phase.NORMALISE
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

config = tf.ConfigProto()
custom_op = config.graph_options.rewrite_options.custom_optimizers.add()
custom_op.name = "NPUOptimizer"
sess = tf.Session(config=npu_config_proto(config))
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    seen = set()
    for add in optimizer_adds(module):
        names = entry_names(module, add)
        for value in (value for name in names for value in module.values(name)):
            text = constant(value.module, value.node) if isinstance(value.node, ast.Constant) else None
            if isinstance(text, str) and _is_misspelt(text) and value.node not in seen:
                seen.add(value.node)
                yield _renamed(module, add, value.node if value.module is module else None, text)
        if not names and not add.keywords:
            yield from _nameless(module, add)


def _is_misspelt(text: str) -> bool:
    if text == OPTIMIZER_NAME:
        return False
    from difflib import SequenceMatcher

    letters = "".join(filter(str.isalpha, text.lower()))
    is_near = SequenceMatcher(None, letters[3:], "optimizer").ratio() >= 0.75
    return is_near and sorted(letters[:3]) == sorted("npu")


def _renamed(module: Module, add: ast.Call, literal: ast.AST | None, text: str) -> Finding:
    message = f"The entry's name must be {OPTIMIZER_NAME}: as {text!r} it leaves the graph on the CPU."
    if literal is None:
        return Finding(add, message)
    quote = "'" if module.source.code(literal).endswith("'") else '"'
    return Finding(literal, message, Fix(module).replace(literal, quote + OPTIMIZER_NAME + quote))


def _nameless(module: Module, add: ast.Call) -> Iterator[Finding]:
    statement = module.parent(add)
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    if not (isinstance(statement, ast.Assign) and isinstance(target, ast.Name) and isinstance(add.func, ast.Attribute)):
        return
    uses = [module.parent(read) for read in readers(module, target.id, target)]
    # Code that is handed the entry may name it.
    if not all(isinstance(use, ast.Attribute) and use.attr == "parameter_map" for use in uses):
        return
    configs = set(map(identity, config_origins(module, add.func.value)))
    has_another = not configs.isdisjoint(_npu_configs(module))
    if has_another or not _sets_npu_option(module, uses):
        lost = "its options go unread. Set them on the NpuOptimizer entry" if uses else "it does nothing. Remove it"
        if has_another or not uses:
            yield Finding(add, f"This optimizer entry has no name, so {lost}.", advice=True)
    else:
        fix = Fix(module).insert_after(statement, [f'{target.id}.name = "{OPTIMIZER_NAME}"'])
        yield Finding(add, f"This entry sets NPU options, which are read only under the name {OPTIMIZER_NAME}.", fix)


@per_module
def _npu_configs(module: Module) -> set[tuple[object, ...]]:
    return {identity(config) for entry in npu_entries(module) for config in entry.configs}


def _sets_npu_option(module: Module, maps: list[ast.AST]) -> bool:
    from npumigrate.frameworks.npu_options import known_options

    items = (module.parent(node) for node in maps)
    return any(isinstance(item, ast.Subscript) and constant(module, item.slice) in known_options() for item in items)
