"""What a verification found."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from npumigrate.execution.findings import RunFinding
from npumigrate.verify.checks.precision import Rounding
from npumigrate.verify.checks.staging import StagingReport
from npumigrate.verify.comparison import Divergence
from npumigrate.verify.jobs import VerifyRequest
from npumigrate.verify.placement.forecast import Forecast
from npumigrate.verify.rank_checks import JobReport
from npumigrate.verify.recording import Curve, Recording, Series, paired

Verdict = Literal["pass", "fail", "inconclusive"]
Agreement = Literal["identical", "within-tolerance", "different", "not-compared"]
EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 2}


@dataclass(frozen=True)
class Metric:
    """The value of one metric in each run, at one step. It is None for a run that has no value at that step."""

    name: str
    step: int
    reference: float | None
    migrated: float
    rounded: float | None

    def accuracy_loss(self, value: float | None) -> float | None:
        """Return the value minus the reference's value."""
        return None if value is None or self.reference is None else value - self.reference


@dataclass
class VerifyResult:
    request: VerifyRequest
    # Rank 0 of each run.
    migrated: Recording
    reference: Recording | None = None
    rounded: Recording | None = None
    rounding: Rounding | None = None
    precision_mode: str | None = None
    placement: Forecast | None = None
    agreement: Agreement = "not-compared"
    tolerance: float | None = None
    divergence: Divergence | None = None
    # The step at which the reference has a short batch that the migrated run lacks.
    dropped_step: int | None = None
    # None with one rank.
    job: JobReport | None = None
    staging: StagingReport = field(default_factory=StagingReport)
    # For each file of the reference that was old code, the rules that converted it.
    conversions: dict[Path, list[str]] = field(default_factory=dict)
    findings: list[RunFinding] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        severities = {finding.severity for finding in self.findings}
        if "error" in severities:
            return "fail"
        if "inconclusive" in severities:
            return "inconclusive"
        return "pass"

    @property
    def runs(self) -> dict[str, Recording]:
        """The runs that made a training step, by title."""
        runs = {"reference": self.reference, "migrated": self.migrated}
        if self.rounding:
            runs[self.rounding.name] = self.rounded
        return {title: recording for title, recording in runs.items() if recording and recording.steps}

    def curves_in(self, recording: Recording | None) -> dict[Series, Curve]:
        """For each series of the migrated run, the curve of the same tensor in another run."""
        if recording is None:
            return {}
        return {ours: theirs.curve for ours, theirs in paired(self.migrated, recording)}

    @property
    def last_compared_step(self) -> int:
        """The last step that both runs made on the same data. After a dropped batch their data differs."""
        limits = [recording.last_step for recording in (self.migrated, self.reference) if recording and recording.steps]
        if self.dropped_step:
            limits.append(self.dropped_step - 1)
        return min(limits, default=0)

    @property
    def metrics(self) -> list[Metric]:
        reference_curves, rounded_curves = self.curves_in(self.reference), self.curves_in(self.rounded)
        return [
            self._metric(series, reference_curves.get(series, {}), rounded_curves.get(series, {}))
            for series in self.migrated.series
            if series.numbers
        ]

    def _metric(self, series: Series, reference: Curve, rounded: Curve) -> Metric:
        """Use the last step that the reference also has. For a training metric, prefer one before a dropped batch."""
        curve = series.curve
        steps = [step for step in curve if step in reference] or list(curve)
        if series.training:
            last = self.last_compared_step
            steps = [step for step in steps if step <= last] or steps
        step = max(steps)
        return Metric(series.title, step, reference.get(step), curve[step], rounded.get(step))
