"""Edits that add or remove whole statements, in the file's own indentation and line endings."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from npumigrate.engine.edits import Edit, Order, Unfixable
from npumigrate.semantics.module import Module
from npumigrate.source.text import Source

_SUPPRESSION_LINE = re.compile(r"\s*#\s*npumigrate:\s*ignore(?!-)")
_NOT_INLINE = re.compile(r"(?:if|for|while|try|with|def|class)\b|[\s@]|.*#")


def has_room_before(source: Source, statement: ast.stmt) -> bool:
    """Whether whole lines can go above a statement."""
    return source.starts_its_line(statement) and not _is_elif(source, statement)


def before(module: Module, statement: ast.stmt, lines: Sequence[str], order: Order) -> Edit:
    source = module.source
    if _is_elif(source, statement):
        raise Unfixable("no statement can stand before an `elif`")
    if not source.starts_its_line(statement):
        start = source.span(statement)[0]
        return Edit(start, start, _inline(lines) + "; ", order)
    line = source.first_line(statement)
    indent = source.indent(line)
    # A suppression comment stays with the statement that it is about.
    while line > 1 and _SUPPRESSION_LINE.match(source.line(line - 1)):
        line -= 1
    start = source.line_start(line)
    newline = source.newline(start)
    return Edit(start, start, "".join(_indented(source, indent, text) + newline for text in lines), order)


def after(module: Module, statement: ast.stmt, lines: Sequence[str], order: Order) -> Edit:
    source = module.source
    while _is_elif(source, statement):
        statement = module.statement(module.parent(statement))
    end = source.span(statement)[1]
    if not (source.starts_its_line(statement) and source.ends_its_line(statement)):
        return Edit(end, end, "; " + _inline(lines), order)
    last = source.position(end)[0]
    end = source.line_start(last) + len(source.line(last))
    indent, newline = source.indent(statement.lineno), source.newline(end)
    text = "".join(newline + _indented(source, indent, line) for line in lines)
    return Edit(end, end, text, order, -len(indent))


def removal(module: Module, statement: ast.stmt, removed: set[ast.stmt]) -> Edit:
    """Its comment stays, and `pass` takes the place of the last statement of a block that empties."""
    source = module.source
    start, end = source.span(statement)
    block = module.block_of(statement)
    empties = statement is block[-1] and all(sibling in removed for sibling in block)
    if empties or not (has_room_before(source, statement) and source.ends_its_line(statement)):
        return Edit(start, end, "pass")
    last = source.position(end)[0]
    line_end = source.line_start(last) + len(source.line(last))
    if "#" in source.text[end:line_end]:
        return Edit(start, source.text.index("#", end), "")
    next_line = source.line_start(last + 1)
    # The line break after a notebook cell is not the cell's to remove.
    ends_cell = source.is_notebook and source.line(last + 1) == "\ufdd0"
    return Edit(source.line_start(source.first_line(statement)), line_end if ends_cell else next_line, "")


def removal_of_name(module: Module, alias: ast.alias) -> Edit:
    """One of several names in an import, with its comma. Comments stay."""
    source = module.source
    names: list[ast.alias] = getattr(module.parent(alias), "names", [])
    index = names.index(alias)
    start, end = source.span(alias)
    if comma := re.compile(r"[ \t]*,[ \t]*").match(source.text, end):
        return Edit(start, comma.end(), "")
    previous = source.span(names[index - 1])[1] if index else start
    # A comment in between means brackets, where the comma may stay.
    return Edit(start if "#" in source.text[previous:start] else previous, end, "")


def _is_elif(source: Source, statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and source.text.startswith("elif", source.span(statement)[0])


def _inline(lines: Sequence[str]) -> str:
    code = [line for line in lines if line and not line.startswith("#")]
    if any(_NOT_INLINE.match(line) for line in code):
        raise Unfixable("the statement shares its line with other code")
    return "; ".join(code)


def _indented(source: Source, indent: str, line: str) -> str:
    """Rules write four spaces a level; the file may use something else."""
    code = line.lstrip(" ")
    levels, extra = divmod(len(line) - len(code), 4)
    return indent + source.indent_step * levels + " " * extra + code if code else ""
