"""Writes option changes into every place in a file that holds NPU options."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.options import entry_stores, run_config_stores, run_configs
from npumigrate.rule_api import Finding, Module, is_suppressed
from npumigrate.semantics.scopes import start_of

from . import entries
from .conflicts import refuse_conflicts, refuse_imported_conflicts
from .entries import NamedEntry, stores_by_owner, stores_of
from .flags import OptionChanges
from .helpers import FOR_ESTIMATORS, FOR_SESSIONS, Helper, entry_in
from .run_configs import has_parameter, write_run_config
from .wrapping import ConfigToWrap, configs_to_wrap
from .writer import OptionWriter

_RULE = "npu-option"


def write_options(module: Module, changes: OptionChanges) -> Iterator[Finding]:
    """Yields a fix for each place that needs one, and a finding for each that needs a person.

    Raises `NpumigrateError` if the changes conflict with options that the file has.
    """
    return _FileWriter(module, changes).findings()


class _FileWriter:
    def __init__(self, module: Module, changes: OptionChanges) -> None:
        self._module = module
        self._changes = changes
        # Assignments and calls that are edited already. Several configs can share one.
        self._done: set[ast.AST] = set()

    def findings(self) -> Iterator[Finding]:
        module = self._module
        for entry in entries.named_entries(module):
            if self._is_wanted(entry.start):
                writer = self._new_writer()
                self._write_entry(writer, entry)
                yield from writer.findings(entry.start, "The NpuOptimizer")
        # Options that are only removed need no helper.
        found = configs_to_wrap(module) if self._changes.added else []
        configs = [item for item in found if isinstance(item, ConfigToWrap) and self._is_wanted(item.node)]
        configs.sort(key=lambda config: start_of(config.node))
        for helper in (FOR_SESSIONS, FOR_ESTIMATORS):
            yield from self._helper_findings(helper, [config for config in configs if config.helper is helper])
        yield from self._other_store_findings()
        for call in run_configs(module):
            yield from self._run_config_findings(call)
        yield from (item for item in found if isinstance(item, Finding))

    def _new_writer(self) -> OptionWriter:
        return OptionWriter(self._module, self._changes)

    def _is_wanted(self, node: ast.AST) -> bool:
        return not is_suppressed(self._module, _RULE, node)

    def _write_entry(self, writer: OptionWriter, entry: NamedEntry) -> None:
        module = self._module
        stores = stores_of(module, entry)
        refuse_conflicts(module, stores, self._changes)
        missing = entries.missing_keys(writer, entry)
        for store in stores:
            if store.key in self._changes.options and store.target not in self._done and self._is_wanted(store.target):
                self._done.add(store.target)
                # One call that makes the folder is enough: it stands with the line that runs on every path.
                updates_folder = store.key not in missing and entries.is_main_store(module, entry, store)
                entries.update_store(writer, store, updates_folder)
        entries.add_options(writer, entry, missing)

    def _helper_findings(self, helper: Helper, configs: list[ConfigToWrap]) -> list[Finding]:
        module = self._module
        if function := helper.definition(module):
            return self._existing_helper_findings(helper, function, configs)
        if not configs:
            return []
        refuse_imported_conflicts(module, [config.node for config in configs], self._changes)
        writer = self._new_writer()
        name = helper.define(writer, configs[0].node)
        for config in configs:
            config.wrap(writer.edit(), name)
        return writer.findings(configs[0].node, f"Each config that passes through {name}()")

    def _existing_helper_findings(
        self, helper: Helper, function: ast.FunctionDef, configs: list[ConfigToWrap]
    ) -> list[Finding]:
        module, name = self._module, function.name
        entry = entry_in(function)
        if entry is None:
            return [Finding(function, f"{name}() has been changed by hand. Set the options in it yourself.")]
        at = configs[0].node if configs else function
        if at.lineno < function.lineno and not module.function(at):
            return [Finding(at, f"Move {name}() above this line, and give the flags again.")]
        if not self._is_wanted(at):
            return []
        wrapped_already = [given for call in module.calls_named(name) for given in call.args]
        refuse_imported_conflicts(module, [*(config.node for config in configs), *wrapped_already], self._changes)
        writer = self._new_writer()
        for config in configs:
            config.wrap(writer.edit(), name)
        block = module.block_of(entry.start)
        if entries.statements_that_stay(writer, entry, block):
            self._write_entry(writer, entry)
        else:
            self._done.update(store.target for store in stores_of(module, entry))
            if lines := writer.option_lines(entry.variable, self._changes.added, entry.start):
                writer.edit().replace_statements(block, lines)
            else:
                helper.remove(writer.edit(), function)
        return writer.findings(at, f"Each config that passes through {name}()")

    def _other_store_findings(self) -> Iterator[Finding]:
        """Updates the options that this file sets on an entry which is made elsewhere."""
        module = self._module
        for store in entry_stores(module):
            if store.key in self._changes.options and store.target not in self._done and self._is_wanted(store.target):
                refuse_conflicts(module, stores_by_owner(module)[store.owners[0]], self._changes)
                writer = self._new_writer()
                entries.update_store(writer, store)
                yield from writer.findings(store.target, "The NpuOptimizer")

    def _run_config_findings(self, call: ast.Call) -> Iterator[Finding]:
        if not self._is_wanted(call):
            return
        refuse_conflicts(self._module, run_config_stores(self._module, call), self._changes)
        writer = self._new_writer()
        write_run_config(writer, call, self._done)
        yield from writer.findings(call, "NPURunConfig")
        for key in self._changes.added:
            if not has_parameter(key):
                message = f"NPURunConfig has no argument named {key}, so NPUEstimator does not get that option."
                yield Finding(call, message)
