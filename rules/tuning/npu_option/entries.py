"""Writes options into the parameter_map of an NpuOptimizer entry that has a name in the file."""

from __future__ import annotations

import ast
from typing import NamedTuple

from npumigrate.frameworks.configs.entries import OptimizerEntry, entry_names, npu_entries
from npumigrate.frameworks.configs.options import OptionStore, constant, entry_stores, without_encoding
from npumigrate.rule_api import Module, per_module
from npumigrate.semantics.scopes import index_in
from npumigrate.semantics.signatures import dotted

from .writer import OptionWriter, makedirs_call


class NamedEntry(NamedTuple):
    """An NpuOptimizer entry in a variable, such as `custom_op`, so that a new line can set an option on it."""

    owner: ast.AST  # as in `OptionStore.owners`
    variable: str
    start: ast.stmt  # new options go after this statement, and after the options that follow it


@per_module
def named_entries(module: Module) -> dict[NamedEntry, OptimizerEntry]:
    return {named: entry for entry in npu_entries(module) if (named := _named_entry(module, entry.add))}


def _named_entry(module: Module, add: ast.Call) -> NamedEntry | None:
    """Recognises `custom_op = optimizers.add(name="NpuOptimizer")` and `custom_op.name = "NpuOptimizer"`."""
    statement = module.statement(entry_names(module, add)[-1])
    if not isinstance(statement, ast.Assign):
        return None
    target = statement.targets[0]
    variable = None
    if statement.value is add:
        variable = dotted(target)
    elif isinstance(target, ast.Attribute) and target.attr == "name":
        variable = dotted(target.value)
    return NamedEntry(add, variable, statement) if variable else None


@per_module
def stores_by_owner(module: Module) -> dict[ast.AST, list[OptionStore]]:
    stores: dict[ast.AST, list[OptionStore]] = {}
    for store in entry_stores(module):
        for owner in store.owners:
            stores.setdefault(owner, []).append(store)
    return stores


def stores_of(module: Module, entry: NamedEntry) -> list[OptionStore]:
    return stores_by_owner(module).get(entry.owner, [])


def update_store(writer: OptionWriter, store: OptionStore, updates_folder: bool = True) -> None:
    """Gives `entry.parameter_map[key].s = value` the value that is wanted for its key, or removes it."""
    module, target = writer.module, store.target
    assert isinstance(target, ast.Attribute)
    statement, old = module.statement(target), constant(module, store.value)
    setting = writer.updated_setting(store)
    if updates_folder:
        writer.update_folder(store.key, old, setting, statement)
    if setting is None:
        writer.edit().remove(statement)
        return
    if target.attr != setting.field:
        writer.edit().rename_attribute(target, setting.field or "")
    elif old == setting.value:
        return
    text = without_encoding(store.value)
    if setting.field == "s" and text is not store.value and setting.value.isascii():
        writer.edit().replace(text, writer.literal(setting))
    else:
        writer.edit().replace(store.value, writer.field_value(setting, statement))


def is_main_store(module: Module, entry: NamedEntry, store: OptionStore) -> bool:
    """Returns False for an option in a branch, if the entry's own block sets the same option."""
    block = module.block_of(entry.start)
    same_key = [other for other in stores_of(module, entry) if other.key == store.key]
    in_block = [other for other in same_key if module.block_of(module.statement(other.target)) is block]
    return store in in_block or not in_block


def missing_keys(writer: OptionWriter, entry: NamedEntry) -> list[str]:
    """Returns the keys to set that an entry does not get on every path."""
    module = writer.module
    missing = []
    for key in writer.changes.added:
        statements = [module.statement(store.target) for store in stores_of(module, entry) if store.key == key]
        if not _one_runs_with(module, statements, entry.start):
            missing.append(key)
    return missing


def _one_runs_with(module: Module, statements: list[ast.stmt], start: ast.stmt) -> bool:
    """Whether one of some statements stands in the block of `start`, or one on each side of an `if` there."""
    pending = list(statements)
    sides: dict[ast.If, set[bool]] = {}
    while pending:
        statement = pending.pop()
        block, outer = module.block_of(statement), module.parent(statement)
        if block is module.block_of(start):
            return True
        if isinstance(outer, ast.If):
            sides.setdefault(outer, set()).add(block is outer.body)
            if sides[outer] == {True, False}:
                pending.append(outer)
    return False


def add_options(writer: OptionWriter, entry: NamedEntry, keys: list[str]) -> None:
    """Adds lines below the options that an entry has."""
    lines = writer.option_lines(entry.variable, keys, entry.start)
    if not lines:
        return
    statements = _start_and_options(writer.module, entry)
    kept = statements_that_stay(writer, entry, statements)
    if kept:
        writer.edit().insert_after(kept[-1], lines)
    else:
        writer.edit().insert_before(statements[0], lines)


def statements_that_stay(writer: OptionWriter, entry: NamedEntry, statements: list[ast.stmt]) -> list[ast.stmt]:
    """Leaves out the options that are to be removed, and the calls that make folders, which may go with them."""
    module = writer.module
    stores = stores_of(module, entry)
    removed = {module.statement(store.target) for store in stores if store.key in writer.changes.removed}
    return [item for item in statements if item not in removed and not makedirs_call(module, item)]


def _start_and_options(module: Module, entry: NamedEntry) -> list[ast.stmt]:
    """Returns `entry.start`, and the statements right after it that set its options or make their folders."""
    options = {module.statement(store.target) for store in stores_of(module, entry)}
    block = module.block_of(entry.start)
    statements = [entry.start]
    for index in range(index_in(block, entry.start) + 1, len(block)):
        if block[index] not in options and not makedirs_call(module, block[index]):
            break
        statements.append(block[index])
    return statements
