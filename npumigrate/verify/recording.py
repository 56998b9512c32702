"""The losses, fetched values and weights of one process, arranged for comparison."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from npumigrate.execution import events
from npumigrate.execution.events import VariableState
from npumigrate.execution.file_use import FileUse
from npumigrate.execution.records import Outcome

# A number for each step.
Curve = Mapping[int, float]


@dataclass(eq=False)
class Series:
    """The values of one tensor, by step. An evaluation has the number of the last training step before it."""

    name: str
    label: str
    is_loss: bool
    training: bool
    digests: dict[int, list[int]] = field(default_factory=dict)
    # Empty unless the tensor is one floating-point number.
    numbers: dict[int, list[float]] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.label if self.training else f"{self.label} (evaluation)"

    @property
    def curve(self) -> Curve:
        return {step: numbers[-1] for step, numbers in self.numbers.items()}


class NotFinite(NamedTuple):
    step: int
    # The loss or weight.
    name: str


class Recording:
    def __init__(self, outcome: Outcome, files: FileUse) -> None:
        self.outcome = outcome
        self.files = files
        self.runs = outcome.events(events.RUN)
        self.steps = [run for run in self.runs if run["training"]]
        # By step; step 0 is before the first update.
        self.variables = {record["step"]: record for record in outcome.events(events.WEIGHTS)}

    @property
    def last_step(self) -> int:
        """The number of training steps. On a real device, one item of `steps` may be a whole loop."""
        return self.steps[-1]["step"] if self.steps else 0

    @property
    def loop_lengths(self) -> list[int]:
        """How many steps the device trains in one call, for the training runs that loop."""
        runs = self.outcome.events(events.DEVICE_LOOP)
        return sorted({run["loaded"] or run["option"] for run in runs if run["loops"] and run["training"]})

    @property
    def checkpoint_steps(self) -> list[int]:
        """The steps after which a checkpoint was saved, without those that a timer chose."""
        return sorted({record["step"] for record in self.outcome.events(events.CHECKPOINT_SAVED)})

    @cached_property
    def series(self) -> list[Series]:
        found: dict[tuple[str, bool], Series] = {}
        for run in self.runs:
            for value in run["values"]:
                fresh = Series(value["name"], value["label"], value["loss"], run["training"])
                series = found.setdefault((fresh.name, fresh.training), fresh)
                series.digests.setdefault(run["step"], []).append(value["digest"])
                if value["number"] is not None:
                    series.numbers.setdefault(run["step"], []).append(value["number"])
        return _labelled(list(found.values()))

    @property
    def losses(self) -> list[Series]:
        return [series for series in self.series if series.is_loss and series.numbers]

    @property
    def initial_weights(self) -> dict[str, VariableState]:
        return self.variables[0]["weights"] if 0 in self.variables else {}

    @cached_property
    def final_weights(self) -> dict[str, VariableState]:
        """The last state of each weight. All steps are merged, because the steps of a GAN update different weights."""
        weights = {}
        for record in self.variables.values():
            weights.update(record["weights"])
        return weights

    @cached_property
    def distances(self) -> dict[str, float]:
        """How far each weight has moved by the end: the mean magnitude of its change."""
        distances = {}
        for record in self.variables.values():
            distances.update(record["moved"])
        return distances

    @property
    def has_changing_shapes(self) -> bool:
        """Whether the input of some training step has other shapes than that of the first."""
        shapes = [[tensor["shape"] for tensor in step["inputs"]] for step in self.steps]
        return any(step_shapes != shapes[0] for step_shapes in shapes)

    @property
    def step_seconds(self) -> float | None:
        """The mean time of a step. The first step of each graph is left out, because it includes preparation."""
        seen: set[int] = set()
        warm = []
        done = 0
        for step in self.steps:
            if step["graph"] in seen:
                # On a real device, one run may be a loop of several steps.
                warm.append(step["seconds"] / max(1, step["step"] - done))
            seen.add(step["graph"])
            done = step["step"]
        return fmean(warm) if warm else None

    def first_not_finite(self) -> NotFinite | None:
        """The first step at which a loss or a weight is NaN or infinite."""
        numbers = [(step, loss.label, number) for loss in self.losses for step, number in loss.curve.items()]
        for step, record in self.variables.items():
            numbers += [(step, name, size) for name, (_, size) in record["weights"].items()]
        broken = [NotFinite(step, name) for step, name, number in numbers if not math.isfinite(number)]
        return min(broken, key=lambda item: item.step, default=None)


def checksums(variables: dict[str, VariableState]) -> dict[str, float]:
    return {name: checksum for name, (checksum, _) in variables.items()}


def _labelled(all_series: list[Series]) -> list[Series]:
    """Give each series a distinct label, and sort them: losses first, and training before evaluation."""
    losses = [series for series in all_series if series.is_loss]
    only_loss = losses[0] if len(losses) == 1 else None
    if only_loss:
        # Frameworks fetch the loss again, under another name.
        all_series = [series for series in all_series if series is only_loss or not _repeats(series, only_loss)]
        for series in all_series:
            if series.name == only_loss.name:
                series.label = "loss"
    title_counts = Counter(series.title for series in all_series if series.numbers)
    for series in all_series:
        if title_counts[series.title] > 1 and series is not only_loss:
            series.label = series.name.removesuffix(":0")
    return sorted(all_series, key=lambda series: (not series.is_loss, not series.training))


def _repeats(series: Series, other: Series) -> bool:
    return series.training and all(other.digests.get(step) == digests for step, digests in series.digests.items())


# The ways to recognise a series in another run, best first. An added op shifts TensorFlow's numbered names.
_PAIRING_KEYS: tuple[Callable[[Series], Hashable], ...] = (
    lambda series: (series.name, series.label, series.is_loss),
    lambda series: series.label,
    lambda series: series.name,
    # The remaining losses are paired in order. No two other series have the same id.
    lambda series: "loss" if series.is_loss else id(series),
)


def paired(ours: Recording, theirs: Recording) -> list[tuple[Series, Series]]:
    """Pair each series of one run with the same tensor's series in another run."""
    partners: dict[Series, Series] = {}
    for key in _PAIRING_KEYS:
        taken = set(partners.values())
        free: dict[Hashable, list[Series]] = defaultdict(list)
        for series in theirs.series:
            if series not in taken:
                free[series.training, key(series)].append(series)
        for series in ours.series:
            candidates = free[series.training, key(series)]
            if candidates and series not in partners:
                partners[series] = candidates.pop(0)
    return [(series, partners[series]) for series in ours.series if series in partners]
