"""Parsed source text: where each node is, and the indentation and line endings that added code should use."""

from __future__ import annotations

import ast
import io
import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from npumigrate.source.encoding import Encoding
from npumigrate.source.lexer import tokens
from npumigrate.source.parsing import Dialect, first_error_line, parse

_LINE_END = re.compile(r"\r\n|\r|\n")
_INDENT = re.compile(r"[ \t\f]*")

# Joins a notebook's cells with a line of its own. Unicode reserves the character for a program's internal use.
CELL_BREAK = "\n\ufdd0\n"


def split_lines(text: str) -> list[str]:
    """Lines with their endings."""
    # `str.splitlines` also breaks at form feeds and U+2028, which Python does not.
    return io.StringIO(text, newline="").readlines()


def line_starts(text: str) -> list[int]:
    """The offset of each line. A text that ends with a line break has an empty last line."""
    lines = split_lines(text)
    if lines and not lines[-1].endswith(("\r", "\n")):
        lines.pop()
    return list(accumulate(map(len, lines), initial=0))


class CellText(NamedTuple):
    first_line: int
    text: str


def split_cells(text: str) -> list[CellText]:
    """The cells in a notebook's joined code."""
    cells = []
    line = 1
    for code in text.split(CELL_BREAK):
        cells.append(CellText(line, code))
        line += len(_LINE_END.findall(code + CELL_BREAK))
    return cells


def cell_index(cells: list[CellText], line: int) -> int:
    """The index of the cell that holds a line."""
    return bisect_right(cells, line, key=lambda cell: cell.first_line) - 1


