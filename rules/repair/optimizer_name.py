"""Correct a misspelt or missing name on the NpuOptimizer entry.

The adapter looks for exactly "NpuOptimizer". Under any other name the graph stays on the CPU, the entry's options go
unread, and there is no error. An entry with no name gets one if it sets NPU options and its config has no other.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.entries import (
    OPTIMIZER_NAME,
    entry_names,
    npu_entries,
    optimizer_adds,
    optimizer_list,
)
from npumigrate.frameworks.configs.options import constant
from npumigrate.frameworks.configs.origins import ConfigId, config_ids
from npumigrate.frameworks.configs.usage import assigned_variable
from npumigrate.frameworks.npu_options import known_options
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, Value, per_module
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

# How similar the letters after "npu" must be to "optimizer".
_LEAST_SIMILARITY = 0.75


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    reported = set()
    for add in optimizer_adds(module):
        names = entry_names(module, add)
        values = [value for name in names for value in module.values(name)]
        for value in values:
            text = constant(value.module, value.node) if isinstance(value.node, ast.Constant) else None
            if isinstance(text, str) and _is_misspelt(text) and value.node not in reported:
                reported.add(value.node)
                yield _corrected_name(module, add, value, text)
        if not names and not add.keywords:
            yield from _missing_name(module, add)


def _is_misspelt(text: str) -> bool:
    """Returns True for "NPUOptimizer", "npu_optimiser" and "NupOptimizer"."""
    if text == OPTIMIZER_NAME:
        return False
    from difflib import SequenceMatcher  # most runs do not need it

    letters = "".join(filter(str.isalpha, text.lower()))
    prefix, rest = letters[: len("npu")], letters[len("npu") :]
    return sorted(prefix) == sorted("npu") and SequenceMatcher(None, rest, "optimizer").ratio() >= _LEAST_SIMILARITY


def _corrected_name(module: Module, add: ast.Call, name: Value, text: str) -> Finding:
    message = f"The entry's name must be {OPTIMIZER_NAME}: as {text!r} it leaves the graph on the CPU."
    if name.module is not module or not isinstance(name.node, ast.Constant):
        return Finding(add, message)
    quote = "'" if module.source.code(name.node).endswith("'") else '"'
    return Finding(name.node, message, Fix(module).replace(name.node, quote + OPTIMIZER_NAME + quote))


def _missing_name(module: Module, add: ast.Call) -> Iterator[Finding]:
    variable = assigned_variable(module, add)
    if variable is None:
        return
    uses = [module.parent(read) for read in readers(module, variable.id, variable)]
    # Any other use may pass the entry to code that names it.
    if not all(isinstance(use, ast.Attribute) and use.attr == "parameter_map" for use in uses):
        return
    if not uses:
        yield Finding(add, "This optimizer entry has no name, so it does nothing. Remove it.", advice=True)
    elif config_ids(module, [optimizer_list(add)]) & _configs_with_entry(module):
        message = "This optimizer entry has no name, so its options go unread. Set them on the NpuOptimizer entry."
        yield Finding(add, message, advice=True)
    elif any(_is_npu_option(module, module.parent(use)) for use in uses):
        fix = Fix(module).insert_after(module.statement(add), [f'{variable.id}.name = "{OPTIMIZER_NAME}"'])
        yield Finding(add, f"This entry sets NPU options, which are read only under the name {OPTIMIZER_NAME}.", fix)


@per_module
def _configs_with_entry(module: Module) -> set[ConfigId]:
    return {config for entry in npu_entries(module) for config in entry.config_ids}


def _is_npu_option(module: Module, lookup: ast.AST) -> bool:
    return isinstance(lookup, ast.Subscript) and constant(module, lookup.slice) in known_options()
