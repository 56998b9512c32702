"""The lines that differ between two versions of a text, found by `difflib` and grouped into hunks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import AnyStr, NamedTuple

_CONTEXT_LINES = 3
# difflib's time grows with the square of its input or faster, so it gets a window of lines at a time.
_WINDOW_LINES = 150
# Fewer matching lines than this may be blank lines that match by chance.
_CONVINCING_MATCHES = 40


class Change(NamedTuple):
    """`old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


class Hunk(NamedTuple):
    """Changes that are near each other, and the lines that they cover with their context."""

    changes: list[Change]
    extent: Change


def changes(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> Iterator[Change]:
    at_old = at_new = 0
    matches: list[tuple[int, int]] = []
    while at_old < len(old) or at_new < len(new):
        if at_old < len(old) and at_new < len(new) and old[at_old] == new[at_new]:
            at_old += 1
            at_new += 1
            continue
        matches = [(in_old, in_new) for in_old, in_new in matches if in_old >= at_old and in_new >= at_new]
        if not matches:
            matches = _after_long_insertion(old, new, at_old, at_new) or _next_matches(old, new, at_old, at_new)
        old_end, new_end = matches[0]
        yield Change(at_old, old_end, at_new, new_end)
        at_old, at_new = old_end, new_end


def _after_long_insertion(
    old: Sequence[AnyStr], new: Sequence[AnyStr], at_old: int, at_new: int
) -> list[tuple[int, int]]:
    """The match where `old` goes on after a long run of added lines, if that is the change here."""
    growth = (len(new) - at_new) - (len(old) - at_old)
    following = old[at_old : at_old + _CONTEXT_LINES]
    if growth < _WINDOW_LINES or not following:
        return []
    for end in range(at_new, at_new + growth + 1):
        if new[end] == following[0] and new[end : end + len(following)] == following:
            added, known = new[at_new:end], set(old)
            is_mostly_new = 2 * sum(line in known for line in added) < len(added)
            return [(at_old, end)] if len(added) >= _WINDOW_LINES and is_mostly_new else []
    return []


def _next_matches(old: Sequence[AnyStr], new: Sequence[AnyStr], at_old: int, at_new: int) -> list[tuple[int, int]]:
    """The indexes in `old` and `new` of the next lines that both have. The ends of the two also count as a match."""
    size = _WINDOW_LINES
    while True:
        matcher = SequenceMatcher(None, old[at_old : at_old + size], new[at_new : at_new + size])
        matches: list[tuple[int, int]] = []
        for in_old, in_new, length in matcher.get_matching_blocks():
            matches += [(at_old + in_old + index, at_new + in_new + index) for index in range(length)]
        if at_old + size >= len(old) and at_new + size >= len(new):
            return [*matches, (len(old), len(new))]
        if len(matches) >= _CONVINCING_MATCHES:
            # Near the window's edge, a line's real match may be outside the window.
            return matches[: len(matches) // 2]
        size *= 2


def hunks(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> Iterator[Hunk]:
    groups: list[list[Change]] = []
    for change in changes(old, new):
        if groups and change.old_start - groups[-1][-1].old_end <= 2 * _CONTEXT_LINES:
            groups[-1].append(change)
        else:
            groups.append([change])
    for group in groups:
        first, last = group[0], group[-1]
        above = min(_CONTEXT_LINES, first.old_start)
        below = min(_CONTEXT_LINES, len(old) - last.old_end)
        extent = Change(first.old_start - above, last.old_end + below, first.new_start - above, last.new_end + below)
        yield Hunk(group, extent)


def marked_lines(hunk: Hunk, old: Sequence[AnyStr], new: Sequence[AnyStr]) -> list[tuple[str, AnyStr]]:
    """Each line of a hunk, after its mark: " ", "-" or "+"."""
    lines = []
    position = hunk.extent.old_start
    for change in hunk.changes:
        lines += [(" ", line) for line in old[position : change.old_start]]
        lines += [("-", line) for line in old[change.old_start : change.old_end]]
        lines += [("+", line) for line in new[change.new_start : change.new_end]]
        position = change.old_end
    return lines + [(" ", line) for line in old[position : hunk.extent.old_end]]
