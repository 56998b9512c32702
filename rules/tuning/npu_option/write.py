"""Puts the switches into every place in a file that holds NPU options."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from npumigrate.engine.definitions import define_function
from npumigrate.engine.suppression import is_suppressed
from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.configs import config_origins
from npumigrate.frameworks.npu_options import check_combination
from npumigrate.frameworks.npu_settings import Stored, constant, entry_stores, run_config_stores, run_configs
from npumigrate.rule_api import Finding, Module
from npumigrate.semantics.scopes import start_of
from npumigrate.source.display import shown

from . import helpers
from .entries import Holder, complete, missing_keys, named_entries, stores_by_owner, update_store
from .flags import OptionChanges
from .reach import Gap, gaps, opens_sessions
from .run_configs import has_parameter, write_run_config
from .writer import OptionWriter, folder_call

_RULE = "npu-option"


def write_options(module: Module, switches: OptionChanges) -> Iterator[Finding]:
    def written(at: ast.AST, what: str, write: Callable[[OptionWriter], None]) -> Iterator[Finding]:
        if is_suppressed(module, _RULE, at):
            return
        writer = OptionWriter(module, switches)
        write(writer)
        if writer.has_edits:
            message = " ".join([f"{what} {switches.describe()}.", *dict.fromkeys(writer.remarks)])
            yield Finding(at, message, writer.fix, shown=bool(writer.remarks))

    done: set[ast.AST] = set()
    for holder in named_entries(module):
        yield from written(holder.start, "The NpuOptimizer", partial(_write_entry, holder=holder, done=done))
    open_gaps = [gap for gap in gaps(module) if isinstance(gap, Gap) and not is_suppressed(module, _RULE, gap.node)]
    adds = any(switches.options.values())
    for helper in (helpers.FOR_SESSIONS, helpers.FOR_ESTIMATORS):
        own = sorted((gap for gap in open_gaps if gap.helper is helper and adds), key=lambda gap: start_of(gap.node))
        function = helpers.definition(module, helper)
        if function and not helpers.holder_in(function):
            yield Finding(function, f"{helper.name}() has been reshaped by hand. Set the options in it yourself.")
        elif function and own and own[0].node.lineno < function.lineno and not module.function(own[0].node):
            yield Finding(own[0].node, f"Move {helper.name}() above this line, and give the switches again.")
        elif at := (own[0].node if own else function):
            write = partial(_write_helper, helper=helper, own=own, done=done)
            yield from written(at, f"Each config that passes through {helper.name}()", write)
    for store in entry_stores(module):
        if store.target not in done and store.key in switches.options:
            yield from written(store.target, "The NpuOptimizer", partial(_write_stray, store=store))
    for call in run_configs(module):
        yield from written(call, "NPURunConfig", partial(_write_run_config, call=call, done=done))
        for key in (key for key, setting in switches.options.items() if setting and not has_parameter(key)):
            yield Finding(call, f"NPURunConfig has no argument named {key}, so NPUEstimator does not get that option.")
    yield from (gap for gap in gaps(module) if isinstance(gap, Finding) and adds)


def unselected_sessions(module: Module, switches: OptionChanges) -> Iterator[Finding]:
    """Imported modules that open a session without the switches, and that this run does not write."""
    for alias, imported in module.project.reachable(module):
        is_left_out = imported.path and str(imported.path) not in module.project.selected
        if imported.path and is_left_out and opens_sessions(imported) and _would_change(imported, switches):
            message = f"{shown(imported.path)} opens a session too. Give the switches for that file as well."
            yield Finding(alias, message, advice=True)


def _would_change(module: Module, switches: OptionChanges) -> bool:
    try:
        return any(finding.fix for finding in write_options(module, switches))
    except NpumigrateError:
        return True


def _write_entry(writer: OptionWriter, holder: Holder, done: set[ast.AST]) -> None:
    module = writer.module
    stores = stores_by_owner(module).get(holder.owner, [])
    _refuse_conflicts(writer, stores)
    missing = missing_keys(writer, holder)
    for store in stores:
        if store.key in writer.switches.options and store.target not in done:
            done.add(store.target)
            if not is_suppressed(module, _RULE, store.target):
                update_store(writer, store, makes_folder=store.key not in missing and _is_beside(module, store, holder))
    complete(writer, holder)


def _is_beside(module: Module, store: Stored, holder: Holder) -> bool:
    """False for a store in a branch, once the entry has the same option on every path."""
    home = module.block_of(holder.start)
    twins = [item for item in stores_by_owner(module)[holder.owner] if item.key == store.key]
    at_home = [item for item in twins if module.block_of(module.statement(item.target)) is home]
    return store in at_home or not at_home


def _write_stray(writer: OptionWriter, store: Stored) -> None:
    """An option on an entry that is made elsewhere."""
    _refuse_conflicts(writer, stores_by_owner(writer.module)[store.owners[0]])
    update_store(writer, store)


def _write_run_config(writer: OptionWriter, call: ast.Call, done: set[ast.AST]) -> None:
    _refuse_conflicts(writer, list(run_config_stores(writer.module, call)), is_run_config=True)
    write_run_config(writer, call, done)


def _write_helper(writer: OptionWriter, helper: helpers.Helper, own: list[Gap], done: set[ast.AST]) -> None:
    module = writer.module
    function = helpers.definition(module, helper)
    holder = helpers.holder_in(function) if function else None
    stores = stores_by_owner(module).get(holder.owner, []) if holder else []
    configs = [*(gap.node for gap in own), *(item for call in module.calls_named(helper.name) for item in call.args)]
    _refuse_foreign_conflicts(writer, configs)
    for gap in own:
        gap.close(module, writer.edit())
    if function is None or holder is None:
        define_function(module, writer.fix, own[0].node, partial(helpers.definition_lines, writer, helper))
    elif not _is_emptied(writer, holder, stores):
        _write_entry(writer, holder, done)
    else:
        done.update(store.target for store in stores)
        if any(writer.switches.options.values()):
            helpers.refill(writer, holder)
        else:
            helpers.remove(writer, function)


def _is_emptied(writer: OptionWriter, holder: Holder, stores: list[Stored]) -> bool:
    module, options = writer.module, writer.switches.options
    gone = {module.statement(store.target) for store in stores if options.get(store.key, True) is None}
    block = module.block_of(holder.start)
    return all(item in gone or folder_call(module, item) for item in block)


def _refuse_foreign_conflicts(writer: OptionWriter, configs: list[ast.expr]) -> None:
    """A config from another file comes with the options that are set there."""
    for config in configs:
        inner = [node for node in ast.walk(config) if isinstance(node, ast.Name | ast.Call)]
        for other in {origin.module for node in inner for origin in config_origins(writer.module, node)}:
            if other.path != writer.module.path:
                for stores in stores_by_owner(other).values():
                    _refuse_conflicts(writer, stores, home=other)


def _refuse_conflicts(
    writer: OptionWriter, stores: list[Stored], home: Module | None = None, is_run_config: bool = False
) -> None:
    """Leave the whole file as it is, rather than write a config that the adapter rejects."""
    given = (item for item in stores if not (isinstance(item.value, ast.Constant) and item.value.value is None))
    before = {store.key: constant(home or writer.module, store.value) for store in given}
    after = {key: value for key, value in before.items() if key not in writer.switches.options}
    after.update((key, setting.value) for key, setting in writer.switches.options.items() if setting)
    known = _problems(before, is_run_config)
    for problem in _problems(after, is_run_config):
        if problem not in known:
            holder = f"the config from {home.path.name}" if home and home.path else "this file's NPU config"
            raise NpumigrateError(
                f"the switches clash with the options of {holder}: {problem}. --npu-option KEY= takes an option out."
            )


def _problems(values: dict[str, Any], is_run_config: bool) -> list[str]:
    problems = [problem.message for problem in check_combination(values)]
    if is_run_config and values.get("mix_compile_mode") and values.get("iterations_per_loop") not in (None, 1):
        problems.append("mix_compile_mode needs iterations_per_loop=1")
    return problems
