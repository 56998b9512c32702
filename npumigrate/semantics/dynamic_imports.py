"""Reads the code that decides at run time what gets imported: additions to `sys.path`, and imports by name."""

from __future__ import annotations

import ast
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from npumigrate.semantics.caching import per_module
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.signatures import argument, dotted

if TYPE_CHECKING:
    from npumigrate.semantics.module import Module

IMPORT_FUNCTIONS = ("import_module", "__import__")


class ImportByName(NamedTuple):
    name: str  # for a computed name, the package that it is known to start with, or ""
    is_computed: bool


@per_module
def added_to_sys_path(module: Module) -> list[Path]:
    """A guess at the folders that a file adds, from the literal parts of the expression.

    sys.path.append(os.path.join(HERE, "..", "lib"))
    """
    if module.path is None:
        return []
    folders = []
    for call in (*module.calls_named("append"), *module.calls_named("insert")):
        if dotted(call.func) not in ("sys.path.append", "sys.path.insert") or not call.args:
            continue
        literals = sorted((node for node in ast.walk(call.args[-1]) if isinstance(node, ast.Constant)), key=start_of)
        parts = [node.value.replace("\\", "/").strip("/") for node in literals if isinstance(node.value, str)]
        if parts and "\0" not in "".join(parts):
            folders += [Path(os.path.normpath(base.joinpath(*parts))) for base in module.path.parents[:2]]
    return folders


@per_module
def imports_by_name(module: Module) -> list[ImportByName]:
    """What a file passes to `importlib.import_module` and `__import__`."""
    found: list[ImportByName] = []
    for function in IMPORT_FUNCTIONS:
        for call in module.calls_named(function):
            given = argument(call, "name", 0)
            origins = [value.node for value in module.values(given)] if given else [call]
            found += map(_imported_name, origins)
    return found


def places_imported(module: Module, imported: ImportByName) -> list[Path]:
    """The user's files that an import by name runs. For a computed name, the folders whose files it may run."""
    if module.path is None:
        return []
    paths, added = module.project.paths, added_to_sys_path(module)
    if not imported.is_computed:
        return paths.files_run_by(module.path, imported.name, added)
    if not imported.name:
        above = paths.folders_above(module.path.parent)
        outside_packages = next((folder for folder in above if not paths.listing(folder).is_package), above[-1])
        return [outside_packages, *added]
    package = paths.locate(module.path, imported.name, added)
    if package is None:
        return []
    return [package.parent if package.name == "__init__.py" else package]


def _imported_name(node: ast.AST) -> ImportByName:
    if isinstance(node, ast.Constant):
        return ImportByName(str(node.value), is_computed=False)
    start = re.split("[%{]", _leading_text(node))[0]
    if start.startswith("."):
        return ImportByName(".", is_computed=True)
    return ImportByName(start.rpartition(".")[0], is_computed=True)


def _leading_text(node: ast.AST) -> str:
    """The literal at the start of `"nets." + name`, `"nets.%s" % name`, `"nets.{}".format(name)` or an f-string."""
    while isinstance(node, ast.BinOp):
        node = node.left
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "format":
        node = node.func.value
    if isinstance(node, ast.JoinedStr) and node.values:
        node = node.values[0]
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
