"""Implicit relative imports: inside a package, Python 2 finds `import helper` beside the importing file."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module
from npumigrate.semantics.entry import is_main_guard
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import last_name

from .evidence import has_future, runs_on_python2
from .modules import start_of_package

_IN_PACKAGE, _AT_TOP = "as part of its package", "as a script, or from the import path"
_MESSAGE = "Python 3 does not look for `{}` beside this file. The import is now relative."


def check(module: Module) -> Iterator[Finding]:
    path, paths = module.path, module.project.paths
    if path is None or not paths.listing(path.parent).is_package or has_future(module, "absolute_import"):
        return
    for alias, target in module.import_targets.items():
        name = target.partition(".")[0]
        beside = paths.below(path.parent, [name]) if name else None
        if beside is None or beside.suffix != ".py" or beside == path or _tests_own_name(module, alias):
            continue
        ways = _ways_loaded(module.original, set())
        if _IN_PACKAGE in ways and _means_the_neighbour(module, alias, name):
            statement = module.parent(alias)
            if isinstance(statement, ast.Import) or alias is getattr(statement, "names", [])[0]:
                yield _made_relative(module, alias, name, is_also_script=_AT_TOP in ways)


def _tests_own_name(module: Module, alias: ast.alias) -> bool:
    tests = [branch.test for branch, _ in module.branches(alias)]
    return any(last_name(node) in ("__name__", "__package__") for test in tests for node in ast.walk(test))


def _ways_loaded(module: Module, seen: set[Module]) -> set[str]:
    """How the program loads a file of a package."""
    assert module.path
    if module.path.name == "__init__.py":
        return {_IN_PACKAGE}
    seen.add(module)
    importers = module.program.direct_importers
    ways = {_AT_TOP} if not importers or any(map(is_main_guard, module.tree.body)) else set()
    for importer in importers:
        for alias, imported in importer.program.direct_imports:
            if imported.path != module.path:
                continue
            target = importer.import_target(alias)
            if target.startswith(".") or module.path.parent.name in target.split(".")[:-1]:
                ways.add(_IN_PACKAGE)
            elif importer.path is None or importer.path.parent != module.path.parent:
                ways.add(_AT_TOP)
            elif importer not in seen:
                ways |= _ways_loaded(importer, seen)
    return ways


def _means_the_neighbour(module: Module, alias: ast.alias, name: str) -> bool:
    """In Python 2 it always does. Otherwise the import must be one that Python 3 can find nowhere else."""
    neighbour = module.project.find(module, name)
    if neighbour is None:
        return False
    if runs_on_python2(module):
        return True
    if name in sys.stdlib_module_names or name in neighbour.imported_packages:
        return False
    for other in module.program.files:
        if any(other.resolve(node) == "sys.path" for node in reads_of(other, "path")):
            return False
    scripts = [script.path for script in module.program.scripts if script.path]
    if not scripts or any(module.project.paths.below(script.parent, [name]) for script in scripts):
        return False
    # An installed library may have the same name, so the neighbour must define all that is used.
    if isinstance(module.parent(alias), ast.ImportFrom):
        used = [alias.name]
    else:
        parents = map(module.parent, reads_of(module, alias.asname or name))
        used = [parent.attr for parent in parents if isinstance(parent, ast.Attribute)]
    return bool(used) and all(word == "*" or word in neighbour.index.top.bindings for word in used)


def _made_relative(module: Module, alias: ast.alias, name: str, is_also_script: bool) -> Finding:
    statement = module.statement(alias)
    fix = Fix(module)
    if isinstance(statement, ast.ImportFrom):
        if not is_also_script:
            at = start_of_package(module, statement)
            return Finding(alias, _MESSAGE.format(name), fix.replace_text(at, at, "."))
        old = ast.unparse(statement)
        lines = [old.replace("from ", "from .", 1)]
    else:
        old = f"import {ast.unparse(alias)}"
        lines = _relative_lines(alias)
    if is_also_script:
        lines = ['if "." in __name__:', *(f"    {line}" for line in lines), "else:", f"    {old}"]
    if isinstance(statement, ast.ImportFrom) or getattr(statement, "names", []) == [alias]:
        fix.replace_statements([statement], lines)
    else:
        fix.remove_import(alias).insert_after(statement, lines)
    return Finding(alias, _MESSAGE.format(name), fix)


def _relative_lines(alias: ast.alias) -> list[str]:
    package, _, last = alias.name.rpartition(".")
    if alias.asname:
        return [f"from .{package} import {last} as {alias.asname}"]
    if not package:
        return [f"from . import {last}"]
    # `import a.b` loads b, and binds only a.
    load = f'__import__("{alias.name}", globals(), level=1)'
    return [f"{alias.name.partition('.')[0]} = {load}"]
