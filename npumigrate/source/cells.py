"""A notebook's code cells as one program, with IPython's own syntax hidden from the parser."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from npumigrate.errors import NpumigrateError
from npumigrate.source.lexer import logical_lines
from npumigrate.source.parsing import Dialect, parse

_RUNS_PYTHON = re.compile(r"%%(?:time|timeit|capture|prun)\b")
_CELL_MAGIC = re.compile(r"\s*(%%.*)")
_IPYTHON_LINE = re.compile(
    r"""(?x)[ \t]*(?:
        (?P<timed>%time[ ](?![ ]*[-%!]))
      | (?:[\w., ]+=[ ]*)?(?P<escape>[%!?](?:.*\\\n)*.*)
      | (?P<help>[\w.*]+\?\??[ ]*$)
      | (?P<bare>(?:pip|conda|cd|ls|cat|mkdir|rm|cp|mv)[ ]+(?!(?:if|in|is|or|and|not)\b)[\w/~.$-][^=\n]*$)
    )""",
    re.MULTILINE,
)


def parse_cells(cells: Iterable[tuple[int, str]]) -> tuple[ast.Module, str, Dialect, dict[int, str]]:
    """Like `parse`, for cells with their first lines. Also returns why each unreadable cell was left out, by line."""
    shadows = []
    skipped = {}
    oldest = Dialect.CURRENT
    for first_line, text in cells:
        # A CR at the end of a cell pairs up with the break's LF.
        code = (text + "\n").replace("\r\n", "\n").replace("\r", "\n")[:-1]
        try:
            _, shadow, dialect = parse(_without_magics(code) + "\n")
            shadows.append(shadow[:-1])
            oldest = min(oldest, dialect)
        except NpumigrateError as error:
            shadows.append(_blank(code))
            skipped[first_line] = str(error)
    tree, shadow, _ = parse("\n \n".join(shadows))
    return tree, shadow, oldest, skipped


def _blank(code: str) -> str:
    return re.sub(r"[^\n]", " ", code)


def _without_magics(code: str) -> str:
    if magic := _CELL_MAGIC.match(code):
        if not _RUNS_PYTHON.match(magic[1]):
            return _blank(code)
        code = _blank(magic[0]) + code[magic.end() :]
    pieces, copied, position = [], 0, 0
    # A shell line may hold a lone quote or bracket, so reading starts afresh after each line.
    while line := next(logical_lines(code, position), None):
        match = _IPYTHON_LINE.match(code, code.rfind("\n", 0, line[0].start) + 1)
        position = line[-1].end
        if match and match.lastgroup and match.start(match.lastgroup) >= line[0].start:
            position = position if match.lastgroup == "timed" else match.end()
            start, end = match.span(match.lastgroup)
            # A plain 0 keeps a block that holds nothing else valid.
            hidden = "pass; " if match.lastgroup == "timed" else "0" + _blank(code[start + 1 : end])
            pieces += [code[copied:start], hidden]
            copied = end
    return "".join([*pieces, code[copied:]])
