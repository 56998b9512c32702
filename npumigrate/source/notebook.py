"""Reads a notebook's code cells, and writes changed lines back into its JSON without reformatting it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from npumigrate.errors import NpumigrateError
from npumigrate.source.text import CELL_BREAK

Span = tuple[int, int]

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class Cell:
    number: int  # among all cells, from 1, as an editor counts them
    code: str
    span: Span  # of its source value in the JSON text


class Notebook:
    def __init__(self, text: str) -> None:
        self._text = text
        try:
            self.cells = list(self._code_cells()) if text.strip() else []
        except json.JSONDecodeError as error:
            raise NpumigrateError(f"not a notebook: invalid JSON at line {error.lineno}: {error.msg}") from None
        except (KeyError, TypeError, AttributeError, RecursionError):
            raise NpumigrateError("not a notebook: it has no list of cells with source text") from None
        self.code = CELL_BREAK.join(cell.code for cell in self.cells)
        if any(CELL_BREAK.strip() in cell.code for cell in self.cells):
            raise NpumigrateError("a cell holds the non-character U+FDD0; remove it")

    def with_code(self, code: str) -> str:
        """The JSON text with the cells holding `code`."""
        pieces, position = [], 0
        for cell, new_code in zip(self.cells, code.split(CELL_BREAK), strict=True):
            if new_code != cell.code:
                pieces += [self._text[position : cell.span[0]], self._source_json(cell, new_code)]
                position = cell.span[1]
        return "".join([*pieces, self._text[position:]])

    def _code_cells(self) -> Iterator[Cell]:
        document = _DECODER.decode(self._text)
        metadata = document.get("metadata") or {}
        is_python = "python" in str((metadata.get("kernelspec") or {}).get("language") or "python").lower()
        has_worksheets = "cells" not in document  # notebook format 3
        del document  # its outputs may be large
        top = dict(self._members(self._skip(0)))
        sheets = [top]
        if has_worksheets:
            sheets = [dict(self._members(start)) for start, _ in self._items(top["worksheets"][0])]
        starts = [start for sheet in sheets for start, _ in self._items(sheet["cells"][0])]
        for number, start in enumerate(starts, 1):
            members = dict(self._members(start))
            span = members.get("source") or members.get("input")
            if is_python and span and self._value(members["cell_type"]) == "code":
                yield Cell(number, self._value(span), span)

    def _value(self, span: Span) -> str:
        return "".join(_DECODER.raw_decode(self._text, span[0])[0] or "")

    def _skip(self, position: int) -> int:
        """The position after any white space."""
        match = _SPACE.match(self._text, position)
        return match.end() if match else position

    def _items(self, start: int) -> Iterator[Span]:
        """The spans of an array's values, or of an object's keys and values in turn."""
        if self._text[start] not in "[{":
            raise TypeError
        position = self._skip(start + 1)
        while self._text[position] not in "]}":
            end = _DECODER.raw_decode(self._text, position)[1]
            yield position, end
            position = self._skip(end)
            if self._text[position] in ",:":
                position = self._skip(position + 1)

    def _members(self, start: int) -> Iterator[tuple[str, Span]]:
        spans = list(self._items(start))
        return ((self._value(key), value) for key, value in zip(spans[::2], spans[1::2], strict=False))

    def _source_json(self, cell: Cell, code: str) -> str:
        """The JSON for a cell's new code, in the form that the cell had: one string, or a list of lines."""
        start, end = cell.span
        ascii_only = self._text[start:end].isascii() and not cell.code.isascii()
        lines = re.findall(r"[^\n]*\n|[^\n]+", code)
        if self._text[start] != "[":
            old = re.findall(r"(?:[^\\]|\\[^n])*\\n|.+", self._text[start + 1 : end - 1], re.DOTALL)
            kept = _keeping_spelling([f'"{line}"' for line in old], lines, ascii_only)
            return '"' + "".join(line[1:-1] for line in kept) + '"'
        spans = list(self._items(start))
        opening, closing = self._text[start : spans[0][0]], self._text[spans[-1][1] : end]
        kept = _keeping_spelling([self._text[first:last] for first, last in spans], lines, ascii_only)
        return opening + self._separator(start, spans).join(kept) + closing

    def _separator(self, start: int, items: list[Span]) -> str:
        """The comma and white space between the items of the array at `start`."""
        if len(items) > 1:
            return self._text[items[0][1] : items[1][0]]
        if space := self._text[start + 1 : items[0][0]]:
            return "," + space
        return ", " if self._text[start - 1] == " " else ","


def _keeping_spelling(old_json: list[str], lines: list[str], ascii_only: bool) -> list[str]:
    """Each line as a JSON string; unchanged ones keep the escapes that they had."""
    new_json = [json.dumps(line, ensure_ascii=ascii_only) for line in lines]
    matcher = SequenceMatcher(None, [_DECODER.decode(line) for line in old_json], lines, autojunk=False)
    for old, new, size in matcher.get_matching_blocks():
        new_json[new : new + size] = old_json[old : old + size]
    return new_json
