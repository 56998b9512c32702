"""Puts the functions of rules/snippets/scipy_images.py in the place of SciPy's."""

from __future__ import annotations

import ast

from npumigrate.rule_api import Finding, Fix, Module, Snippet
from npumigrate.semantics.mentions import readers

from ._old_names import OldName


def replaced_message(old: str) -> str:
    return f"{old} went with SciPy 1.3. A function on Pillow gives the same result."


def image_function(fix: Fix, row: OldName, at: ast.AST) -> str:
    """Defines the function for a row of the table, and returns its name in this file."""
    return fix.define(Snippet("scipy_images", row.snippet or ""), at)


def replaced_import(module: Module, alias: ast.alias, row: OldName) -> Finding:
    """`from scipy.misc import imread` becomes `imread = scipy_imread`, so that other files can still import it."""
    statement = module.statement(alias)
    bound = alias.asname or alias.name
    fix = Fix(module)
    is_top_level = module.parent(statement) is module.tree
    name = image_function(fix, row, _first_after_imports(module, statement) if is_top_level else statement)
    lines = [f"{bound} = {name}"]
    if not is_top_level:
        if getattr(statement, "names", []) == [alias]:
            fix.replace_statements([statement], lines)
        else:
            fix.remove_import(alias).insert_after(statement, lines)
        return Finding(alias, replaced_message(row.old), fix)
    early_reads = [read for read in readers(module, bound, alias) if module.function(read) is None]
    if any(fix.runs_before_definitions(module.statement(read)) for read in early_reads):
        return Finding(alias, row.advice(row.old))
    fix.remove_import(alias)
    existing = [item for item in module.tree.body if isinstance(item, ast.FunctionDef) and item.name == name]
    if existing:
        fix.insert_block(existing[0], lines)
    else:
        fix.insert_after_definitions(lines)
    return Finding(alias, replaced_message(row.old), fix)


def _first_after_imports(module: Module, statement: ast.stmt) -> ast.stmt:
    """The statement that follows a group of top-level imports. Definitions for it do not split the group."""
    body = module.tree.body
    later = body[body.index(statement) :]
    return next((item for item in later if not isinstance(item, ast.Import | ast.ImportFrom)), statement)
