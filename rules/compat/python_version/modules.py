"""Standard modules, and members of them, that Python 3 renamed. The table is modules.toml."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module
from npumigrate.semantics.mentions import reads_of
from npumigrate.tables import table

from .names import spelled


def check(module: Module) -> Iterator[Finding]:
    rows = table(__file__, "modules")
    for alias, target in module.import_targets.items():
        package, _, member = target.partition(".")
        is_listed = package in rows["renamed"] or package in rows["members"]
        if not is_listed or (_is_gone(package) and module.project.find(module, package)):
            continue
        members = rows["members"].get(package, {})
        if package in rows["renamed"]:
            new = f"six.moves.{rows['renamed'][package]}"
            statement = module.parent(alias)
            if not isinstance(statement, ast.ImportFrom):
                yield _imported_again(module, alias, new)
            elif alias is statement.names[0]:
                start = start_of_package(module, statement)
                fix = Fix(module).replace_text(start, start + len(package), new)
                yield Finding(alias, f"{package} exists only in Python 2. It is now {new}.", fix)
        elif member in members:
            yield _imported_again(module, alias, members[member])
        elif not member:
            yield from _attributes(module, alias, members)


def start_of_package(module: Module, statement: ast.ImportFrom) -> int:
    """The offset of the `a` in `from a import b`."""
    return module.source.text.index(statement.module or "", module.source.span(statement)[0] + len("from"))


def _is_gone(package: str) -> bool:
    return package not in sys.stdlib_module_names


def _imported_again(module: Module, alias: ast.alias, new: str) -> Finding:
    """Bind the same name to the new object."""
    statement = module.statement(alias)
    package, _, name = new.rpartition(".")
    bound = alias.asname or alias.name
    line = f"from {package} import {name}" if name == bound else f"from {package} import {name} as {bound}"
    fix = Fix(module)
    if getattr(statement, "names", []) == [alias]:
        fix.replace_statements([statement], [line])
    else:
        fix.remove_import(alias).insert_after(statement, [line])
    return Finding(alias, f"{module.import_target(alias)} exists only in Python 2. It is now {new}.", fix)


def _attributes(module: Module, alias: ast.alias, members: dict[str, str]) -> Iterator[Finding]:
    """Convert uses such as `urllib2.urlopen`. A module that Python 3 lacks is converted only if all its uses are."""
    is_gone = _is_gone(alias.name)
    if not is_gone and members.keys().isdisjoint(module.reads_by_word):
        return
    bound = alias.asname or alias.name
    names = [node for node in reads_of(module, bound) if isinstance(node, ast.Name) and node.id == bound]
    uses = [module.parent(name) for name in names if module.resolve(name) == alias.name]
    moved = [use for use in uses if isinstance(use, ast.Attribute) and use.attr in members]
    if not is_gone:
        # Each use has its own fix. A name that is imported twice has them made for its first import.
        for use in moved:
            if module.bindings(bound, use)[0].node is alias and isinstance(use.ctx, ast.Load):
                fix = Fix(module)
                fix.replace(use, spelled(fix, members[use.attr], use))
                yield Finding(
                    use, f"{alias.name}.{use.attr} exists only in Python 2. It is now {members[use.attr]}.", fix
                )
    elif len(moved) == len(uses):
        fix = Fix(module).remove_import(alias)
        for use in moved:
            if module.bindings(bound, use)[0].node is alias:
                fix.replace(use, spelled(fix, members[use.attr], use))
        yield Finding(alias, f"{alias.name} exists only in Python 2. Its members now come from six.", fix)
