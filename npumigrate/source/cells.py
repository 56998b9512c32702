"""A notebook's code cells as one program, with IPython's own syntax hidden from the parser."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from functools import lru_cache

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
_ANY_IPYTHON_LINE = re.compile(_IPYTHON_LINE.pattern.replace("(?x)", "(?x)^"), re.MULTILINE)


def parse_cells(cells: Iterable[tuple[int, str]]) -> tuple[ast.Module, str, Dialect, dict[int, str]]:
    """Like `parse`, for cells with their first lines. Also returns why each unreadable cell was left out, by line."""
    shadows = []
    skipped = {}
    oldest = Dialect.CURRENT
    for first_line, text in cells:
        shadow, dialect, problem = _read_cell(text)
        shadows.append(shadow)
        oldest = min(oldest, dialect)
        if problem:
            skipped[first_line] = problem
    tree, shadow, _ = parse("\n \n".join(shadows))
    return tree, shadow, oldest, skipped


@lru_cache(maxsize=1024)
def _read_cell(text: str) -> tuple[str, Dialect, str | None]:
    """A cell's shadow, its dialect, and why it cannot be read. Most cells are the same after a round of edits."""
    # A CR at the end of a cell pairs up with the break's LF.
    code = (text + "\n").replace("\r\n", "\n").replace("\r", "\n")[:-1]
    try:
        _, shadow, dialect = parse(without_magics(code) + "\n")
    except NpumigrateError as error:
        return _blank(code), Dialect.CURRENT, str(error)
    return shadow[:-1], dialect, None


def _blank(code: str) -> str:
    return re.sub(r"[^\n]", " ", code)


def without_magics(code: str) -> str:
    """A cell's code with `%magic`, `!shell` and `name?` lines blanked out. Every position stays the same."""
    if magic := _CELL_MAGIC.match(code):
        if not _RUNS_PYTHON.match(magic[1]):
            return _blank(code)
        code = _blank(magic[0]) + code[magic.end() :]
    if not _ANY_IPYTHON_LINE.search(code):
        return code
    pieces = []
    copied = position = 0
    # A shell line may hold a lone quote or bracket, so reading starts afresh after each line.
    while line := next(logical_lines(code, position), None):
        position = line[-1].end
        match = _IPYTHON_LINE.match(code, code.rfind("\n", 0, line[0].start) + 1)
        if not (match and match.lastgroup) or match.start(match.lastgroup) < line[0].start:
            continue
        start, end = match.span(match.lastgroup)
        if match.lastgroup == "timed":
            replacement = "pass; "  # as long as "%time ", and the statement after it is still read
        else:
            replacement = "0" + _blank(code[start + 1 : end])  # keeps a block valid that holds nothing else
            position = match.end()
        pieces += [code[copied:start], replacement]
        copied = end
    return "".join([*pieces, code[copied:]])
