"""Starts the runs of one verification, each in a workspace of its own."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from npumigrate.execution.launch import HOROVOD_STAND_IN, NPU_STAND_INS, Launch, as_ranks, launch_all
from npumigrate.execution.program import Program
from npumigrate.execution.records import Record
from npumigrate.execution.runtime import Runtime
from npumigrate.verify.checks.precision import Rounding
from npumigrate.verify.checks.staging import JOB_URLS, OUR_BUCKET, job_arguments
from npumigrate.verify.trace import Trace
from npumigrate.verify.versions import IMPORT_FIXES, Files, Versions, rewrite_all
from npumigrate.verify.workspace import Workspace

Backend = Literal["simulator", "cpu", "npu"]
# Called with a run's title and the number of steps that it has done.
OnProgress = Callable[[str, int], None]


@dataclass(frozen=True)
class Request:
    program: Program
    versions: Versions
    runtime: Runtime
    backend: Backend
    steps: int
    ranks: int = 1
    tolerance: float | None = None
    obs_root: Path | None = None
    timeout: float | None = None
    static_batch: bool = False


@dataclass(frozen=True)
class Job:
    title: str
    is_reference: bool
    ranks: int
    rounding: Rounding | None = None
    # Downloads of the migrated program, to be made for an original that has none.
    replay: list[list[str]] = field(default_factory=list)


class Runner:
    def __init__(self, request: Request, scratch: Path, on_progress: OnProgress) -> None:
        self._request, self._scratch, self._on_progress = request, scratch, on_progress
        self._numbers = itertools.count()
        invented = () if request.backend == "npu" else ("train_url",) if request.obs_root else JOB_URLS
        self.arguments = job_arguments(request.versions, request.program.args, request.program.cwd, invented)
        # The files of the reference that needed their imports fixed.
        self.import_fixes: Files = {}

    def run(self, *jobs: Job) -> list[list[Trace]]:
        """Side by side. The result has, for each job, a trace for each rank."""
        workspaces = [self._workspace(job) for job in jobs]
        groups = [self._launches(job, workspace) for job, workspace in zip(jobs, workspaces, strict=True)]
        titles = [job.title if rank == 0 else None for job in jobs for rank in range(job.ranks)]

        def report(index: int, record: Record) -> None:
            if record["event"] == "step" and (title := titles[index]):
                self._on_progress(title, record["step"])

        for job in jobs:
            self._on_progress(job.title, 0)
        outcomes = iter(launch_all(self._request.runtime, [one for group in groups for one in group], report))
        return [
            [Trace(workspace.in_users_terms(next(outcomes), self._rewritten(job))) for _ in range(job.ranks)]
            for job, workspace in zip(jobs, workspaces, strict=True)
        ]

    def _rewritten(self, job: Job) -> dict[str, tuple[bytes, bytes]]:
        rewrites = [] if job.is_reference else self._request.versions.rewrites
        return {str(file.path): (file.original, file.migrated) for file in rewrites if file.status == "changed"}

    def _workspace(self, job: Job) -> Workspace:
        versions = self._request.versions
        original = versions.original
        files = original.files if original and job.is_reference else versions.migrated
        folder = self._scratch / str(next(self._numbers))
        workspace = Workspace(folder, self._request.program, files, original.folder if original else None)
        if job.is_reference:
            # In the workspace, because only there does an original lie among its own modules.
            results = rewrite_all({workspace.view(file): content for file, content in files.items()}, IMPORT_FIXES)
            fixed = zip(files, results, strict=True)
            self.import_fixes = {file: result.migrated for file, result in fixed if result.status == "changed"}
            workspace.write(self.import_fixes)
        return workspace

    def _launches(self, job: Job, workspace: Workspace) -> Sequence[Launch]:
        request = self._request
        real = request.backend == "npu"
        on_device = real and not job.is_reference
        assumed = [] if real else [OUR_BUCKET] if request.obs_root else ["obs://", "s3://"]
        local_urls = () if job.is_reference else self.arguments.local_urls
        probes: dict[str, dict[str, Any]] = {
            "seeding": {"on_device": on_device},
            "tracing": {"on_device": on_device},
            "transfers": {"real_obs": real, "assumed": assumed, "replay": job.replay, "local_urls": local_urls},
        }
        if job.rounding:
            probes["rounding"] = {"dtype": job.rounding.dtype, "outputs": job.rounding.outputs}
        elif request.backend == "simulator" and not job.is_reference:
            probes["constructs"] = {}
        base = replace(
            request.program.launch(),
            env=_environment(on_device),
            steps=request.steps,
            obs_root=request.obs_root,
            timeout=request.timeout,
            probes=probes,
            stand_ins=(() if real else NPU_STAND_INS) + (HOROVOD_STAND_IN if job.is_reference else ()),
        )
        args = self.arguments.reference if job.is_reference else self.arguments.migrated
        # A device's drivers write logs and caches of their own, wherever they like.
        one = workspace.launch(base, args, confine=not on_device)
        return as_ranks(one, job.ranks, workspace.folder / "exchange") if job.ranks > 1 else [one]


def _environment(on_device: bool) -> dict[str, str]:
    environment = {"PYTHONHASHSEED": "0", "MPLBACKEND": "Agg"}
    if not on_device:
        environment.update(
            CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", RANK_SIZE="1", RANK_ID="0"
        )
    return environment
