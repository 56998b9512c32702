"""Assignments that can be taken back, so that both sides of a branch start from the same state."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from npumigrate.staging.paths.values import Foreign, Frame, Record, Values, either

_Slot = tuple[Frame | Record, str]
_Block = Sequence[ast.stmt]


class Memory:
    def __init__(self) -> None:
        # What each slot held when the innermost branch began: None for a slot that is new since. Outside any branch,
        # nothing is recorded.
        self._before: dict[_Slot, Values | None] | None = None
        # Goes up when a global, a field or a closure's variable changes, except from one library object to another.
        self.version = 0

    def store(self, holder: Frame | Record, name: str, values: Values) -> None:
        if self._before is not None:
            self._before.setdefault((holder, name), holder.fields.get(name))
        if holder.is_shared:
            for value in values + holder.fields.get(name, ()):
                if type(value) is not Foreign:
                    self.version += 1
                    break
        holder.fields[name] = values

    def branch(self, walk: Callable[[_Block, Frame], bool], sides: Sequence[_Block], frame: Frame) -> None:
        """Walks each side in turn. Afterwards a slot holds whatever any of them left in it."""
        outer = self._before
        outcomes: dict[_Slot, list[Values]] = {}
        first_version = self.version
        for side in sides:
            if not side:
                continue
            changed = self._before = {}
            walk(side, frame)
            for slot, old in changed.items():
                if outer is not None:
                    outer.setdefault(slot, old)
                if old is not None:
                    holder, name = slot
                    outcomes.setdefault(slot, []).append(holder.fields[name])
                    holder.fields[name] = old
            if self.version != first_version:
                self.version += 1  # taking a change back is a change too
        self._before = outer
        for (holder, name), found in outcomes.items():
            if len(found) < len(sides):
                found.insert(0, holder.fields[name])
            holder.fields[name] = either(found)

    @contextmanager
    def permanently(self) -> Iterator[None]:
        """Keeps the assignments made inside. A module is loaded once, whichever branch imports it first."""
        outer, self._before = self._before, None
        yield
        self._before = outer