class Source:
    """Offsets count characters of `text`, which keeps the file's own line endings."""

    def __init__(self, text: str, encoding: Encoding | None = None, is_notebook: bool = False) -> None:
        self.text = text
        self.encoding = encoding or Encoding()
        self.is_notebook = is_notebook
        # Notebook cells that are not valid Python, by their first line, with the cause.
        self.skipped_cells: dict[int, str] = {}
        if is_notebook:
            # Scripts do not pay for compiling the patterns of IPython's syntax.
            from npumigrate.source.cells import parse_cells

            self.tree, self._parsed, self.dialect, self.skipped_cells = parse_cells(self.cells)
        else:
            self.tree, self._parsed, self.dialect = parse(text)

    def with_text(self, text: str) -> Source:
        return Source(text, self.encoding, self.is_notebook)

    @cached_property
    def cells(self) -> list[CellText]:
        """A notebook's code cells. A script is one cell."""
        return split_cells(self.text) if self.is_notebook else [CellText(1, self.text)]

    def starts_cell(self, line: int) -> bool:
        """Whether the line before this one is a break between two cells."""
        return self._is_cell_break(line - 1)

    def ends_cell(self, line: int) -> bool:
        """Whether the line after this one is a break between two cells."""
        return self._is_cell_break(line + 1)

    def _is_cell_break(self, line: int) -> bool:
        return self.is_notebook and line >= 1 and self.line(line) == CELL_BREAK.strip()

    def same_cell(self, first: ast.stmt | ast.expr, second: ast.stmt | ast.expr) -> bool:
        """Whether two nodes start in the same cell. In a script they always do."""
        return cell_index(self.cells, first.lineno) == cell_index(self.cells, second.lineno)

    @cached_property
    def _line_starts(self) -> list[int]:
        return line_starts(self.text)

    @cached_property
    def _parsed_lines(self) -> list[str]:
        return self._parsed.split("\n")

    @property
    def first_old_line(self) -> int:
        """The first line that only an older Python takes."""
        if not self.is_notebook:
            return first_error_line(self.text)
        # In a notebook, this is the first print statement, which the shadow spells "pri_,".
        for line, parsed in enumerate(self._parsed_lines, 1):
            if parsed.count("pri_,") > self.line(line).count("pri_,"):
                return line
        return 1

    def line_start(self, line: int) -> int:
        """The offset of a line, counted from 1. Past the last line it is the end of the text."""
        return self._line_starts[line - 1] if line <= len(self._line_starts) else len(self.text)

    def line(self, line: int) -> str:
        return self.text[self.line_start(line) : self.line_start(line + 1)].rstrip("\r\n")

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of an offset, both counted from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def _offset(self, line: int, byte_column: int) -> int:
        parsed = self._parsed_lines[line - 1]
        column = byte_column if parsed.isascii() else len(parsed.encode()[:byte_column].decode(errors="ignore"))
        if self.dialect is Dialect.PYTHON2:
            column -= len(parsed) - len(self.line(line))  # expanded tabs
        return self._line_starts[line - 1] + column

    def span(self, node: ast.AST) -> tuple[int, int]:
        """Where a node starts and ends. Its own parentheses and a definition's decorators are outside."""
        located: Any = node
        return (
            self._offset(located.lineno, located.col_offset),
            self._offset(located.end_lineno, located.end_col_offset),
        )

    def code(self, node: ast.AST) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def first_line(self, statement: ast.stmt) -> int:
        """The line on which a statement starts, decorators included."""
        decorators = getattr(statement, "decorator_list", None)
        return int(decorators[0].lineno) if decorators else statement.lineno

    def indent(self, line: int) -> str:
        match = _INDENT.match(self.text, self.line_start(line))
        return match.group().rpartition("\f")[2] if match else ""

    def starts_its_line(self, statement: ast.stmt) -> bool:
        """False after a semicolon, and after the colon of `if x: y`."""
        line = statement.lineno
        if self.text[self.line_start(line) : self.span(statement)[0]].strip():
            return False
        return line == 1 or not self._is_continued(line - 1)

    def _is_continued(self, line: int) -> bool:
        """Whether a line ends with a backslash that is not part of a comment or a string."""
        return self.line(line).endswith("\\") and line in self._continued_lines

    @cached_property
    def _continued_lines(self) -> set[int]:
        lines = set()
        line = 1
        for token in tokens(self._parsed):
            if token.kind == "continuation":
                lines.add(line)
            line += token.text.count("\n")
        return lines

    def ends_its_line(self, statement: ast.stmt) -> bool:
        """True unless code follows, after a semicolon or a backslash."""
        end = self.span(statement)[1]
        rest = self.text[end : self.line_start(self.position(end)[0] + 1)].lstrip(" \t\f;").strip()
        return not rest or rest.startswith("#")

    def newline(self, offset: int) -> str:
        """The line ending in use around an offset."""
        line = self.position(offset)[0]
        match = _LINE_END.search(self.text, offset) or _LINE_END.search(self.text, self.line_start(max(line - 1, 1)))
        return match.group() if match else "\n"

    @cached_property
    def indent_step(self) -> str:
        """What the file adds for one level of indentation."""
        for statement in self.tree.body:
            body = getattr(statement, "body", None)
            if body and self.starts_its_line(body[0]):
                return self.indent(body[0].lineno)
        return "    "

    def literal(self, value: str) -> str:
        """A string literal for any text, valid in this file's encoding and Python."""
        escaped = "".join(self._escaped(character) for character in value)
        needs_unicode = any(not character.isascii() and not self._can_hold(character) for character in value)
        return f'u"{escaped}"' if needs_unicode else f'"{escaped}"'

    def _escaped(self, character: str) -> str:
        if character in '"\\':
            return "\\" + character
        if character.isprintable() and (character.isascii() or self._can_hold(character)):
            return character
        return ascii(character)[1:-1]

    def _can_hold(self, character: str) -> bool:
        """Whether a character that is not ASCII can be written into this file as it is."""
        if not (self.encoding.declared or self.is_notebook) and self._may_run_on_python2:
            return False  # Python 2 wants a coding line for anything but ASCII
        try:
            return character.isprintable() and bool(character.encode(self.encoding.codec))
        except UnicodeError:
            return False

    @cached_property
    def _may_run_on_python2(self) -> bool:
        if self.dialect is Dialect.PYTHON2:
            return True
        imports_future = any(
            isinstance(node, ast.ImportFrom) and node.module == "__future__" for node in self.tree.body
        )
        return imports_future and self.text.isascii()
