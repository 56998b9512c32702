"""Starts the runs of one verification, each in a workspace of its own."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from npumigrate.engine.files import FileResult
from npumigrate.execution import events
from npumigrate.execution.file_use import FileUse
from npumigrate.execution.invocation import Invocation
from npumigrate.execution.launch import HOROVOD_STAND_IN, NPU_STAND_INS, Launch, as_ranks, launch_all
from npumigrate.execution.old_code import convert_old_code
from npumigrate.execution.runtime import Runtime
from npumigrate.execution.workspace import Workspace
from npumigrate.verify.checks.precision import Rounding
from npumigrate.verify.checks.ranges import LOWERED
from npumigrate.verify.job_arguments import JOB_URLS, OUR_BUCKET, job_arguments
from npumigrate.verify.placement.candidates import plain_types
from npumigrate.verify.placement.op_list import OpList
from npumigrate.verify.recording import Recording
from npumigrate.verify.versions import Versions

Backend = Literal["simulator", "cpu", "npu"]
# Called with a run's title and the number of steps that it has done.
OnProgress = Callable[[str, int], None]


@dataclass(frozen=True)
class VerifyRequest:
    program: Invocation
    versions: Versions
    runtime: Runtime
    backend: Backend
    steps: int
    ranks: int = 1
    tolerance: float | None = None
    obs_root: Path | None = None
    timeout: float | None = None
    static_batch: bool = False
    op_list: OpList | None = None


@dataclass(frozen=True)
class Job:
    """One run of one version of the program, as one process for each rank."""

    title: str
    is_reference: bool
    ranks: int
    rounding: Rounding | None = None
    # Whether it looks for values that do not fit the types of a device.
    measures_ranges: bool = False
    # The downloads of the migrated run, to repeat for an original that downloads nothing itself.
    replay: list[list[str]] = field(default_factory=list)
    # In place of the request's steps. A real device stops only at the end of a loop, and the reference must follow.
    steps: int | None = None
    # False where another run has already shown the graph's ops and the use of files.
    inspects: bool = True
    # More probes, or more options for the usual ones.
    probes: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def is_rehearsal(self) -> bool:
        """Whether its use of files is checked."""
        return self.inspects and not self.is_reference and not self.measures_ranges


class Runner:
    def __init__(self, request: VerifyRequest, scratch: Path, on_progress: OnProgress) -> None:
        self._request = request
        self._scratch = scratch
        self._on_progress = on_progress
        self._numbers = itertools.count()
        program = request.program
        self.arguments = job_arguments(request.versions, program.args, program.cwd, _urls_to_invent(request))
        # The files of the reference that were old code, and how each was converted.
        self.conversions: dict[Path, FileResult] = {}
        # True once a job has failed beside the others, and worked alone.
        self.takes_turns = False

    def run(self, *jobs: Job) -> list[list[Recording]]:
        """Run the jobs, at the same time if they allow it. Return, for each job, a recording for each rank."""
        if self.takes_turns:
            return [self._run_together(job)[0] for job in jobs]
        results = self._run_together(*jobs)
        # Runs that all fail in one way have a fault of their own.
        if len({_ending(ranks) for ranks in results}) == 1:
            return results
        for index, job in enumerate(jobs):
            if _may_be_crowded_out(results[index]):
                (alone,) = self._run_together(replace(job, title=f"{job.title}, alone"))
                if _ending(alone) == _ending(results[index]):
                    break
                results[index] = alone
                self.takes_turns = True
        return results

    def _run_together(self, *jobs: Job) -> list[list[Recording]]:
        workspaces = [self._workspace(job) for job in jobs]
        launches: list[Launch] = []
        # Rank 0 shows the progress of its job.
        titles: dict[int, str] = {}
        for job, workspace in zip(jobs, workspaces, strict=True):
            titles[len(launches)] = job.title
            launches += self._launches(job, workspace)
            self._on_progress(job.title, 0)

        def report(index: int, record: events.Record) -> None:
            if events.STEP.matches(record) and index in titles:
                self._on_progress(titles[index], record["step"])

        outcomes = iter(launch_all(self._request.runtime, launches, report))
        recordings = []
        for job, workspace in zip(jobs, workspaces, strict=True):
            rewritten = self._rewritten(job)
            ranks = itertools.islice(outcomes, job.ranks)
            files = workspace.file_use() if job.is_rehearsal else FileUse()
            recordings.append([Recording(workspace.with_real_paths(outcome, rewritten), files) for outcome in ranks])
        return recordings

    def _rewritten(self, job: Job) -> dict[str, tuple[bytes, bytes]]:
        if job.is_reference:
            return {str(path): (file.original, file.migrated) for path, file in self.conversions.items()}
        rewrites = [file for file in self._request.versions.rewrites if not file.helper_of]
        return {str(file.path): (file.original, file.migrated) for file in rewrites if file.status == "changed"}

    def _workspace(self, job: Job) -> Workspace:
        versions = self._request.versions
        original = versions.original
        files = original.files if original and job.is_reference else versions.migrated
        folder = self._scratch / str(next(self._numbers))
        workspace = Workspace(folder, self._request.program, files, original.folder if original else None)
        if job.is_reference:
            self.conversions = convert_old_code(workspace, files)
        return workspace

    def _launches(self, job: Job, workspace: Workspace) -> Sequence[Launch]:
        request = self._request
        on_device = request.backend == "npu" and not job.is_reference
        stand_ins: list[str] = []
        if request.backend != "npu":
            stand_ins += NPU_STAND_INS
        if job.is_reference:
            stand_ins += HOROVOD_STAND_IN
        base = replace(
            request.program.launch(),
            env=_environment(on_device),
            steps=job.steps or request.steps,
            obs_root=request.obs_root,
            timeout=request.timeout,
            probes=self._probes(job, on_device),
            stand_ins=stand_ins,
            on_device=on_device,
        )
        args = self.arguments.reference if job.is_reference else self.arguments.migrated
        # A device's drivers write their own logs and caches, in folders that we do not know.
        one = workspace.launch(base, args, confine=not on_device)
        return as_ranks(one, job.ranks, workspace.folder / "exchange") if job.ranks > 1 else [one]

    def _probes(self, job: Job, on_device: bool) -> dict[str, dict[str, Any]]:
        request = self._request
        probes: dict[str, dict[str, Any]] = {
            "seeding": {"on_device": on_device},
            "tracing": {"on_device": on_device},
            "checkpoints": {},
            "transfers": {
                "real_obs": request.backend == "npu",
                "assumed": _assumed_urls(request),
                "replay": job.replay,
                "watch": job.is_rehearsal,
                "local_urls": () if job.is_reference else self.arguments.local_urls,
            },
        }
        if not on_device:
            probes["less_collecting"] = {}
        if job.is_reference:
            probes["division"] = {}
        if job.rounding:
            probes["rounding"] = {"dtype": job.rounding.dtype, "outputs": job.rounding.outputs}
        if job.measures_ranges:
            # A later probe changes the graph earlier, so this one sees it without the rounding.
            probes["ranges"] = {"lowered": LOWERED}
        elif request.backend == "simulator" and job.is_rehearsal:
            probes["constructs"] = {}
            probes["executed_ops"] = {"plain_types": plain_types(request.op_list)}
        for name, options in job.probes.items():
            probes.setdefault(name, {}).update(options)
        return probes


def _ending(ranks: list[Recording]) -> frozenset[tuple[int, str | None]]:
    """A value that is equal for two runs that end alike."""
    outcomes = [rank.outcome for rank in ranks]
    return frozenset((outcome.status, outcome.error["type"] if outcome.error else None) for outcome in outcomes)


def _may_be_crowded_out(ranks: list[Recording]) -> bool:
    """Whether a run may have lacked what another held: a port, which is bound before training, or the memory."""
    for outcome in (rank.outcome for rank in ranks):
        was_killed = outcome.status < 0 and not outcome.events(events.FINISH)
        if not outcome.timed_out and (was_killed or (outcome.status > 0 and not outcome.steps)):
            return True
    return False


def _urls_to_invent(request: VerifyRequest) -> list[str]:
    """The job arguments that may get a made-up URL."""
    if request.backend == "npu":
        return []
    if request.obs_root:
        return ["train_url"]
    return list(JOB_URLS)


def _assumed_urls(request: VerifyRequest) -> list[str]:
    """The URL prefixes for which a download copies nothing, and the user's local data is used instead."""
    if request.backend == "npu":
        return []
    if request.obs_root:
        return [OUR_BUCKET]
    return ["obs://", "s3://"]


def _environment(on_device: bool) -> dict[str, str]:
    """Only what makes a run repeat itself. The job's variables are the same as for `run`."""
    environment = {"PYTHONHASHSEED": "0"}
    if not on_device:
        environment.update(CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    return environment
