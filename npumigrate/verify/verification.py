"""Runs the reference and the migrated program, and gathers the findings that make the verdict."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from npumigrate.execution.endings import check_ending
from npumigrate.execution.findings import RunFinding, Severity, distinct
from npumigrate.execution.launch import scratch_folder
from npumigrate.execution.session_checks import check_session
from npumigrate.verify.checks.batches import check_evaluation, dropped_step
from npumigrate.verify.checks.code import left_by_the_rewriter, unchecked_sessions
from npumigrate.verify.checks.graph import check_graphs
from npumigrate.verify.checks.precision import check_precision, precision_mode, rounding_for
from npumigrate.verify.checks.ranks import check_ranks
from npumigrate.verify.checks.staging import check_staging, downloads_to_replay
from npumigrate.verify.comparison import Divergence, beyond_tolerance, diverges
from npumigrate.verify.jobs import Job, OnProgress, Request, Runner
from npumigrate.verify.result import Result
from npumigrate.verify.trace import Trace
from npumigrate.verify.versions import Versions

NPU_TOLERANCE = 0.05
# For loss scaling and the NPU's own ops, which compute the same thing in another order.
INEXACT_TOLERANCE = 1e-4
_DISTRIBUTED = re.compile(rb"^[^#\n]*\b(import|from)\s+(horovod|hccl|npu_bridge)\b", re.M)
_HOROVOD = re.compile(rb"^[^#\n]*\b(import|from)\s+horovod\b", re.M)
_SEVERITIES = ("error", "inconclusive", "warning", "note")

Ranks = list[Trace]


def verify(request: Request, on_progress: OnProgress = lambda title, steps: None) -> Result:
    with scratch_folder() as scratch:
        result = _Verification(request, Runner(request, scratch, on_progress)).run()
    result.findings = sorted(distinct(result.findings), key=lambda found: _SEVERITIES.index(found.severity))
    return result


class _Verification:
    def __init__(self, request: Request, runner: Runner) -> None:
        self._request, self._runner = request, runner
        original = request.versions.original
        self._compares = original is not None and not request.versions.are_the_same
        # An original for one process sees other batches than a job does, so it is compared with one rank.
        distributed = original is not None and any(map(_DISTRIBUTED.search, original.files.values()))
        ranks = request.ranks if distributed or not self._compares else 1
        self._migrated_job, self._reference_job = Job("migrated", False, ranks), Job("reference", True, ranks)
        self._excused: tuple[str, str] | None = None

    def run(self) -> Result:
        migrated, reference = self._first_runs()
        result = Result(self._request, migrated[0], reference[0] if reference else None)
        result.import_fixes = list(self._runner.import_fixes)
        result.findings += left_by_the_rewriter(self._request.versions)
        fault, reference_fault = self._report_faults(result, migrated, reference)
        result.findings += [
            found
            for rank in migrated
            for session in rank.outcome.sessions
            if session.ran
            for found in check_session(session)
        ]
        result.findings += unchecked_sessions(self._request.versions, migrated[0].outcome.sessions)
        if not fault:
            result.findings += _with_one_rank(self._request)
            result.findings += _without_a_reference(self._request.versions)
            self._check_training(result, migrated)
            if reference and not reference_fault:
                self._compare(result, reference, migrated)
        return result

    def _first_runs(self) -> tuple[Ranks, Ranks | None]:
        request, run = self._request, self._runner.run
        if not self._compares:
            return run(self._migrated_job)[0], None
        if not (request.obs_root or request.backend == "npu" or self._runner.arguments.local_urls):
            reference, migrated = run(self._reference_job, self._migrated_job)
            return migrated, reference
        # The data may be in OBS alone, and only the migrated script knows where it goes.
        (migrated,) = run(self._migrated_job)
        replay = downloads_to_replay([rank.outcome for rank in migrated])
        self._reference_job = replace(self._reference_job, replay=replay)
        return migrated, run(self._reference_job)[0]

    def _report_faults(self, result: Result, migrated: Ranks, reference: Ranks | None) -> tuple[bool, bool]:
        """Says whether the migrated run, and whether the reference, is of no further use."""
        theirs = self._fault(reference, "The original", "inconclusive") if reference else None
        ours = self._fault(migrated, "The migrated script", "inconclusive" if theirs else "error")
        if ours and not reference and ours.rule in ("timeout", "no-training"):
            ours = replace(ours, severity="inconclusive")
        if not (ours and theirs and _kind(ours) == _kind(theirs)):
            result.findings += filter(None, (theirs, ours))
            return bool(ours), bool(theirs)
        if ours.rule == "crash" and all(run and run.outcome.events("stop") for run in (result.reference, *migrated)):
            self._excused = _kind(ours)
            message = "Both scripts crashed alike once training was cut short. The steps before that are compared."
            result.findings.append(replace(theirs, rule="crash-after-stop", severity="warning", message=message))
            return False, False
        result.findings.append(replace(theirs, message=theirs.message + " So did the migrated script."))
        return True, True

    def _fault(self, ranks: Ranks, side: str, severity: Severity) -> RunFinding | None:
        ending = check_ending([rank.outcome for rank in ranks], side, severity, self._request.timeout)
        if ending and _kind(ending) == self._excused:
            return None
        if ending or all(rank.steps for rank in ranks):
            return ending
        remedy = (
            "If it resumes from a checkpoint that has reached its last step, such as an Estimator's max_steps, "
            "give it an empty model folder. Otherwise pass the arguments that make it train after --. "
            "Eager code has no session, and is not observed."
        )
        return RunFinding("no-training", severity, f"{side} ended without a training step.", remedy)

    def _check_training(self, result: Result, migrated: Ranks) -> None:
        request = self._request
        if broken := migrated[0].first_not_finite():
            shared = result.reference and result.reference.first_not_finite()
            message = f"{broken[1]} is NaN or infinite at step {broken[0]}"
            message += ", and in the original too, so agreement would prove nothing." if shared else "."
            result.findings.append(RunFinding("nan", "error", message, "Look for log(0), 0/0 or too high a rate."))
        outcomes = [rank.outcome for rank in migrated]
        result.staging = check_staging(outcomes, request.versions, self._runner.arguments.migrated, request.program.cwd)
        result.findings += result.staging.findings
        if request.ranks > 1:
            self._check_job(result, migrated)
        if request.backend == "simulator":
            result.findings += check_graphs(migrated[0])
            self._forecast_precision(result)

    def _check_job(self, result: Result, ranks: Ranks) -> None:
        count = self._request.ranks
        if len(ranks) != count:
            (ranks,) = self._runner.run(Job(f"{count} ranks", False, count))
        fault = self._fault(ranks, "The migrated job", "error")
        found = [fault] if fault else list(check_ranks(ranks))
        result.ranks_agree = not found
        result.findings += found

    def _forecast_precision(self, result: Result) -> None:
        result.precision_mode = precision_mode(result.migrated.outcome)
        rounding = result.rounding = rounding_for(result.precision_mode)
        if rounding:
            (ranks,) = self._runner.run(replace(self._migrated_job, title=rounding.name, rounding=rounding))
            result.rounded = ranks[0]
            result.findings += check_precision(result.migrated, result.rounded, rounding)
            # Estimator and check_numerics end a run at its first NaN.
            severity: Severity = "error" if result.rounded.outcome.events("overflow") else "inconclusive"
            result.findings += filter(None, [self._fault(ranks, f"The {rounding.name} run", severity)])

    def _compare(self, result: Result, reference: Ranks, migrated: Ranks) -> None:
        pairs = list(zip(reference, migrated, strict=True))
        result.divergence = divergence = _divergence(reference, migrated)
        if divergence is None:
            result.agreement = "identical"
            return
        result.agreement, result.tolerance = "different", self._tolerance(migrated[0])
        dropped = dropped_step(reference[0], migrated[0])
        result.dropped_step = dropped if dropped and dropped <= divergence.first.step else None
        result.findings += check_evaluation(reference[0], migrated[0])
        if result.tolerance is None:
            message = _explained(divergence)
        elif excess := next(filter(None, (beyond_tolerance(*pair, result.tolerance) for pair in pairs)), None):
            message = f"{excess.message}. First, {_explained(divergence)}"
        else:
            result.agreement = "within-tolerance"
            return
        result.findings.append(self._judge(result.dropped_step, message, reference, migrated))

    def _tolerance(self, migrated: Trace) -> float | None:
        if self._request.tolerance is not None:
            return self._request.tolerance or None
        if self._request.backend == "npu":
            return NPU_TOLERANCE
        return INEXACT_TOLERANCE if migrated.outcome.events("inexact") else None

    def _judge(self, dropped: int | None, message: str, reference: Ranks, migrated: Ranks) -> RunFinding:
        if self._request.static_batch and dropped:
            message = f"The runs agree until step {dropped}, the short batch that --static-batch drops as asked."
            return RunFinding("batch-dropped", "warning", message)
        jobs = [(self._reference_job, reference)]
        jobs += [] if self._request.backend == "npu" else [(self._migrated_job, migrated)]
        repeats = self._runner.run(*(replace(job, title=f"{job.title}, again") for job, _ in jobs))
        for (job, first), second in zip(jobs, repeats, strict=True):
            if unstable := _divergence(first, second):
                return RunFinding(
                    "not-reproducible",
                    "inconclusive",
                    f"The {job.title} run differs from itself when it is repeated (in {unstable.first.name}, at "
                    f"step {unstable.first.step}), so a difference between the two says nothing.",
                    "Give --tolerance 0.01, or remove what varies: a seed from the clock, loader threads, or two "
                    "optimizers that race in one run.",
                )
        meant = f"It drops the short batch of step {dropped}. If that is meant, verify --static-batch accepts it."
        message = f"The migrated script computes something else: {message}."
        return RunFinding("results-differ", "error", message, meant if dropped else "")


def _kind(fault: RunFinding) -> tuple[str, str]:
    """What two runs that end in the same way have in common. Logs hold times, so only an error's words count."""
    return fault.rule, re.sub(r"\d+", "", fault.output.rpartition("\n")[2]) if fault.rule != "timeout" else ""


