"""Runs the reference and the migrated program, and gathers the findings that make the verdict."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from npumigrate.execution import events
from npumigrate.execution.endings import check_ending, crashed_child
from npumigrate.execution.findings import RunFinding, Severity, distinct
from npumigrate.execution.launch import scratch_folder
from npumigrate.execution.records import Outcome
from npumigrate.execution.session_checks import check_sessions
from npumigrate.verify.checks.batches import check_evaluation, dropped_step
from npumigrate.verify.checks.code import excuse_ignored_sessions, left_by_the_rewriter, unchecked_sessions
from npumigrate.verify.checks.division import check_division
from npumigrate.verify.checks.graph import check_graphs
from npumigrate.verify.checks.learning import check_learning
from npumigrate.verify.checks.loops import check_loops
from npumigrate.verify.checks.precision import DEFAULT_MODE, Rounding, check_precision, precision_mode, rounding_for
from npumigrate.verify.checks.processes import check_display
from npumigrate.verify.checks.ranges import check_ranges, has_uint8_sums
from npumigrate.verify.checks.staging import check_staging
from npumigrate.verify.checks.staging.rehearsal import Rehearsal
from npumigrate.verify.comparison import Difference, Divergence, beyond_tolerance, diverges
from npumigrate.verify.jobs import Job, OnProgress, Runner, VerifyRequest
from npumigrate.verify.placement.findings import check_placement, without_repeats
from npumigrate.verify.placement.forecast import forecast
from npumigrate.verify.rank_checks import check_job, first_run_probes
from npumigrate.verify.recording import Recording
from npumigrate.verify.result import VerifyResult
from npumigrate.verify.transfers import DOWNLOAD
from npumigrate.verify.versions import Versions

NPU_TOLERANCE = 0.05
# For loss scaling and the NPU's own ops, which compute the same thing in another order.
INEXACT_TOLERANCE = 1e-4
_SEVERITIES = ("error", "inconclusive", "warning", "note")

Ranks = list[Recording]


def verify(request: VerifyRequest, on_progress: OnProgress = lambda title, steps: None) -> VerifyResult:
    with scratch_folder() as scratch:
        result = _Verification(request, Runner(request, scratch, on_progress)).run()
    result.findings = sorted(distinct(result.findings), key=lambda found: _SEVERITIES.index(found.severity))
    return result


class _Verification:
    def __init__(self, request: VerifyRequest, runner: Runner) -> None:
        self._request = request
        self._runner = runner
        original = request.versions.original
        self._compares = original is not None and not request.versions.are_the_same
        # An original for one process sees other batches than a job of several ranks, so it is compared with one rank.
        distributed = original is not None and original.imports_any("horovod", "hccl", "npu_bridge")
        ranks = request.ranks if distributed or not self._compares else 1
        if request.versions.is_distributed:
            ranks = 1  # The job is compared with this run, so it is needed even without an original.
        self._migrated_job = Job("migrated", is_reference=False, ranks=ranks, probes=first_run_probes(request))
        self._reference_job = Job("reference", is_reference=True, ranks=ranks)
        # The signature of a crash that the step limit causes in both versions. Later runs may crash in that way too.
        self._accepted_crash: tuple[str, str] | None = None
        self._rounded_runs: dict[Rounding, Ranks] = {}

    def run(self) -> VerifyResult:
        migrated, reference = self._first_runs()
        result = VerifyResult(self._request, migrated[0], reference[0] if reference else None)
        for path, file in self._runner.conversions.items():
            result.conversions[path] = sorted({note.rule for note in file.findings if note.fix == "applied"})
        result.findings += left_by_the_rewriter(self._request.versions)
        fault, reference_fault = self._report_faults(result, migrated, reference)
        for rank in migrated:
            result.findings += excuse_ignored_sessions(check_sessions(rank.outcome), self._request.versions, rank)
        result.findings += unchecked_sessions(self._request.versions, migrated[0].outcome.sessions)
        if not fault:
            result.findings += _with_one_rank(self._request)
            result.findings += _without_a_reference(self._request.versions)
            self._check_training(result, migrated)
            if reference and not reference_fault:
                self._compare(result, reference, migrated)
        if reference:
            has_failed = (fault and not reference_fault) or result.agreement == "different"
            result.findings += check_division(self._request.versions, [rank.outcome for rank in reference], has_failed)
        if self._runner.takes_turns:
            message = "A run failed beside the others and not alone, so they took turns."
            remedy = "The usual causes are a fixed port and too little memory."
            result.findings.append(RunFinding("runs-took-turns", "note", message, remedy))
        return result

    def _first_runs(self) -> tuple[Ranks, Ranks | None]:
        """Return the migrated run, and the reference run if there is one."""
        request, run = self._request, self._run_with_rounding
        if not self._compares:
            return run(self._migrated_job)[0], None
        if not (request.obs_root or request.backend == "npu" or self._runner.arguments.local_urls):
            reference, migrated = run(self._reference_job, self._migrated_job)
            return migrated, reference
        # The data may be only in OBS, and only the migrated script knows where it goes.
        (migrated,) = run(self._migrated_job)
        replay = _downloads_to_replay(migrated)
        steps = max(request.steps, migrated[0].last_step)
        self._reference_job = replace(self._reference_job, replay=replay, steps=steps)
        return migrated, self._runner.run(self._reference_job)[0]

    def _run_with_rounding(self, *jobs: Job) -> list[Ranks]:
        """Start the rounded run beside these jobs, which saves time if the script has the expected precision mode."""
        rounding = rounding_for(self._request.versions.settings.precision or DEFAULT_MODE)
        if self._request.backend != "simulator" or rounding is None or self._migrated_job.ranks > 1:
            return self._runner.run(*jobs)
        *results, rounded = self._runner.run(*jobs, self._rounded_job(rounding))
        # A run that failed before it trained is repeated, if it is needed at all.
        if rounded[0].steps:
            self._rounded_runs[rounding] = rounded
        return results

    def _rounded_job(self, rounding: Rounding) -> Job:
        return replace(self._migrated_job, title=rounding.name, rounding=rounding, measures_ranges=True)

    def _report_faults(self, result: VerifyResult, migrated: Ranks, reference: Ranks | None) -> tuple[bool, bool]:
        """Report runs that failed. Return whether the migrated run failed, and whether the reference failed."""
        reference_fault = self._fault(reference, "The original", "inconclusive") if reference else None
        fault = self._fault(migrated, "The migrated script", "inconclusive" if reference_fault else "error")
        if fault and not reference and fault.rule in ("timeout", "no-training"):
            fault = replace(fault, severity="inconclusive")
        signature = _signature(fault, migrated) if fault else None
        if not (fault and reference and reference_fault and signature == _signature(reference_fault, reference)):
            result.findings += [finding for finding in (reference_fault, fault) if finding]
            return fault is not None, reference_fault is not None
        all_were_stopped = all(rank.outcome.events(events.STOP) for rank in (reference[0], *migrated))
        if fault.rule == "crash" and all_were_stopped:
            self._accepted_crash = signature
            if not _exits_when_stopped(reference[0].outcome):
                message = "Both scripts crashed in the same way after the step limit."
                message += " The steps before that are compared."
                warning = replace(reference_fault, rule="crash-after-stop", severity="warning", message=message)
                result.findings.append(warning)
            return False, False
        result.findings.append(
            replace(reference_fault, message=f"{reference_fault.message} So did the migrated script.")
        )
        return True, True

    def _fault(self, ranks: Ranks, side: str, severity: Severity) -> RunFinding | None:
        outcomes = [rank.outcome for rank in ranks]
        ending = check_ending(outcomes, side, severity, self._request.timeout)
        ending = ending or crashed_child(outcomes, side, severity)
        if ending and _signature(ending, ranks) == self._accepted_crash:
            return None
        if ending or all(rank.steps for rank in ranks):
            return ending
        remedy = (
            "If it resumes from a checkpoint that has reached its last step, such as an Estimator's max_steps, "
            "give it an empty model folder. Otherwise pass the arguments that make it train after --. "
            "Eager code has no session, and is not observed."
        )
        return RunFinding("no-training", severity, f"{side} ended without a training step.", remedy)

    def _check_training(self, result: VerifyResult, migrated: Ranks) -> None:
        request = self._request
        if broken := migrated[0].first_not_finite():
            message = f"{broken.name} is NaN or infinite at step {broken.step}."
            if result.reference and result.reference.first_not_finite():
                message += " The original has the same problem, so agreement would prove nothing."
            remedy = "Look for log(0), 0/0 or a learning rate that is too high."
            result.findings.append(RunFinding("nan", "error", message, remedy))
        result.findings += check_display(migrated[0].outcome)
        result.findings += check_learning(migrated[0], result.reference)
        result.findings += check_loops(migrated[0], result.reference, request.versions.settings.loop_offload)
        rehearsal = Rehearsal(
            [rank.outcome for rank in migrated],
            migrated[0].files,
            request.versions,
            self._runner.arguments.migrated,
            request.program.cwd,
            request.obs_root,
            has_real_obs=request.backend == "npu",
        )
        result.staging = check_staging(rehearsal)
        result.findings += result.staging.findings
        if request.ranks > 1:
            result.job = check_job(request, self._runner, migrated, self._fault)
            result.findings += result.job.findings
        if request.backend == "simulator":
            result.findings += check_graphs(migrated[0], request.static_batch)
            result.placement = forecast(migrated[0].outcome, request.op_list)
            result.findings = without_repeats(result.findings, list(check_placement(result.placement)))
            self._forecast_precision(result)

    def _forecast_precision(self, result: VerifyResult) -> None:
        result.precision_mode = precision_mode(result.migrated.outcome)
        rounding = result.rounding = rounding_for(result.precision_mode)
        if rounding:
            ranks = self._rounded_runs.get(rounding) or self._runner.run(self._rounded_job(rounding))[0]
            result.rounded = ranks[0]
            asked_scale = self._request.versions.settings.loss_scale
            result.findings += check_precision(result.migrated, result.rounded, rounding, asked_scale)
            result.findings += check_ranges(result.rounded.outcome, result.precision_mode)
            # Estimator and check_numerics end a run at its first NaN.
            severity: Severity = "error" if result.rounded.outcome.events(events.OVERFLOW) else "inconclusive"
            if fault := self._fault(ranks, f"The {rounding.name} run", severity):
                result.findings.append(fault)
        elif has_uint8_sums(result.migrated.outcome):
            (ranks,) = self._runner.run(replace(self._migrated_job, title="uint8", measures_ranges=True))
            result.findings += check_ranges(ranks[0].outcome, result.precision_mode)
            if fault := self._fault(ranks, "The run that checks uint8 sums", "warning"):
                result.findings.append(fault)

    def _compare(self, result: VerifyResult, reference: Ranks, migrated: Ranks) -> None:
        result.divergence = divergence = _divergence(reference, migrated)
        if divergence is None:
            result.agreement = "identical"
            return
        result.agreement = "different"
        result.tolerance = self._tolerance(migrated[0])
        dropped = dropped_step(reference[0], migrated[0])
        if dropped and dropped <= divergence.first.step:
            result.dropped_step = dropped
        result.findings += check_evaluation(reference[0], migrated[0])
        if result.tolerance is None:
            message = _explained(divergence)
        elif excess := _first_excess(reference, migrated, result.tolerance):
            message = f"{excess.message}. First, {_explained(divergence)}"
        else:
            result.agreement = "within-tolerance"
            return
        result.findings.append(self._judge(result.dropped_step, message, reference, migrated))

    def _tolerance(self, migrated: Recording) -> float | None:
        if self._request.tolerance is not None:
            return self._request.tolerance or None
        if self._request.backend == "npu":
            return NPU_TOLERANCE
        return INEXACT_TOLERANCE if migrated.outcome.events(events.INEXACT) else None

    def _judge(self, dropped: int | None, message: str, reference: Ranks, migrated: Ranks) -> RunFinding:
        """Decide whether a difference is the fault of the migration. This repeats the runs, to see if they vary."""
        if self._request.static_batch and dropped:
            message = f"The runs agree until step {dropped}, the short batch that --static-batch drops as asked."
            return RunFinding("batch-dropped", "warning", message)
        if any(reference[0].distances.values()) and not any(migrated[0].distances.values()):
            message = "No weight changes in the migrated script, and in the original they do."
            remedy = "Look for a learning rate that stays at zero, as when minimize() has lost its global_step."
            return RunFinding("no-learning", "error", message, remedy)
        jobs = [(self._reference_job, reference)]
        if self._request.backend != "npu":
            jobs.append((self._migrated_job, migrated))
        repeats = self._runner.run(*(replace(job, title=f"{job.title}, again") for job, _ in jobs))
        for (job, first), second in zip(jobs, repeats, strict=True):
            if unstable := _divergence(first, second):
                remedy = "Remove what varies: a seed from the clock, or the script's own threads or processes."
                if self._request.tolerance is None and self._request.backend != "npu":
                    remedy += " Or accept small differences: --tolerance 0.01."
                return RunFinding(
                    "not-reproducible",
                    "inconclusive",
                    f"The {job.title} run differs from itself when it is repeated (in {unstable.first.name}, at "
                    f"step {unstable.first.step}), so a difference between the two says nothing.",
                    remedy,
                )
        remedy = ""
        if dropped:
            remedy = f"It drops the short batch of step {dropped}. If you want that, verify --static-batch accepts it."
        return RunFinding("results-differ", "error", f"The migrated script computes something else: {message}.", remedy)


def _downloads_to_replay(ranks: Ranks) -> list[list[str]]:
    """Return [function, URL, local path] for each download that copied files."""
    downloads = [download for rank in ranks for download in rank.outcome.events(DOWNLOAD)]
    copied = [download for download in downloads if download["filled"] and not download["assumed"]]
    return [[download["function"], download["url"], download["local"]] for download in copied]


def _signature(fault: RunFinding, ranks: Ranks) -> tuple[str, str]:
    """A value that is equal for two runs that fail in the same way. Digits are removed, because messages have times."""
    if fault.rule == "timeout":
        return fault.rule, ""
    # Without an exception, the output ends with whatever came last, such as a progress bar.
    if fault.rule == "crash" and not any(rank.outcome.error for rank in ranks):
        return fault.rule, str(ranks[0].outcome.status)
    return fault.rule, re.sub(r"\d+", "", fault.output.rpartition("\n")[2])


def _exits_when_stopped(outcome: Outcome) -> bool:
    """Whether the script caught the stop at the step limit and chose its own status, as with `except: exit(1)`."""
    return outcome.error is None and outcome.status > 0 and any(stop["exits"] for stop in outcome.events(events.STOP))


def _divergence(reference: Ranks, migrated: Ranks) -> Divergence | None:
    """The earliest divergence on any rank."""
    by_rank = [diverges(expected, seen) for expected, seen in zip(reference, migrated, strict=True)]
    found = [divergence for divergence in by_rank if divergence]
    return min(found, key=lambda divergence: divergence.first.step, default=None)


def _first_excess(reference: Ranks, migrated: Ranks, tolerance: float) -> Difference | None:
    for expected, seen in zip(reference, migrated, strict=True):
        if excess := beyond_tolerance(expected, seen, tolerance):
            return excess
    return None


def _explained(divergence: Divergence) -> str:
    parts = (divergence.first_input, divergence.first, divergence.first_variable)
    return "; ".join(dict.fromkeys(part.message for part in parts if part))


def _with_one_rank(request: VerifyRequest) -> Iterator[RunFinding]:
    original = request.versions.original
    if request.ranks > 1:
        return
    if original and original.imports_any("horovod"):
        message = "The original uses Horovod. With one rank, gradient averaging and the broadcast were not tested."
        yield RunFinding("ranks-not-exercised", "note", message, "Give --ranks 2 to check them.")
    elif request.versions.is_distributed:
        message = "With one rank, gradient averaging, the broadcast and the sharding were not tested."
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
        message = "The original and the migrated script are the same code, so comparing them proves nothing."
        remedy = "Name a copy from before the migration." if versions.original.kind == "file" else name_it
        yield RunFinding("same-script", "inconclusive", message, remedy)
