"""Writes options into the parameter_map of an NpuOptimizer entry that has a name in the file."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npumigrate.frameworks.configs import Entry, entry_names, npu_entries
from npumigrate.frameworks.npu_options import Setting
from npumigrate.frameworks.npu_settings import Stored, constant, entry_stores, without_encoding
from npumigrate.rule_api import Module, per_module
from npumigrate.semantics.scopes import index_in
from npumigrate.semantics.signatures import dotted

from .writer import OptionWriter, folder_call


class Holder(NamedTuple):
    """An entry to which options can be added."""

    owner: ast.AST  # as in `Stored.owners`
    variable: str
    start: ast.stmt  # new options go after this statement, and after the options that follow it


@per_module
def named_entries(module: Module) -> dict[Holder, Entry]:
    return {holder: entry for entry in npu_entries(module) if (holder := _holder(module, entry.add))}


def _holder(module: Module, add: ast.Call) -> Holder | None:
    statement = module.statement(entry_names(module, add)[-1])
    if not isinstance(statement, ast.Assign):
        return None
    target = statement.targets[0]
    if statement.value is add:
        variable = dotted(target)
    else:
        variable = dotted(target.value) if isinstance(target, ast.Attribute) and target.attr == "name" else None
    return Holder(add, variable, statement) if variable else None


@per_module
def stores_by_owner(module: Module) -> dict[ast.AST, list[Stored]]:
    stores: dict[ast.AST, list[Stored]] = {}
    for store in entry_stores(module):
        for owner in store.owners:
            stores.setdefault(owner, []).append(store)
    return stores


def update_store(writer: OptionWriter, store: Stored, makes_folder: bool = True) -> None:
    """Give an assignment the value that is wanted for its key."""
    module, target = writer.module, store.target
    assert isinstance(target, ast.Attribute)
    statement, old = module.statement(target), constant(module, store.value)
    setting = writer.updated_setting(store)
    if makes_folder:
        writer.update_folder(store.key, old, setting, statement)
    if setting is None:
        writer.edit().remove(statement)
        return
    inner = without_encoding(store.value)
    if target.attr != setting.field:
        end = module.source.span(target)[1]
        writer.edit().replace_span(end - len(target.attr), end, setting.field or "")
    elif old == setting.value:
        return
    if setting.field == "s" and inner is not store.value and setting.value.isascii():
        writer.edit().replace(inner, writer.text(setting.value))
    else:
        writer.edit().replace(store.value, writer.field_value(setting, statement))


def complete(writer: OptionWriter, holder: Holder) -> None:
    """Add the options that an entry does not get on every path."""
    module = writer.module
    lines = list(option_lines(writer, holder.variable, missing_keys(writer, holder), holder.start))
    if not lines:
        return
    gone = {
        module.statement(store.target)
        for store in stores_by_owner(module).get(holder.owner, ())
        if store.key in writer.switches.options and writer.switches.options[store.key] is None
    }
    run = _options_after(module, holder)
    if kept := [item for item in run if item not in gone and not folder_call(module, item)]:
        writer.edit().insert_after(kept[-1], lines)
    else:
        writer.edit().insert_before(run[0], lines)


def missing_keys(writer: OptionWriter, holder: Holder) -> list[str]:
    module = writer.module
    statements: dict[str, list[ast.stmt]] = {key: [] for key, setting in writer.switches.options.items() if setting}
    for store in stores_by_owner(module).get(holder.owner, ()):
        statements.get(store.key, []).append(module.statement(store.target))
    return [key for key in statements if not _always_runs(module, statements[key], holder.start)]


def option_lines(writer: OptionWriter, variable: str, keys: Sequence[str], at: ast.AST) -> Iterator[str]:
    for key in keys:
        setting: Setting | None = writer.new_setting(key)
        if setting:
            yield from writer.folder_lines(key, setting, at)
            yield f'{variable}.parameter_map["{key}"].{setting.field} = {writer.field_value(setting, at)}'


def _options_after(module: Module, holder: Holder) -> list[ast.stmt]:
    own = {module.statement(store.target) for store in stores_by_owner(module).get(holder.owner, ())}
    block = module.block_of(holder.start)
    first = end = index_in(block, holder.start)
    while end + 1 < len(block) and (block[end + 1] in own or folder_call(module, block[end + 1])):
        end += 1
    return block[first : end + 1]


def _always_runs(module: Module, statements: list[ast.stmt], start: ast.stmt) -> bool:
    """Whether one of some statements stands in the block of `start`, or on both sides of an `if` there."""
    home = module.block_of(start)
    sides: dict[ast.AST, set[bool]] = {}
    for statement in statements:
        block, outer = module.block_of(statement), module.parent(statement)
        if block is home:
            return True
        if isinstance(outer, ast.If) and (block is outer.body) not in sides.setdefault(outer, set()):
            sides[outer].add(block is outer.body)
            statements += [outer] if len(sides[outer]) == 2 else []
    return False
