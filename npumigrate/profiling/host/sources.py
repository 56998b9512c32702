"""The user's source lines behind a profile."""

from __future__ import annotations

import ast
import functools
import warnings
from pathlib import Path

from npumigrate.errors import NpumigrateError
from npumigrate.execution.records import Location
from npumigrate.source.encoding import decode_text
from npumigrate.source.text import split_lines


def source_line(where: Location) -> str:
    """The code on a line, or "" if the file no longer has that line."""
    lines = split_lines(_source(where.file))
    return lines[where.line - 1].strip() if 1 <= where.line <= len(lines) else ""


def statement_at(file: str, line: int) -> Location:
    """Where the statement on a line starts. Python 3.7 reports a call that spans lines at its last line."""
    return Location(file, _first_lines(file).get(line, line))


@functools.cache
def _source(file: str) -> str:
    try:
        return decode_text(Path(file).read_bytes())
    except (OSError, NpumigrateError):
        return ""


@functools.cache
def _first_lines(file: str) -> dict[int, int]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(_source(file))
    except (SyntaxError, ValueError, RecursionError):
        return {}
    # The walk gives outer statements first, so inner ones replace them.
    return {
        line: node.lineno
        for node in ast.walk(tree)
        if isinstance(node, ast.stmt | ast.ExceptHandler)
        for line in range(node.lineno, (node.end_lineno or 0) + 1)
    }
