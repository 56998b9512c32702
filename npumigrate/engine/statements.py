"""Edits that add or remove whole statements, in the file's own indentation and line endings."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from npumigrate.engine.edits import Edit, Order, Unfixable
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import Function, index_in
from npumigrate.source.lexer import CLOSING, OPENING, tokens
from npumigrate.source.text import Source

_SUPPRESSION_LINE = re.compile(r"\s*#\s*npumigrate:\s*ignore(?!-)")
_NOT_INLINE = re.compile(r"(?:if|for|while|try|with|def|class)\b|[\s@]|.*#")


def has_room_before(source: Source, statement: ast.stmt) -> bool:
    """Whether whole lines can go above a statement."""
    return source.starts_its_line(statement) and not is_elif(source, statement)


def before(module: Module, statement: ast.stmt, lines: Sequence[str], order: Order) -> Edit:
    source = module.source
    if is_elif(source, statement):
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
    while is_elif(source, statement):
        statement = module.statement(module.parent(statement))
    end = source.span(statement)[1]
    if not (source.starts_its_line(statement) and source.ends_its_line(statement)):
        return Edit(end, end, "; " + _inline(lines), order)
    last = source.position(end)[0]
    end = _line_end(source, last)
    indent, newline = source.indent(statement.lineno), source.newline(end)
    text = "".join(newline + _indented(source, indent, line) for line in lines)
    # Where a block ends with its parent, lines for the inner one come first.
    return Edit(end, end, text, order, nesting=-len(indent))


def above_comments(module: Module, statement: ast.stmt, lines: Sequence[str]) -> Edit:
    """Like `before`, but a comment right above the statement stays with it."""
    source = module.source
    block = module.block_of(statement)
    index = index_in(block, statement)
    previous = block[index - 1] if index else None
    is_simple = previous and not isinstance(previous, ast.Import | ast.ImportFrom) and not hasattr(previous, "body")
    if previous and is_simple and not source.is_notebook:
        between = [source.line(line).strip() for line in range((previous.end_lineno or 0) + 1, statement.lineno)]
        if any(line.startswith("#") for line in between):
            return after(module, previous, lines if between[0] else ["", *lines], Order.AFTER_STATEMENT)
    return before(module, statement, lines, Order.BEFORE_STATEMENT)


def block_after(
    module: Module, statement: ast.stmt | None, lines: Sequence[str], order: Order, or_before: ast.stmt
) -> Edit:
    """Top-level lines, set off by two blank lines. They go above `or_before` if they cannot follow the statement."""
    source = module.source
    if statement is None or not source.ends_its_line(statement):
        return before(module, or_before, [*lines, "", ""], order)
    last = statement.end_lineno or statement.lineno
    if source.ends_cell(last):
        blank_lines = 0
    elif source.line(last + 1).strip():
        blank_lines = 2
    elif source.line(last + 2).strip():
        blank_lines = 1
    else:
        blank_lines = 0
    end, next_line = _line_end(source, last), source.line_start(last + 1)
    text = _joined(source, ["", "", *lines, *[""] * blank_lines], end)
    if next_line == end:  # the file has no final line break
        return Edit(end, end, source.newline(end) + text, order)
    return Edit(next_line, next_line, text + source.newline(end), order)


def replacement(module: Module, old: Sequence[ast.stmt], lines: Sequence[str]) -> Edit:
    """For statements that follow one another in a block."""
    source = module.source
    start, end = source.span(old[0])[0], source.span(old[-1])[1]
    if not (source.starts_its_line(old[0]) and source.ends_its_line(old[-1])):
        return Edit(start, end, _inline(lines))
    return Edit(start, end, _joined(source, lines, start, source.indent(old[0].lineno)).lstrip())


def replacement_of_lines(source: Source, first: int, last: int, lines: Sequence[str]) -> Edit:
    start = source.line_start(first)
    return Edit(start, _line_end(source, last), _joined(source, lines, start))


def removal_of_lines(source: Source, first: int, last: int) -> Edit:
    """The blank lines above them go too."""
    above = first - 1
    while above and not source.line(above).strip():
        above -= 1
    if above and not source.starts_cell(above + 1):
        return Edit(_line_end(source, above), _line_end(source, last), "")
    end = _line_end(source, last) if source.is_notebook else source.line_start(last + 1)
    return Edit(source.line_start(first), end, "")


def removal_of_definition(source: Source, definition: ast.stmt) -> Edit:
    """Of the two blank lines below it, one stays."""
    last = definition.end_lineno or definition.lineno
    if not source.line(last + 1).strip() and not source.line(last + 2).strip():
        last += 1
    return removal_of_lines(source, source.first_line(definition), last)


def addition_of_parameter(source: Source, function: Function, parameter: str) -> Edit:
    """After the last positional parameter."""
    signature = function.args
    if not signature.args:
        start = source.text.index("(", source.span(function)[0]) + 1
        return Edit(start, start, f"{parameter}, " if signature.kwarg else parameter)
    last = signature.defaults[-1] if signature.defaults else signature.args[-1]
    # Go past any brackets around a default value.
    depth = 0
    end = source.span(last)[1]
    for token in tokens(source.text, source.span(function)[0]):
        if token.start >= end and depth == 1:
            break
        depth += (token.text in OPENING) - (token.text in CLOSING)
        if token.text in CLOSING:
            end = max(end, token.end)
    return Edit(end, end, f", {parameter}")


def removal(module: Module, statement: ast.stmt, removed: set[ast.stmt]) -> Edit:
    """The statement's comment stays. If its block would be empty, or it shares its line, it becomes `pass`."""
    source = module.source
    start, end = source.span(statement)
    block = module.block_of(statement)
    empties = statement is block[-1] and block is not module.tree.body and removed.issuperset(block)
    if empties or not (has_room_before(source, statement) and source.ends_its_line(statement)):
        return Edit(start, end, "pass")
    last = source.position(end)[0]
    line_end = _line_end(source, last)
    if "#" in source.text[end:line_end]:
        return Edit(start, source.text.index("#", end), "")
    # The line break after a notebook cell is not the cell's to remove.
    end = line_end if source.ends_cell(last) else source.line_start(last + 1)
    return Edit(source.line_start(source.first_line(statement)), end, "")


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


def is_elif(source: Source, statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and source.text.startswith("elif", source.span(statement)[0])


def _inline(lines: Sequence[str]) -> str:
    code = [line for line in lines if line and not line.startswith("#")]
    if any(_NOT_INLINE.match(line) for line in code):
        raise Unfixable("the statement shares its line with other code")
    return "; ".join(code)


def _line_end(source: Source, line: int) -> int:
    return source.line_start(line) + len(source.line(line))


def _joined(source: Source, lines: Sequence[str], at: int, indent: str = "") -> str:
    if indent or source.indent_step != "    ":
        lines = [_indented(source, indent, line) for line in lines]
    return source.newline(at).join(lines)


def _indented(source: Source, indent: str, line: str) -> str:
    """Rules write four spaces a level; the file may use something else."""
    code = line.lstrip(" ")
    levels, extra = divmod(len(line) - len(code), 4)
    return indent + source.indent_step * levels + " " * extra + code if code else ""
