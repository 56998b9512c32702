"""Text to a syntax tree, for whichever Python the text was written in."""

from __future__ import annotations

import ast
import re
import sys
import warnings
from enum import IntEnum

from npumigrate.errors import NpumigrateError
from npumigrate.source.lexer import Token, logical_lines, with_depth

TOO_DEEP = "is nested too deeply to parse; split the longest expression"
# Python 3.10 has no recursion check here, and crashes on a chain some ten times as long as this.
_LONGEST_CHAIN = 10_000


class Dialect(IntEnum):
    """The newest Python that takes a file."""

    PYTHON2 = 2
    PYTHON36 = 36
    CURRENT = 37


def parse(text: str) -> tuple[ast.Module, str, Dialect]:
    """Return the tree, the text that it was parsed from (line for line the same), and the dialect."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        # Bytes that could not be decoded stand in the text as surrogates, which `ast` refuses.
        text = re.sub("[\ud800-\udfff]", "?", text)
    if "\0" in text:
        raise NpumigrateError("holds NUL bytes, so it is not Python source; save it as UTF-8")
    _refuse_long_chains(text)
    try:
        return _tree(text), text, Dialect.CURRENT
    except SyntaxError as error:
        line, message = error.lineno, error.msg

    # Files that this Python can parse do not pay for this import.
    from npumigrate.source.python2 import shadow_of_python2, shadow_of_python36

    for dialect, shadow_of in ((Dialect.PYTHON36, shadow_of_python36), (Dialect.PYTHON2, shadow_of_python2)):
        shadow = shadow_of(text)
        try:
            return _tree(shadow), shadow, dialect
        except SyntaxError as error:
            # The dialect that reads furthest is most likely the file's own.
            if (error.lineno or 0) > (line or 0):
                line, message = error.lineno, error.msg
    if "too many" in message:
        raise NpumigrateError(f"line {line} {TOO_DEEP}")
    raise NpumigrateError(f"syntax error at line {line}: {message}")


def first_error_line(text: str) -> int:
    """Where this Python stops reading a text that an older one takes."""
    try:
        _tree(text.replace("\r\n", "\n").replace("\r", "\n"))
    except (SyntaxError, ValueError) as error:
        return getattr(error, "lineno", None) or 1
    return 1


def _tree(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (RecursionError, MemoryError):
        raise NpumigrateError(TOO_DEEP) from None


def _refuse_long_chains(text: str) -> None:
    if sys.version_info >= (3, 11) or len(text) < 2 * _LONGEST_CHAIN:
        return
    for line in logical_lines(text):
        lengths: dict[int, int] = {}
        for token, depth in with_depth(line):
            if token.text in (",", ";"):
                lengths[depth] = 0
            else:
                lengths[depth] = lengths.get(depth, 0) + _operators_in(token)
            lengths[depth + 1] = 0
            if lengths[depth] > _LONGEST_CHAIN:
                raise NpumigrateError(TOO_DEEP)


def _operators_in(token: Token) -> int:
    if token.kind == "operator":
        return 1
    if token.kind == "string" and "f" in token.text[:2].lower().strip("'\""):
        return len(token.text) // 8  # an estimate: an f-string hides its expressions inside one token
    return 0
