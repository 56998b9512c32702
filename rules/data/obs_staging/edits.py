"""Where a new staging block goes."""

from __future__ import annotations

import ast

from npumigrate.rule_api import Fix, Module, has_room_before
from npumigrate.semantics.scopes import FUNCTIONS


def insertion(module: Module, lines: list[str], first_use: ast.stmt | None) -> Fix:
    """Puts the block after the imports, but above the first statement that uses files or the command line."""
    source, body = module.source, module.tree.body
    docstring = body[0] if ast.get_docstring(module.tree) is not None else None
    after = None
    for statement in body:
        if statement is first_use or isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
            break
        is_header = statement is docstring or isinstance(statement, ast.Import | ast.ImportFrom)
        if is_header and source.ends_its_line(statement):
            after = statement
    if after is None and not has_room_before(source, body[0]):
        after = body[0]
    return Fix(module).insert_block(after, lines)
