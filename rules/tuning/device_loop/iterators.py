"""Turns one-shot iterators, which abort a job that loops, into initializable ones."""

from __future__ import annotations

import ast
from itertools import count
from typing import NamedTuple

from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Fix, Module, per_module
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.signatures import dotted

_ONE_SHOT = "make_one_shot_iterator"
_INITIALIZABLE = "make_initializable_iterator"


class Conversion(NamedTuple):
    """The one-shot iterators of a program, and the statement that opens its only session."""

    iterators: list[ast.Call]
    opening: ast.Assign | ast.With
    session: str


@per_module
def one_shot_conversion(module: Module) -> Conversion | None:
    """Returns None unless all one-shot iterators are made above the only session, in its own function."""
    iterators = module.calls_named(_ONE_SHOT)
    sites = session_sites(module)
    others = [file for file in module.program.files if file.path != module.path]
    if not iterators or len(sites) != 1 or any(session_sites(it) or it.calls_named(_ONE_SHOT) for it in others):
        return None
    call = sites[0].call
    opening, outer = module.statement(call), module.parent(call)
    target = outer.optional_vars if isinstance(outer, ast.withitem) else None
    if isinstance(outer, ast.Assign):
        target = outer.targets[0]
    session = dotted(target) if target else None
    if session is None or not isinstance(opening, ast.Assign | ast.With):
        return None
    if not all(_can_be_started(module, iterator, opening) for iterator in iterators):
        return None
    return Conversion(iterators, opening, session)


def _can_be_started(module: Module, iterator: ast.Call, opening: ast.stmt) -> bool:
    statement = module.statement(iterator)
    is_above = module.block_of(statement) is module.block_of(opening) and start_of(statement) < start_of(opening)
    if not is_above or not isinstance(statement, ast.Assign) or not isinstance(iterator.func, ast.Attribute):
        return False
    if statement.value is iterator:
        target = statement.targets[0]
        return isinstance(target, ast.Name) and [it.node for it in module.bindings(target.id, opening)] == [target]
    # `batch = data.make_one_shot_iterator().get_next()` is split into two statements.
    method = module.parent(iterator)
    is_chained = isinstance(method, ast.Attribute) and module.parent(method) is statement.value
    return is_chained and isinstance(statement.value, ast.Call) and iterator.lineno == iterator.end_lineno


def convert(fix: Fix, conversion: Conversion) -> None:
    module = fix.file
    new_names = (f"iterator_{number}" if number > 1 else "iterator" for number in count(1))
    free_names = (name for name in new_names if name not in module.identifiers)
    starts = []
    for call in conversion.iterators:
        statement = module.statement(call)
        assert isinstance(call.func, ast.Attribute) and isinstance(statement, ast.Assign)
        if statement.value is call:
            variable = dotted(statement.targets[0]) or ""
            fix.rename_attribute(call.func, _INITIALIZABLE)
        else:
            variable = next(free_names)
            before, _, after = module.source.code(call).rpartition(_ONE_SHOT)
            fix.insert_before(statement, [f"{variable} = {before}{_INITIALIZABLE}{after}"]).replace(call, variable)
        starts.append(f"{conversion.session}.run({variable}.initializer)")
    if isinstance(conversion.opening, ast.With):
        fix.insert_before(conversion.opening.body[0], starts)
    else:
        fix.insert_after(conversion.opening, starts)
