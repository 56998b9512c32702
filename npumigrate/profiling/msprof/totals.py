"""Separates a table's tasks from the total rows that a spreadsheet has added, whatever their label."""

from __future__ import annotations

import heapq
import math
import re
from collections.abc import Callable, Iterator

from npumigrate.profiling.msprof.table import Row, Table

_NO_OP = re.compile(r"((grand )?total|sum|合计|总计|总和)?[:：]?", re.IGNORECASE)
# Totals are among the longest rows, so only this many are held back and memory does not grow with the table.
_ROWS_HELD = 50
# Where no row has details, a sum of fewer rows may well be chance.
_LEAST_ADDED = 3
# A spreadsheet saves a number as it shows it, rounded.
_TOLERANCE = 1e-3


class TaskRows:
    """Gives each task's row and duration, and counts the other rows.

    A row is bare if it has none of a task's details. A total is a bare row that is the sum of the other rows, or of
    the group above it. It may stand anywhere, so the longest bare rows are held back until the sum is known.
    """

    def __init__(self, table: Table, name: str, duration: str, core: str, *details: str) -> None:
        self._table = table
        self._name, self._core = table.text(name), table.text(core)
        self._details: list[Callable[[Row], str]] = [table.text(column) for column in details]
        self._duration = table.microseconds(duration, required=True)
        self.totals = 0
        self.unmeasured = 0

    def __iter__(self) -> Iterator[tuple[Row, float]]:
        held: list[tuple[float, int, Row]] = []
        detailed_us = group_us = bare_us = 0.0
        bare_rows = 0
        for row in self._table:
            duration, core = self._duration(row), self._core(row)
            if not core and _NO_OP.fullmatch(self._name(row)):
                self.totals += 1
            elif duration is None:
                self.unmeasured += 1
            elif core or any(detail(row) for detail in self._details):
                detailed_us += duration
                group_us += duration
                yield row, duration
            elif _is_sum(duration, group_us):
                self.totals += 1
                group_us = 0.0
            else:
                bare_us += duration
                bare_rows += 1
                heapq.heappush(held, (duration, self._table.line, row))
                if len(held) > _ROWS_HELD:
                    duration, self._table.line, row = heapq.heappop(held)
                    yield row, duration
        for duration, line, row in held:
            can_add_all = detailed_us or bare_rows > _LEAST_ADDED
            if _is_sum(duration, detailed_us) or (can_add_all and _is_sum(duration, detailed_us + bare_us - duration)):
                self.totals += 1
            else:
                self._table.line = line
                yield row, duration


def _is_sum(duration: float, others: float) -> bool:
    return others > 0 and math.isclose(duration, others, rel_tol=_TOLERANCE)
