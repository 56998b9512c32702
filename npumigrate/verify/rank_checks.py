"""Runs a job of several ranks, and gathers what that shows."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from npumigrate.execution.findings import RunFinding, Severity
from npumigrate.verify.checks import rank_files, rank_samples, rank_update
from npumigrate.verify.checks.ranks import BY_HAND, WITH_HELPERS, check_broadcast, check_ranks
from npumigrate.verify.jobs import Job, Runner, VerifyRequest
from npumigrate.verify.recording import Recording
from npumigrate.verify.versions import Versions

# Returns why a run failed, if it did. It takes the ranks, the subject of the message, and the severity.
FindFault = Callable[[list[Recording], str, Severity], RunFinding | None]


@dataclass
class JobReport:
    # What was shown to hold, of "equal-weights", "equal-steps", "different-samples", "one-saver" and "same-update".
    shown: list[str] = field(default_factory=list)
    steps: int = 0
    # The steps that one process repeated.
    replayed: list[int] = field(default_factory=list)
    findings: list[RunFinding] = field(default_factory=list)

    def add(self, findings: Iterable[RunFinding], *shows: str) -> bool:
        """Add the findings of a check. If it has none, it shows these things, and the result is True."""
        found = list(findings)
        self.findings += found
        if not found:
            self.shown += shows
        return not found


def first_run_probes(request: VerifyRequest) -> dict[str, dict[str, object]]:
    """On a device, fetching a batch would keep the input from being offloaded."""
    return {"rank_shares": {}} if request.ranks > 1 and request.backend != "npu" else {}


def check_job(request: VerifyRequest, runner: Runner, first_run: list[Recording], fault_of: FindFault) -> JobReport:
    """`first_run` is the migrated run that was compared with the original: the whole job, or one process."""
    versions, count = request.versions, request.ranks
    if left := _left_on_one_device(versions):
        return JobReport(findings=[left])
    is_proved = versions.is_distributed and request.backend != "npu" and len(first_run) == 1
    ranks = first_run
    if len(ranks) != count:
        probes = first_run_probes(request)
        if is_proved:
            probes.update(seeding={"same_shuffles": True}, step_capture={})
        (ranks,) = runner.run(Job(f"{count} ranks", is_reference=False, ranks=count, inspects=False, probes=probes))
    report = JobReport(steps=len(ranks[0].steps))
    if fault := fault_of(ranks, "The migrated job", "error"):
        report.findings.append(fault)
        return report
    remedies = WITH_HELPERS if versions.is_distributed and not versions.has_strategy else BY_HAND
    agree = report.add(check_ranks(ranks, remedies), "equal-weights", "equal-steps")
    if not is_proved:
        # A job that was written by hand may sample at random, and give each rank a folder of its own.
        report.add(rank_samples.check_same_batches(ranks))
        report.add(rank_samples.check_shuffles(ranks[0], "warning"))
        report.add(rank_files.check_shared_files(ranks, ["checkpoint"]))
        return report
    samples = rank_samples.check_samples(ranks, first_run[0], splits_batches=not versions.has_strategy)
    report.add([*rank_samples.check_shuffles(ranks[0], "error"), *samples], "different-samples")
    report.add(rank_files.check_one_saver(ranks), "one-saver")
    report.add(rank_files.check_shared_files(ranks, ["file"]))
    if agree:
        report.add(check_broadcast(ranks[0], remedies))
    # One more run would not change the verdict.
    if not any(finding.severity == "error" for finding in report.findings):
        _check_update(report, runner, ranks, versions.has_strategy, fault_of)
    return report


def _left_on_one_device(versions: Versions) -> RunFinding | None:
    """Such a script would run N times side by side, and one with a seed would even end with equal weights."""
    notes = [note for file in versions.rewrites if file.path == versions.script for note in file.findings]
    if versions.is_distributed or not any(note.rule == "distribute" for note in notes):
        return None
    message = "--distribute left this program on one device, so there is no job of ranks to run."
    return RunFinding("not-distributed", "error", message, "Run npumigrate --distribute on it to see why.")


def _check_update(
    report: JobReport, runner: Runner, ranks: list[Recording], has_strategy: bool, fault_of: FindFault
) -> None:
    probes = {"step_replay": {"steps": rank_update.steps_to_replay(ranks)}}
    job = Job(f"{len(ranks)} batches in one process", is_reference=False, ranks=1, inspects=False, probes=probes)
    ((replay,),) = runner.run(job)
    # It usually ends before a step of its own.
    fault = fault_of([replay], "The process that repeats the job's steps", "inconclusive")
    if fault and fault.rule != "no-training":
        report.findings.append(fault)
        return
    report.replayed = [record["step"] for record in rank_update.replayed_steps(replay)]
    report.add(rank_update.check_update(ranks, replay, has_strategy), "same-update")
    report.add(rank_update.natural_differences(ranks, replay))
