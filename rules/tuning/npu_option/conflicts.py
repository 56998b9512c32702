"""Refuses to write options that the adapter would reject together with those that a config has.

The functions raise `NpumigrateError`, which leaves the whole file as it is.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable

from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.configs.options import OptionStore, constant
from npumigrate.frameworks.configs.origins import config_origins
from npumigrate.frameworks.npu_options import check_combination
from npumigrate.rule_api import Module

from .entries import stores_by_owner
from .flags import OptionChanges


def refuse_conflicts(
    module: Module,
    stores: Iterable[OptionStore],
    changes: OptionChanges,
    config_name: str = "this file's NPU config",
) -> None:
    """`stores` are the options of one config. A problem that they have already is left to the rule bad-option."""
    before = {}
    for store in stores:
        is_none = isinstance(store.value, ast.Constant) and store.value.value is None
        if not is_none:
            before[store.key] = constant(module, store.value)
    after = {key: value for key, value in before.items() if key not in changes.options}
    after.update((key, setting.value) for key, setting in changes.added.items())
    old_problems = [problem.message for problem in check_combination(before)]
    for problem in (problem.message for problem in check_combination(after)):
        if problem not in old_problems:
            raise NpumigrateError(
                f"the flags conflict with the options of {config_name}: {problem}. --npu-option KEY= removes an option."
            )


def refuse_imported_conflicts(module: Module, configs: Iterable[ast.expr], changes: OptionChanges) -> None:
    """A config from another file comes with the options that are set there."""
    parts = [node for config in configs for node in ast.walk(config) if isinstance(node, ast.Name | ast.Call)]
    for file in dict.fromkeys(origin.module for part in parts for origin in config_origins(module, part)):
        if file.path and file.path != module.path:
            for stores in stores_by_owner(file).values():
                refuse_conflicts(file, stores, changes, f"the config from {file.path.name}")
