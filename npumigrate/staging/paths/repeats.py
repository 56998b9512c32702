"""Saves walking a function again where that would show nothing new.

A model calls the same few helpers many times, with other tensors and other names:

    x = conv(x, "conv1")
    x = conv(x, "conv2")

If the first walk of `conv` had no effect and returned only a library's object, the second call gets the same result.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import TypeGuard

from npumigrate.staging.paths.values import (
    CallValues,
    Closure,
    Constant,
    Foreign,
    Items,
    Text,
    Value,
    Values,
    truth_of,
)


class Repeats:
    def __init__(self) -> None:
        self._results: dict[tuple[Closure, int], dict[Hashable, Values]] = {}

    def find(self, function: Closure, given: CallValues, memory_version: int) -> Values | None:
        """Returns the result of a similar call, made while the memory was as it is now."""
        known = self._results.get((function, memory_version))
        return known.get(_outline(given)) if known else None

    def add(self, function: Closure, given: CallValues, memory_version: int, result: Values) -> None:
        """Records a walk that had no effect, unless its result could be another one for other arguments."""
        passed = tuple(value.name for value in given.flattened() if _is_library_result(value))
        for value in result:
            is_independent = type(value) is Foreign and not value.name.startswith(passed)
            if not is_independent and type(value) is not Constant:
                return
        self._results.setdefault((function, memory_version), {})[_outline(given)] = result


def _is_library_result(value: Value) -> TypeGuard[Foreign]:
    return type(value) is Foreign and value.name.endswith("()")


def _outline(given: CallValues) -> Hashable:
    """Returns all that can steer a walk that has no effect."""
    named = tuple([(name, _outline_of(values)) for name, values in given.named])
    return tuple(map(_outline_of, given.positional)), named, given.is_open


def _outline_of(values: Values, is_in_list: bool = False) -> Hashable:
    outline: list[Hashable] = []
    for value in values:
        if _is_library_result(value):
            outline.append(Foreign)
        elif type(value) is Text:
            outline.append((Text, truth_of((value,))))
        elif type(value) is Items and not is_in_list:
            items = tuple([_outline_of(item, is_in_list=True) for item in value.items])
            outline.append((Items, value.is_exact, items))
        else:
            outline.append(value)
    return frozenset(outline)
