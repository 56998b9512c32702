"""Mend imports that fail on Python 3.7 with TensorFlow 1.15.

An import is rewritten where the replacement is exact, and keeps the name that your code uses. Otherwise it is
reported. Imports inside `try` or behind a version check are left alone. The table is `rules/old_names.toml`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.names import package_of
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.signatures import dotted
from npumigrate.source.parsing import Dialect
from npumigrate.tables import table

from ._old_names import PACKAGES, OldName, is_guarded, look_up, short

PHASE = Phase.NORMALISE
ANY_FILE = True
EXAMPLE = """\
import cPickle
import tensorflow.examples.tutorials.mnist.input_data as input_data
from tensorflow.contrib.data import Dataset
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for alias in module.nodes(ast.alias):
        target = module.import_target(alias)
        if (
            package_of(target) not in PACKAGES
            or target == "tensorflow"
            or module.project.find(module, package_of(target))
        ):
            continue
        entry = look_up(target.removesuffix(".*"))
        if (entry or _needs_from_import(module, alias)) and not is_guarded(module, alias):
            yield from _mend(module, alias, target, entry) if entry else _as_from_import(module, alias)


def _needs_from_import(module: Module, alias: ast.alias) -> bool:
    def is_below(key: str) -> bool:
        return any(f"{alias.name}.".startswith(f"{prefix}.") for prefix in table(__file__, "old_names")[key])

    is_plain = isinstance(module.parent(alias), ast.Import) and alias.name.count(".") > 1
    return is_plain and is_below("needs_from_import") and not is_below("imports_either_way")


def _as_from_import(module: Module, alias: ast.alias) -> Iterator[Finding]:
    problem = f"`import {alias.name}` cannot be used on TensorFlow 1.15"
    if alias.asname:
        yield Finding(alias, f"{problem}; `from ... import` can.", _reimport(module, alias, alias.name, alias.asname))
    elif alias.name.startswith("tensorflow.examples") and _uses_of(module, alias.name):
        package, _, name = alias.name.rpartition(".")
        yield Finding(alias, f"{problem}. Write `from {package} import {name}`, and use that name.")


def _mend(module: Module, alias: ast.alias, target: str, entry: OldName) -> Iterator[Finding]:
    bound = alias.asname or alias.name
    member = target.removeprefix(entry.old).lstrip(".")
    if entry.new is None or not _is_exact(module, bound, member, entry):
        yield Finding(alias, entry.advice(target.removesuffix(".*")))
        return
    new = entry.new + target.removeprefix(entry.old)
    message = f"{short(target)} is now {short(new)}."
    if not entry.python2 and module.source.dialect is Dialect.PYTHON2:
        yield Finding(alias, f"{message} Change it when you convert this file to Python 3.")
    elif "." in bound:
        yield Finding(alias, f"{message} Import that, and change the uses of the old name.")
    else:
        yield Finding(alias, message, _reimport(module, alias, new, bound))


def _is_exact(module: Module, bound: str, member: str, entry: OldName) -> bool:
    if entry.keywords or entry.most_positional:
        calls = module.calls_named(bound)
        renames = any(item.arg in (*entry.keywords, "name") for call in calls for item in call.keywords)
        return not renames and all(len(call.args) <= (entry.most_positional or len(call.args)) for call in calls)
    if entry.only is None:
        return True
    if member:
        return package_of(member) in entry.only
    uses = [module.parent(use) for use in _uses_of(module, bound)]
    return all(isinstance(use, ast.Attribute) and use.attr in entry.only for use in uses)


def _uses_of(module: Module, name: str) -> list[ast.AST]:
    nodes: list[ast.AST] = [*module.nodes(ast.Name), *module.nodes(ast.Attribute)]
    return [node for node in nodes if dotted(node) == name]


def _reimport(module: Module, alias: ast.alias, new: str, bound: str) -> Fix:
    """Bind the same name to `new`. Other names in the statement, and its comments, stay."""
    statement = module.statement(alias)
    package, _, name = new.rpartition(".")
    clause = name if name == bound else f"{name} as {bound}"
    line = f"from {package} import {clause}" if package else f"import {clause}"
    fix = Fix(module)
    if (isinstance(statement, ast.ImportFrom) and statement.module == package) or not package:
        return fix.replace(alias, clause)
    names: list[ast.alias] = getattr(statement, "names", [])
    if len(names) == 1 and "#" not in module.source.code(statement):
        return fix.replace(statement, line)
    return fix.remove_import(alias).insert_after(statement, [line])