def _divergence(reference: Ranks, migrated: Ranks) -> Divergence | None:
    found = filter(None, (diverges(*pair) for pair in zip(reference, migrated, strict=True)))
    return min(found, key=lambda divergence: divergence.first.step, default=None)


def _explained(divergence: Divergence) -> str:
    parts = (divergence.first_input, divergence.first, divergence.first_variable)
    return "; ".join(dict.fromkeys(part.message for part in parts if part))


def _with_one_rank(request: Request) -> Iterator[RunFinding]:
    original = request.versions.original
    if request.ranks == 1 and original and any(map(_HOROVOD.search, original.files.values())):
        message = "The original uses Horovod. With one rank, gradient averaging and the broadcast were not exercised."
        yield RunFinding("ranks-not-exercised", "note", message, "Give --ranks 2 to check them.")


def _without_a_reference(versions: Versions) -> Iterator[RunFinding]:
    name_it = "Name the unmigrated script with --original FILE."
    if versions.original is None:
        message = "There is no unmigrated version in git, so only the checks that need no original were run."
        yield RunFinding("no-original", "warning", message, name_it)
    elif versions.are_the_same and versions.original.kind == "script":
        message = "The rewriter changed nothing in this program, so there is no migration to compare it with."
        yield RunFinding("same-script", "inconclusive", message, "Run npumigrate on it to see why.")
    elif versions.are_the_same:
        message = "The original and the migrated script are the same code, and agreeing with itself proves nothing."
        yield RunFinding("same-script", "inconclusive", message, name_it)
