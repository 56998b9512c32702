"""Which lines differ between two versions, in time that grows with their length and not with its square."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple, TypeVar

Line = TypeVar("Line", str, bytes)

CONTEXT = 3
_FIRST_WINDOW = 16


class Change(NamedTuple):
    old_start: int
    old_end: int
    new_start: int
    new_end: int


def changes(old: Sequence[Line], new: Sequence[Line]) -> Iterator[Change]:
    """Edits are local, so after each one only a window is searched for the place where the two agree again."""
    at_old = at_new = 0
    while at_old < len(old) or at_new < len(new):
        if at_old < len(old) and at_new < len(new) and old[at_old] == new[at_new]:
            at_old, at_new = at_old + 1, at_new + 1
            continue
        gone, added = _distance_to_agreement(old, new, at_old, at_new)
        yield Change(at_old, at_old + gone, at_new, at_new + added)
        at_old, at_new = at_old + gone, at_new + added


def _distance_to_agreement(old: Sequence[Line], new: Sequence[Line], at_old: int, at_new: int) -> tuple[int, int]:
    size = _FIRST_WINDOW
    while True:
        ours, theirs = old[at_old : at_old + size], new[at_new : at_new + size]
        is_all = len(ours) < size and len(theirs) < size
        added = _lines_before(ours, theirs)
        # The same lines may stand again further down, when it is really the first one that was replaced.
        if added and not 0 < _lines_before(ours[1:], theirs) <= added:
            return 0, added
        blocks = [block for block in SequenceMatcher(None, ours, theirs, False).get_matching_blocks() if block.size]
        # Blank lines alone agree by chance.
        if is_all or any(line.strip() for block in blocks for line in ours[block.a : block.a + block.size]):
            return (blocks[0].a, blocks[0].b) if blocks else (len(ours), len(theirs))
        size *= 4


def _lines_before(old: Sequence[Line], new: Sequence[Line]) -> int:
    """How many lines were put before the old ones, if the next few of those follow unchanged."""
    head = old[:CONTEXT]
    return next((count for count in range(1, len(new)) if head and new[count : count + CONTEXT] == head), 0)


def hunks(old: Sequence[Line], new: Sequence[Line]) -> list[list[Change]]:
    """Changes whose context lines touch are one hunk."""
    groups: list[list[Change]] = []
    for change in changes(old, new):
        if groups and change.old_start - groups[-1][-1].old_end <= 2 * CONTEXT:
            groups[-1].append(change)
        else:
            groups.append([change])
    return groups


class Row(NamedTuple):
    mark: str  # " ", "-" or "+"
    old_index: int
    new_index: int


def rows(hunk: list[Change], old_length: int) -> Iterator[Row]:
    """A hunk's lines with their context, by their index in each version."""
    at_old = max(hunk[0].old_start - CONTEXT, 0)
    for change in hunk:
        shift = change.new_start - change.old_start
        yield from (Row(" ", index, index + shift) for index in range(at_old, change.old_start))
        yield from (Row("-", index, change.new_start) for index in range(change.old_start, change.old_end))
        yield from (Row("+", change.old_end, index) for index in range(change.new_start, change.new_end))
        at_old = change.old_end
    shift = hunk[-1].new_end - at_old
    yield from (Row(" ", index, index + shift) for index in range(at_old, min(at_old + CONTEXT, old_length)))
