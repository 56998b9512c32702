"""Rehearses the job: checks that its inputs come from OBS, and that its results reach OBS."""

from __future__ import annotations

from dataclasses import dataclass, field

from npumigrate.execution.findings import RunFinding
from npumigrate.verify.checks.staging.inputs import check_inputs, unstaged_inputs, used_downloads
from npumigrate.verify.checks.staging.rehearsal import Rehearsal
from npumigrate.verify.checks.staging.results import check_results, checkpoint_uploads, lost_results
from npumigrate.verify.transfers import Download, Transfer


@dataclass(frozen=True)
class StagingReport:
    # The downloads that the script then read.
    downloads: list[Download] = field(default_factory=list)
    # The uploads that held a checkpoint.
    uploads: list[Transfer] = field(default_factory=list)
    # The user's files that the run read, and that no download brings.
    unstaged_inputs: list[str] = field(default_factory=list)
    # The files that the run wrote, and that no upload took.
    lost_results: list[str] = field(default_factory=list)
    findings: list[RunFinding] = field(default_factory=list)


def check_staging(job: Rehearsal) -> StagingReport:
    if not job.is_for_modelarts:
        return StagingReport()
    inputs, lost = unstaged_inputs(job), lost_results(job)
    findings = [*check_inputs(job, inputs), *check_results(job, lost)]
    return StagingReport(used_downloads(job), checkpoint_uploads(job, lost), inputs, lost, findings)
