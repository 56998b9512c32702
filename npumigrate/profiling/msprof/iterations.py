"""How long an iteration takes, and how long the device waits between two."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from npumigrate.profiling.msprof.table import open_table

_TIMES = ("iterationtime", "dataaugbound", "fptobptime", "iterationrefresh")
_Times = list[float | None]


@dataclass(frozen=True)
class Iterations:
    """Means, without the first iteration, in which the graph is compiled."""

    count: int
    mean_us: float
    gap_us: float | None
    forward_backward_us: float | None = None
    refresh_us: float | None = None


def read_step_trace(paths: list[Path]) -> Iterations | None:
    """Of the model that ran most often: the others initialize, evaluate or save."""
    models: dict[tuple[object, ...], dict[float, _Times]] = defaultdict(dict)
    for path in paths:
        with open_table(path) as table:
            number, model, device = (
                table.amount("iterationid"),
                table.text("modelid"),
                table.text("device_id"),
            )
            readers = [table.microseconds(name, required=True) for name in _TIMES]
            for row in table:
                if (iteration := number(row)) is not None:
                    models[model(row), device(row), path.parent][iteration] = [read(row) for read in readers]
    if not models:
        return None
    training = max(models, key=lambda key: (len(models[key]), _mean(row[0] for row in models[key].values()) or 0))
    rows = [
        times
        for key, iterations in models.items()
        if key[0] == training[0]
        for _, times in sorted(iterations.items())[1:]
        if times[0]
    ]
    if not rows:
        return None
    mean, *parts = (_mean(column) for column in zip(*rows, strict=True))
    return Iterations(len(rows), mean or 0.0, *parts)


def from_step_spans(steps: dict[tuple[str, float], tuple[float, float]]) -> Iterations | None:
    """For a task table that says which step each task belongs to."""
    pairs = [
        (end - previous_end, max(0.0, start - previous_end))
        for (earlier, (_, previous_end)), (later, (start, end)) in pairwise(sorted(steps.items()))
        if later == (earlier[0], earlier[1] + 1) and end > previous_end
    ]
    if not pairs:
        return None
    return Iterations(len(pairs), fmean(whole for whole, _ in pairs), fmean(gap for _, gap in pairs))


def _mean(values: Iterable[float | None]) -> float | None:
    measured = [value for value in values if value is not None]
    return fmean(measured) if measured else None
