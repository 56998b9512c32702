"""Fix imports that fail on Python 3.7 with TensorFlow 1.15.

An import is rewritten where the replacement is exact, and keeps the name that your code uses. Otherwise it is
reported. Imports inside `try` or behind a version check are left alone. The table is
`rules/compat/old_names.toml`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.names import package_of
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import dotted
from npumigrate.source.parsing import Dialect
from npumigrate.tables import table

from ._conditions import is_guarded
from ._old_names import PACKAGES, OldName, look_up, short
from ._scipy_images import replaced_import
from ._uses import runs_with_tensorflow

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
        package = package_of(target)
        if package not in PACKAGES or target == "tensorflow":
            continue
        is_users_own = module.project.find(module, package) is not None
        if is_users_own or is_guarded(module, alias):
            continue
        if row := look_up(target.removesuffix(".*")):
            if row.snippet and runs_with_tensorflow(module):
                yield replaced_import(module, alias, row)
            else:
                yield _old_import(module, alias, row)
        elif _needs_from_import(module, alias):
            yield from _as_from_import(module, alias)
    yield from _not_loaded(module)


def _not_loaded(module: Module) -> Iterator[Finding]:
    """`mnist.input_data`, where only the package `mnist` is imported."""
    for target in table(__file__, "old_names")["not_loaded"]:
        package, _, name = target.rpartition(".")
        reads = [node for node in reads_of(module, name) if isinstance(node, ast.Attribute)]
        if not reads or any(_is_below(imported, [target]) for imported in module.import_targets.values()):
            continue
        for node in reads:
            if module.resolve(node) == target and not is_guarded(module, node):
                fix = Fix(module)
                fix.replace(node, fix.member(package, name, node))
                yield Finding(node, f"{package} no longer imports {name} itself.", fix)


def _needs_from_import(module: Module, alias: ast.alias) -> bool:
    """Whether this is an `import a.b.c` that TensorFlow 1.15 accepts only as `from a.b import c`."""
    if not isinstance(module.parent(alias), ast.Import) or alias.name.count(".") < 2:
        return False
    lists = table(__file__, "old_names")
    return _is_below(alias.name, lists["needs_from_import"]) and not _is_below(alias.name, lists["imports_either_way"])


def _is_below(name: str, packages: list[str]) -> bool:
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def _as_from_import(module: Module, alias: ast.alias) -> Iterator[Finding]:
    problem = f"`import {alias.name}` cannot be used on TensorFlow 1.15"
    if alias.asname:
        yield Finding(alias, f"{problem}; `from ... import` can.", _reimport(module, alias, alias.name, alias.asname))
    elif alias.name.startswith("tensorflow.examples") and _uses_of(module, alias.name):
        package, _, name = alias.name.rpartition(".")
        yield Finding(alias, f"{problem}. Write `from {package} import {name}`, and use that name.")


def _old_import(module: Module, alias: ast.alias, row: OldName) -> Finding:
    target = module.import_target(alias)
    bound = alias.asname or alias.name
    member = target.removeprefix(row.old).lstrip(".")
    if row.new is None or not _is_exact(module, bound, member, row):
        return Finding(alias, row.advice(target.removesuffix(".*")))
    new = row.new + target.removeprefix(row.old)
    message = f"{short(target)} is now {short(new)}."
    if not row.python2 and module.source.dialect is Dialect.PYTHON2:
        return Finding(alias, f"{message} Change it when you convert this file to Python 3.")
    if "." in bound:
        return Finding(alias, f"{message} Import that, and change the uses of the old name.")
    return Finding(alias, message, _reimport(module, alias, new, bound))


def _is_exact(module: Module, bound: str, member: str, row: OldName) -> bool:
    """Whether every use of the name `bound` works the same with the replacement."""
    if row.keywords or row.most_positional:
        calls = module.calls_named(bound)
        has_old_keyword = any(item.arg in (*row.keywords, "name") for call in calls for item in call.keywords)
        return not has_old_keyword and all(row.takes_positional(len(call.args)) for call in calls)
    if row.only is None:
        return True
    if member:
        return package_of(member) in row.only
    uses = [module.parent(use) for use in _uses_of(module, bound)]
    return all(isinstance(use, ast.Attribute) and use.attr in row.only for use in uses)


def _uses_of(module: Module, name: str) -> list[ast.expr]:
    return [node for node in reads_of(module, name.rpartition(".")[2]) if dotted(node) == name]


def _reimport(module: Module, alias: ast.alias, new: str, bound: str) -> Fix:
    """Bind the same name to `new`. Other names in the statement, and its comments, stay."""
    statement = module.statement(alias)
    package, _, name = new.rpartition(".")
    clause = name if name == bound else f"{name} as {bound}"
    fix = Fix(module)
    if not package or (isinstance(statement, ast.ImportFrom) and statement.module == package):
        return fix.replace_import(alias, clause)
    line = f"from {package} import {clause}"
    has_comment = "#" in module.source.code(statement)  # an import holds no strings
    if getattr(statement, "names", []) == [alias] and not has_comment:
        return fix.replace_statements([statement], [line])
    return fix.remove_import(alias).insert_after(statement, [line])
