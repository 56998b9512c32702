"""The numbers of one process, arranged for comparing. simulator/tracing.py records them."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from npumigrate.execution.records import Outcome, Record


@dataclass
class Series:
    """One tensor through a run. An evaluation has the number of the last training step before it."""

    name: str
    label: str
    is_loss: bool
    training: bool
    # Read while the step changes it, as a global step is: TensorFlow gives the value before or after.
    races: bool = False
    digests: dict[int, list[int]] = field(default_factory=dict)
    # Empty unless the tensor is one floating-point number.
    numbers: dict[int, list[float]] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.label if self.training else f"{self.label} (evaluation)"

    @property
    def curve(self) -> dict[int, float]:
        return {step: numbers[-1] for step, numbers in self.numbers.items()}


class Trace:
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.runs = outcome.events("run")
        self.steps = [run for run in self.runs if run["training"]]
        # By step; step 0 is before the first update.
        self.variables: dict[int, Record] = {record["step"]: record for record in outcome.events("weights")}

    @cached_property
    def series(self) -> list[Series]:
        found: dict[tuple[str, bool], Series] = {}
        for run in self.runs:
            for value in run["values"]:
                fresh = Series(value["name"], value["label"], value["loss"], run["training"])
                series = found.setdefault((fresh.name, fresh.training), fresh)
                series.races |= value["races"]
                series.digests.setdefault(run["step"], []).append(value["digest"])
                if value["number"] is not None:
                    series.numbers.setdefault(run["step"], []).append(value["number"])
        return _labelled(list(found.values()))

    @property
    def losses(self) -> list[Series]:
        return [series for series in self.series if series.is_loss and series.numbers]

    @property
    def final_weights(self) -> dict[str, list[float]]:
        """A checksum and a mean magnitude for each. The steps of a GAN update different ones."""
        return {name: facts for record in self.variables.values() for name, facts in record["weights"].items()}

    @property
    def step_seconds(self) -> float | None:
        """Without the first step of each graph, which includes preparing it."""
        seen: set[int] = set()
        warm = []
        for step in self.steps:
            if step["graph"] in seen:
                warm.append(step["seconds"])
            seen.add(step["graph"])
        return fmean(warm) if warm else None

    def first_not_finite(self) -> tuple[int, str] | None:
        """The first step at which a loss or a weight is NaN or infinite, and which."""
        numbers = [(step, loss.label, number) for loss in self.losses for step, number in loss.curve.items()]
        for step, record in self.variables.items():
            numbers += [(step, name, size) for name, (_, size) in record["weights"].items()]
        broken = [(step, name) for step, name, number in numbers if not math.isfinite(number)]
        return min(broken, key=lambda item: item[0], default=None)


def _labelled(found: list[Series]) -> list[Series]:
    losses = [series for series in found if series.is_loss]
    if len(losses) == 1:
        loss = losses[0]
        # Frameworks fetch the loss again, under another name.
        found = [series for series in found if series is loss or not _repeats(series, loss)]
        for series in found:
            series.label = "loss" if series.name == loss.name else series.label
    counts = Counter(series.title for series in found if series.numbers)
    for series in found:
        if counts[series.title] > 1 and not (series.is_loss and len(losses) == 1):
            series.label = series.name.removesuffix(":0")
    return sorted(found, key=lambda series: (not series.is_loss, not series.training))


def _repeats(series: Series, other: Series) -> bool:
    same = all(other.digests.get(step) == digests for step, digests in series.digests.items())
    return same and series.training


def paired(ours: Trace, theirs: Trace) -> list[tuple[Series, Series]]:
    """By name, and then, because an added op shifts TensorFlow's numbered names, by label and by order."""
    left, right = list(ours.series), list(theirs.series)
    pairs = []
    for key in (
        lambda series: (series.name, series.label, series.is_loss),
        lambda series: series.label,
        lambda series: series.name,
        lambda series: series.is_loss or id(series),
    ):
        for series in list(left):
            match = next((s for s in right if s.training == series.training and key(s) == key(series)), None)
            if match:
                pairs.append((series, match))
                left.remove(series)
                right.remove(match)
    return sorted(pairs, key=lambda pair: ours.series.index(pair[0]))
