"""The totals of a run: how much changed, and whether the project is ready."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from npumigrate.engine.files import FileResult


class MigrationSummary(NamedTuple):
    changed: int
    unchanged: int
    failed: int
    applied: Counter[str]  # findings by rule
    blocking: Counter[str]
    advice: int
    opt_in: Counter[str]  # findings by flag
    copies: Counter[str]  # the scripts that gain a helper's code inline, by helper

    @property
    def ready(self) -> bool:
        return not self.failed and not self.blocking

    @property
    def has_manual_work(self) -> bool:
        return bool(self.blocking or self.advice)


def summarise(results: Sequence[FileResult]) -> MigrationSummary:
    statuses = Counter(result.status for result in results)
    notes = [note for result in results for note in result.findings]
    return MigrationSummary(
        statuses["changed"],
        statuses["unchanged"],
        statuses["failed"],
        Counter(note.rule for note in notes if note.fix == "applied"),
        Counter(note.rule for note in notes if note.blocking),
        sum(note.fix == "manual" and not note.blocking for note in notes),
        Counter(note.flag for note in notes if note.flag),
        Counter(name for result in results for name in result.inlined),
    )
