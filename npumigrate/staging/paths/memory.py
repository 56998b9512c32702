"""Assignments that can be taken back, so that both sides of a branch start from the same state."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from npumigrate.staging.paths.values import Frame, Record, Values, either

_Slot = tuple[Frame | Record, str]


class Memory:
    def __init__(self) -> None:
        # What each slot held when the innermost branch began. None for a slot that is new since.
        self._before: dict[_Slot, Values | None] = {}

    def store(self, holder: Frame | Record, name: str, values: Values) -> None:
        self._before.setdefault((holder, name), holder.fields.get(name))
        holder.fields[name] = values

    def branch(self, sides: Sequence[Callable[[], object]]) -> None:
        """Take each side in turn. Afterwards a slot holds whatever any of them left in it."""
        outer = self._before
        outcomes: dict[_Slot, list[Values]] = {}
        for side in sides:
            self._before = {}
            side()
            for (holder, name), old in self._before.items():
                outer.setdefault((holder, name), old)
                if old is not None:
                    outcomes.setdefault((holder, name), []).append(holder.fields[name])
                    holder.fields[name] = old
        self._before = outer
        for (holder, name), found in outcomes.items():
            holder.fields[name] = either(found if len(found) == len(sides) else [holder.fields[name], *found])

    @contextmanager
    def for_good(self) -> Iterator[None]:
        """A module is loaded once, whichever branch imports it first."""
        outer, self._before = self._before, {}
        yield
        self._before = outer
