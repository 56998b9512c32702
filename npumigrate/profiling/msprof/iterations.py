"""How long an iteration takes, and how long the device waits between two."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from npumigrate.profiling.msprof.table import open_table


class _IterationTimes(NamedTuple):
    """One row of step_trace, in microseconds."""

    whole: float | None
    gap: float | None
    forward_backward: float | None
    refresh: float | None


# The column for each field of `_IterationTimes`.
_TIME_COLUMNS = ("iterationtime", "dataaugbound", "fptobptime", "iterationrefresh")


class _ModelRun(NamedTuple):
    model: str
    device: str
    folder: Path


@dataclass(frozen=True)
class Iterations:
    """Means, without the first iteration, in which the graph is compiled."""

    count: int
    mean_us: float
    gap_us: float | None
    forward_backward_us: float | None = None
    refresh_us: float | None = None


def read_step_trace(paths: list[Path]) -> Iterations | None:
    """The iterations of the model that ran most often. The other models initialize, evaluate or save."""
    runs = _times_by_run(paths)
    if not runs:
        return None
    training = max(runs, key=lambda run: (len(runs[run]), _mean(row.whole for row in runs[run].values()) or 0))
    rows = []
    for run, times in runs.items():
        if run.model == training.model:
            after_the_first = sorted(times)[1:]
            rows += [times[number] for number in after_the_first if times[number].whole]
    if not rows:
        return None
    return Iterations(
        count=len(rows),
        mean_us=_mean(row.whole for row in rows) or 0.0,
        gap_us=_mean(row.gap for row in rows),
        forward_backward_us=_mean(row.forward_backward for row in rows),
        refresh_us=_mean(row.refresh for row in rows),
    )


def _times_by_run(paths: list[Path]) -> dict[_ModelRun, dict[float, _IterationTimes]]:
    """For each model on each device, the times of each iteration by its number."""
    runs: dict[_ModelRun, dict[float, _IterationTimes]] = defaultdict(dict)
    for path in paths:
        with open_table(path) as table:
            number_of = table.amount("iterationid")
            model_of = table.text("modelid")
            device_of = table.text("device_id")
            readers = [table.microseconds(name, required=True) for name in _TIME_COLUMNS]
            for row in table:
                if (number := number_of(row)) is not None:
                    run = _ModelRun(model_of(row), device_of(row), path.parent)
                    runs[run][number] = _IterationTimes(*(read(row) for read in readers))
    return runs


def from_step_spans(steps: dict[tuple[str, float], tuple[float, float]]) -> Iterations | None:
    """Iterations from the start and end of each step, by device and step number, as some task tables give them."""
    lengths = []
    gaps = []
    for (device, number), (start, end) in sorted(steps.items()):
        if (device, number - 1) not in steps:
            continue
        _, previous_end = steps[device, number - 1]
        if end > previous_end:
            lengths.append(end - previous_end)
            gaps.append(max(0.0, start - previous_end))
    if not lengths:
        return None
    return Iterations(len(lengths), fmean(lengths), fmean(gaps))


def _mean(values: Iterable[float | None]) -> float | None:
    measured = [value for value in values if value is not None]
    return fmean(measured) if measured else None
