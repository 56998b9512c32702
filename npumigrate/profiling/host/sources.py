"""The user's source lines behind a profile."""

from __future__ import annotations

import ast
import functools
import re
import warnings
from pathlib import Path

from npumigrate.errors import NpumigrateError
from npumigrate.execution.records import Location
from npumigrate.source.encoding import decode_text


def source_line(where: Location) -> str:
    return "".join(re.split("\r\n?|\n", _source(where.file))[where.line - 1 : where.line]).strip()


def statement_at(file: str, line: int) -> Location:
    """Its first line. Python 3.7 puts a call that spans lines on its last."""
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
