"""What a verification found."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from npumigrate.execution.findings import RunFinding
from npumigrate.verify.checks.precision import Rounding
from npumigrate.verify.checks.staging import Staging
from npumigrate.verify.comparison import Divergence
from npumigrate.verify.jobs import Request
from npumigrate.verify.trace import Series, Trace, paired

Verdict = Literal["pass", "fail", "inconclusive"]
Agreement = Literal["identical", "within-tolerance", "different", "not-compared"]
EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 2}


@dataclass(frozen=True)
class Metric:
    """What each run gave at one step, or None where it gave nothing there."""

    name: str
    step: int
    reference: float | None
    migrated: float
    rounded: float | None

    def loss_of(self, value: float | None) -> float | None:
        """What a benchmark calls the accuracy loss: the value minus the reference's."""
        return None if value is None or self.reference is None else value - self.reference


@dataclass
class Result:
    request: Request
    # Rank 0 of each run.
    migrated: Trace
    reference: Trace | None = None
    rounded: Trace | None = None
    rounding: Rounding | None = None
    precision_mode: str | None = None
    agreement: Agreement = "not-compared"
    tolerance: float | None = None
    divergence: Divergence | None = None
    # The step at which the reference has a short batch that the migrated run lacks.
    dropped_step: int | None = None
    ranks_agree: bool | None = None
    staging: Staging | None = None
    import_fixes: list[Path] = field(default_factory=list)
    findings: list[RunFinding] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        severities = {finding.severity for finding in self.findings}
        return "fail" if "error" in severities else "inconclusive" if "inconclusive" in severities else "pass"

    @property
    def runs(self) -> dict[str, Trace]:
        """By their titles, those that trained."""
        runs = {"reference": self.reference, "migrated": self.migrated}
        runs.update({self.rounding.name: self.rounded} if self.rounding else {})
        return {title: trace for title, trace in runs.items() if trace and trace.steps}

    def counterpart(self, series: Series, trace: Trace | None) -> Series | None:
        """What a series of the migrated run is in another."""
        pairs = paired(self.migrated, trace) if trace else []
        return next((theirs for ours, theirs in pairs if ours is series), None)

    @property
    def last_compared_step(self) -> int:
        """The last that both runs made, and before a dropped batch, after which they see other data."""
        steps = [len(trace.steps) for trace in (self.migrated, self.reference) if trace and trace.steps]
        return min(*steps, self.dropped_step - 1) if self.dropped_step else min(steps, default=0)

    @property
    def metrics(self) -> list[Metric]:
        return [self._metric(series) for series in self.migrated.series if series.numbers]

    def _metric(self, series: Series) -> Metric:
        counterparts = (self.counterpart(series, trace) for trace in (self.reference, self.rounded))
        reference, rounded = (found.curve if found else {} for found in counterparts)
        curve, last = series.curve, self.last_compared_step
        step = max(curve, key=lambda step: (step in reference, step <= last or not series.training, step))
        return Metric(series.title, step, reference.get(step), curve[step], rounded.get(step))
