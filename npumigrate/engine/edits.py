"""Replacements of spans of text: which can be made together, and where positions end up."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Hashable, Iterable
from enum import IntEnum
from typing import NamedTuple


class Order(IntEnum):
    """Of several insertions at one offset, the lower comes first."""

    CLOSER = 0
    ARGUMENT = 1
    AFTER_STATEMENT = 2
    IMPORT = 3
    DEFINITION = 4
    BEFORE_STATEMENT = 5
    OPENER = 6
    REPLACEMENT = 7


class Edit(NamedTuple):
    start: int
    end: int
    text: str
    order: Order = Order.REPLACEMENT
    nesting: int = 0  # decides between edits of one order


class Unfixable(Exception):
    """An edit cannot be made safely. The message finishes the sentence "..., because"."""


class Reservations:
    """The parts of a text that accepted fixes have taken."""

    def __init__(self) -> None:
        self._spans: list[tuple[int, int]] = []
        self._claims: set[Hashable] = set()

    def take(self, edits: list[Edit], claims: set[Hashable]) -> bool:
        if claims & self._claims or any(self._overlaps(edit) for edit in edits):
            return False
        self._claims |= claims
        for edit in edits:
            insort(self._spans, (edit.start, edit.end))
        return True

    def _overlaps(self, edit: Edit) -> bool:
        before = bisect_left(self._spans, (edit.end, edit.end))
        return before > 0 and self._spans[before - 1][1] > edit.start


class Splice:
    """A text with edits made, and the way between old and new offsets."""

    def __init__(self, text: str, edits: Iterable[Edit]) -> None:
        def place(numbered: tuple[int, Edit]) -> tuple[int, ...]:
            number, edit = numbered
            sequence = -number if edit.order is Order.CLOSER else number
            return edit.start, edit.end, edit.order, edit.nesting, sequence

        pieces, copied, length = [], 0, 0
        self._old: list[tuple[int, int]] = []
        self._new: list[tuple[int, int]] = []
        for _, edit in sorted(enumerate(edits), key=place):
            if edit.start < copied:
                raise ValueError("two edits of one fix overlap")
            pieces += [text[copied : edit.start], edit.text]
            length += edit.start - copied
            self._old.append((edit.start, edit.end))
            self._new.append((length, length + len(edit.text)))
            length += len(edit.text)
            copied = edit.end
        self.text = "".join([*pieces, text[copied:]])

    def forward(self, offset: int) -> int:
        return _carried(offset, self._old, self._new)

    def back(self, offset: int) -> int:
        return _carried(offset, self._new, self._old)

    def is_new(self, offset: int) -> bool:
        """Whether an edit wrote the character at an offset of the new text."""
        index = bisect_right(self._new, offset, key=lambda span: span[0]) - 1
        return index >= 0 and offset < self._new[index][1]


def _carried(offset: int, here: list[tuple[int, int]], there: list[tuple[int, int]]) -> int:
    """An offset in the other version of a text, given the edited spans in each. One inside a span goes to its start."""
    index = bisect_right(here, offset, key=lambda span: span[0]) - 1
    if index < 0:
        return offset
    return there[index][0] if offset < here[index][1] else there[index][1] + offset - here[index][1]
