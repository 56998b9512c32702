"""A forgiving tokenizer for Python 2 and 3 alike. The standard library's refuses old syntax."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

OPENING, CLOSING = frozenset("([{"), frozenset(")]}")

# Compiled on first use, because most runs do not need it.
_TOKEN = r"""(?xs)
    (?P<comment>\#[^\r\n]*)
  | (?P<string>[uUbBrRfF]{0,2}(?:
        '''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''
      | \"\"\"[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*\"\"\"
      | '[^'\\\r\n]*(?:\\(?:\r\n|.)[^'\\\r\n]*)*'
      | "[^"\\\r\n]*(?:\\(?:\r\n|.)[^"\\\r\n]*)*"))
  | (?P<number>0[xXoObB][\da-fA-F_]+[lL]?|(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?[jJlL]?)
  | (?P<name>\w+)
  | (?P<continuation>\\(?:\r\n|\r|\n))
  | (?P<newline>\r\n|\r|\n)
  | (?P<operator><>|>>=?|<<=?|\*\*=?|//=?|->|[-+*/%&|^<>=!@]=|[^ \t\f])
"""


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def tokens(text: str, start: int = 0) -> Iterator[Token]:
    for match in re.compile(_TOKEN).finditer(text, start):
        yield Token(match.lastgroup or "", match.group(), match.start())


def logical_lines(text: str, start: int = 0) -> Iterator[list[Token]]:
    """The code tokens of each statement line, joined across brackets and backslashes."""
    line: list[Token] = []
    depth = 0
    for token in tokens(text, start):
        if token.kind == "newline":
            if line and depth <= 0:
                yield line
                line, depth = [], 0
        elif token.kind not in ("comment", "continuation"):
            if token.text in OPENING:
                depth += 1
            elif token.text in CLOSING:
                depth -= 1
            line.append(token)
    if line:
        yield line


def with_depth(line: list[Token]) -> Iterator[tuple[Token, int]]:
    """Each token with the number of brackets around it. A bracket does not count itself or its partner."""
    depth = 0
    for token in line:
        if token.text in CLOSING:
            depth -= 1
        yield token, depth
        if token.text in OPENING:
            depth += 1
