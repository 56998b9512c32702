"""Puts the staging block into a file, replaces it or takes it out."""

from __future__ import annotations

import ast

from npumigrate.engine.statements import has_room_before
from npumigrate.rule_api import Fix, Module
from npumigrate.semantics.scopes import FUNCTIONS
from npumigrate.staging.block import Block

_IMPORTS = (ast.Import, ast.ImportFrom)


def insertion(module: Module, lines: list[str], first_use: ast.stmt | None) -> Fix:
    """After the imports, unless files or the command line are used before they end."""
    body, source = module.tree.body, module.source
    index = 0
    for at, statement in enumerate(body):
        if statement is first_use or isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
            break
        is_docstring = not at and ast.get_docstring(module.tree) is not None
        if (is_docstring or isinstance(statement, _IMPORTS)) and source.ends_its_line(statement):
            index = at + 1
    if not index and has_room_before(source, body[0]):
        return Fix(module).insert_before(body[0], [*lines, "", ""])
    last = body[max(index - 1, 0)].end_lineno or 1
    end = source.line_start(last) + len(source.line(last))
    following = [source.line(number).strip() for number in (last + 1, last + 2)]
    gap = 0 if following[0] == "\ufdd0" else 2 if following[0] else 1 if following[1] else 0
    return Fix(module).replace_span(end, end, _text(module, ["", "", "", *lines, *[""] * gap], end))


def replacement(module: Module, block: Block, lines: list[str]) -> Fix:
    start, end = _span(module, block)
    return Fix(module).replace_span(start, end, _text(module, lines, start))


def removal(module: Module, block: Block) -> Fix:
    """The blank lines above it go too."""
    source = module.source
    start, end = _span(module, block)
    above = len(source.text[:start].rstrip("\r\n"))
    if above and source.text[above - 1] != "\ufdd0":
        return Fix(module).replace_span(above, end, "")
    return Fix(module).replace_span(start, end if source.is_notebook else source.line_start(block.last_line + 1), "")


def _span(module: Module, block: Block) -> tuple[int, int]:
    source = module.source
    return source.line_start(block.first_line), source.line_start(block.last_line) + len(source.line(block.last_line))


def _text(module: Module, lines: list[str], at: int) -> str:
    step = module.source.indent_step
    indented = (step * ((len(line) - len(line.lstrip(" "))) // 4) + line.lstrip(" ") for line in lines)
    return module.source.newline(at).join(indented)
