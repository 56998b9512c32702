"""What changed between two exports."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import median

from npumigrate.profiling.msprof.export import Export
from npumigrate.profiling.msprof.tasks import Tally


@dataclass(frozen=True)
class TimeChange:
    name: str
    baseline_us: float
    current_us: float

    @property
    def delta_us(self) -> float:
        return self.current_us - self.baseline_us


@dataclass(frozen=True)
class Comparison:
    baseline: Export
    totals: list[TimeChange]
    # The greatest change first.
    op_types: list[TimeChange]
    notes: list[str]


def compare(baseline: Export, current: Export) -> Comparison:
    old, new = baseline.tasks, current.tasks
    totals: list[TimeChange] = []
    op_types: list[TimeChange] = []
    notes = [f"Baseline: {note}" for note in baseline.notes]
    if baseline.has_tasks and current.has_tasks:
        totals.append(TimeChange("computing", old.computing.total_us, new.computing.total_us))
        both_detailed = "op_summary" in baseline.files and "op_summary" in current.files
        if both_detailed and (old.communication or new.communication):
            totals.append(TimeChange("communication", old.communication_us, new.communication_us))
        for kind in sorted(old.types.keys() | new.types.keys()):
            old_tally, new_tally = old.types.get(kind, Tally()), new.types.get(kind, Tally())
            op_types.append(TimeChange(kind, old_tally.total_us, new_tally.total_us))
        notes += _unequal_work(old.types, new.types)
    before, after = baseline.iterations, current.iterations
    if before and after:
        totals.append(TimeChange("iteration", before.mean_us, after.mean_us))
        if before.gap_us is not None and after.gap_us is not None:
            totals.append(TimeChange("iteration gap", before.gap_us, after.gap_us))
    if not totals:
        notes.append("The two exports have no table in common, so nothing could be compared.")
    return Comparison(baseline, totals, sorted(op_types, key=lambda change: -abs(change.delta_us)), notes)


def _unequal_work(old: dict[str, Tally], new: dict[str, Tally]) -> list[str]:
    ratios = [new[kind].count / old[kind].count for kind in old.keys() & new.keys() if old[kind].count]
    if not ratios:
        return ["The two runs have no op type in common: they may be of different models."]
    if abs(median(ratios) - 1) < 0.05:
        return []
    return [
        f"This run has about {median(ratios):.2g} times the baseline's tasks of each type. "
        "If it covers another number of steps, the totals differ for that reason."
    ]
