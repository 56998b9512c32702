"""Runs a script in the sandbox with the probe that exports its model, and writes the model if its check passed."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from npumigrate.errors import NpumigrateError
from npumigrate.execution.endings import check_ending
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.invocation import Invocation
from npumigrate.execution.launch import HOROVOD_STAND_IN, NPU_STAND_INS, Launch, launch, scratch_folder
from npumigrate.execution.old_code import convert_old_code
from npumigrate.execution.records import Outcome, location
from npumigrate.execution.report_parts import place
from npumigrate.execution.runtime import Runtime
from npumigrate.execution.workspace import Workspace
from npumigrate.export.atc import atc_command, atc_warnings
from npumigrate.export.checkpoints import STATE_FILE, Checkpoint
from npumigrate.export.records import EXPORTED, REFUSED, Exported, Tensor
from npumigrate.simulator.sandbox.overlay import link
from npumigrate.source.writing import write_atomically

_NO_MODEL = (
    "the script ended without running a model: no session took data through variables. If it needs arguments to "
    "train or to evaluate, give them after --. A model that runs eagerly has no graph to export."
)


@dataclass(frozen=True)
class ExportRequest:
    program: Invocation
    # The script, and the user's files that it imports.
    files: dict[Path, bytes]
    launch: Launch
    checkpoint: Checkpoint
    target: Path
    outputs: list[str]
    inputs: list[str]
    moving_averages: bool
    soc: str | None


@dataclass(frozen=True)
class Export:
    request: ExportRequest
    model: Exported
    findings: list[RunFinding]
    # The size of the file. None if it was not written, because its check failed.
    size: int | None

    @property
    def atc(self) -> list[str]:
        return atc_command(self.model, self.request.target, self.request.soc)


class NotExported(NpumigrateError):
    def __init__(self, message: str, outcome: Outcome, candidates: Iterable[Tensor] = ()) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.candidates = list(candidates)


def check_target(target: Path) -> None:
    """Refuse before the script runs what could not, or must not, be written afterwards."""
    if target.exists() and (target.suffix != ".pb" or target.name == "saved_model.pb" or not target.is_file()):
        raise NpumigrateError(f"--to {target} exists, and is not a frozen graph. Name a file such as model.pb.")
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise NpumigrateError(f"--to {target}: {folder} is not a folder that you can write to")


def export(request: ExportRequest, runtime: Runtime) -> Export:
    with scratch_folder() as scratch:
        outcome, frozen = _run(request, runtime, scratch / "first", hidden=())
        saw_a_model = any(record["event"] in (EXPORTED, REFUSED) for record in outcome.records)
        if not (saw_a_model or outcome.status):
            # A script that resumes from its last checkpoint has nothing left to do. Without it, it trains.
            own_files = (request.checkpoint.path.with_name(STATE_FILE), *request.checkpoint.files.values())
            again, frozen = _run(request, runtime, scratch / "second", hidden=own_files)
            outcome = outcome if again.status else again
        crash = check_ending([outcome], "the script", "inconclusive", request.launch.timeout)
        if not outcome.events(EXPORTED):
            raise _failure(request, outcome, crash)
        model = outcome.events(EXPORTED)[-1]
        size = _write(frozen, request.target) if all(output["agrees"] for output in model["outputs"]) else None
    return Export(request, model, [*_run_findings(model, crash), *atc_warnings(model)], size)


def _run(request: ExportRequest, runtime: Runtime, folder: Path, hidden: Iterable[Path]) -> tuple[Outcome, Path]:
    """Return the outcome, and the path of the frozen graph."""
    workspace = Workspace(folder, request.program, {}, None)
    converted = convert_old_code(workspace, request.files)
    workspace.hide(hidden)
    # Under this name the script cannot replace it, and TensorFlow finds no wildcard in it.
    for ending, file in request.checkpoint.files.items():
        link(os.path.realpath(file), str(folder / f"weights{ending}"))
    frozen = folder / "frozen.pb"
    options = {
        "checkpoint": str(folder / ("weights.h5" if ".h5" in request.checkpoint.files else "weights")),
        "target": str(frozen),
        "outputs": request.outputs,
        "inputs": request.inputs,
        "moving_averages": request.moving_averages,
    }
    base = replace(
        request.launch,
        env={"PYTHONHASHSEED": "0", "CUDA_VISIBLE_DEVICES": ""},
        probes={**_probes(request), "exporting": options},
        stand_ins=(*NPU_STAND_INS, *HOROVOD_STAND_IN),
    )
    outcome = launch(runtime, workspace.launch(base, request.program.args, confine=True))
    rewritten = {str(path): (file.original, file.migrated) for path, file in converted.items()}
    return workspace.with_real_paths(outcome, rewritten), frozen


def _probes(request: ExportRequest) -> dict[str, dict[str, Any]]:
    # Without --obs-root a download copies nothing, and the script uses the local data.
    assumed = [] if request.launch.obs_root else ["obs://", "s3://"]
    transfers = {"real_obs": False, "assumed": assumed, "replay": [], "watch": False, "local_urls": []}
    return {"seeding": {}, "division": {}, "less_collecting": {}, "transfers": transfers}


def _write(frozen: Path, target: Path) -> int:
    content = frozen.read_bytes()
    try:
        write_atomically(target, content, mode_from=None if target.exists() else frozen)
    except NpumigrateError as error:
        raise NpumigrateError(f"--to {target} {error}") from None
    return len(content)


def _failure(request: ExportRequest, outcome: Outcome, crash: RunFinding | None) -> NotExported:
    reasons, candidates = [], []
    for refused in outcome.events(REFUSED)[-1:]:
        message, candidates = refused["message"], refused["candidates"]
        if refused["is_mismatch"]:
            message = f"the checkpoint {request.checkpoint.path} does not fit the script's model: {message}"
        reasons.append(f"{place(location(refused))}: {message}" if refused["where"] else message)
    if crash:
        reasons.append(f"{place(crash.where)}: {crash.message}" if crash.where else crash.message)
        reasons += ["  " + line for line in crash.output.splitlines()]
        reasons.append(crash.remedy)
    return NotExported("\n".join(reasons).rstrip() or _NO_MODEL, outcome, candidates)


def _run_findings(model: Exported, crash: RunFinding | None) -> list[RunFinding]:
    findings = [
        RunFinding(note["rule"], note["severity"], note["message"], note["remedy"], location(note))
        for note in model["notes"]
    ]
    if crash:
        message = f"The model comes from what had run until {crash.message}"
        findings.append(replace(crash, severity="warning", message=message))
    for output in model["outputs"]:
        if output["fp16"]["overflows"]:
            message = f"In fp16, {output['name']} has values that are infinite or not a number."
            remedy = "Keep the model's values below 65504, and its epsilons above 1e-7, or convert it in fp32."
            findings.append(RunFinding("fp16-overflow", "warning", message, remedy, location(output)))
    return findings
