"""Decides what a script's block copies where, from what was asked and what the walk found."""

from __future__ import annotations

import ast
import posixpath
from typing import NamedTuple

from npumigrate.frameworks.configs.options import profiling_folders
from npumigrate.semantics.module import Module
from npumigrate.settings import is_off
from npumigrate.staging.paths import choice, scripts, strings
from npumigrate.staging.paths.choice import Choice, Pick
from npumigrate.staging.paths.folders import Folder
from npumigrate.staging.paths.result import WalkResult
from npumigrate.staging.requests import JOB, StagingRequest, StagingRequests
from npumigrate.staging.shared_folders import is_shared

DATA_URL, TRAIN_URL = "--data_url", "--train_url"
# What ModelArts passes to every job.
JOB_OPTIONS = (DATA_URL, TRAIN_URL, "--init_method", "--task_index", "--job_name", "--num_gpus")


class Transfer(NamedTuple):
    folder: Folder
    request: StagingRequest
    reason: str = ""  # the call that uses the folder, if it was traced
    subfolder: str = ""  # of the URL


class StagingPlan:
    def __init__(self, walk: WalkResult) -> None:
        self.walk = walk
        # After a walk that was cut short, the script may train, and any folder that was seen may be the wrong one.
        self.trains = scripts.trains(walk) or not walk.is_complete
        self.only_restores = walk.is_complete and choice.only_restores(walk)
        self.data, self.output = choice.choose(walk, self.trains) if walk.is_complete else (Choice(), Choice())
        self.inputs: list[Transfer] = []
        self.checkpoints: list[Transfer] = []  # fetched if they exist
        self.outputs: list[Transfer] = []
        self.kept_options: list[str] = []  # the job's options that mean something else in this script

    @property
    def transfers(self) -> list[Transfer]:
        return [*self.inputs, *self.checkpoints, *self.outputs]

    @property
    def at(self) -> ast.AST | None:
        pick = self.data.picked or self.output.picked
        return pick.access.at if pick else None


def plan_for(
    module: Module, walk: WalkResult, data: StagingRequests, output: StagingRequests, profiling: str | None
) -> StagingPlan:
    plan = StagingPlan(walk)
    for request in _usable(plan, module, data, DATA_URL):
        if request.local:
            plan.inputs.append(Transfer(_named(request.local), request))
        elif plan.data.picked and not _is_named(plan.data.picked.folder, data):
            plan.inputs.append(Transfer(plan.data.picked.folder, request, plan.data.picked.access.title))
    output = _usable(plan, module, output, TRAIN_URL)
    for request in output:
        if request.local:
            _add_named_output(plan, request)
        else:
            _add_traced_outputs(plan, request, output)
    if output:
        traced = [request for request in output if not request.local]
        _add_profiling(plan, module, (traced or output)[0], profiling)
    return plan


def _usable(plan: StagingPlan, module: Module, requests: StagingRequests, option: str) -> StagingRequests:
    """Leaves out the job's URL in a notebook, and where the script has its own option of that name."""
    if option in plan.walk.option_names and any(request.url == JOB for request in requests):
        plan.kept_options.append(option)
    elif not module.source.is_notebook:
        return requests
    return tuple(request for request in requests if request.url != JOB)


def _named(local: str) -> Folder:
    return Folder(strings.expand_user((local,)).parts, is_pattern="*" in posixpath.basename(local))


def _is_named(folder: Folder, requests: StagingRequests) -> bool:
    return any(request.local and _named(request.local).usual == folder.usual for request in requests)


def _add_named_output(plan: StagingPlan, request: StagingRequest) -> None:
    transfer = Transfer(_named(request.local or ""), request)
    if not plan.walk.is_complete or choice.restores_from(plan.walk, transfer.folder):
        plan.checkpoints.append(transfer)
    if plan.trains or not plan.only_restores:
        plan.outputs.append(transfer)


def _add_traced_outputs(plan: StagingPlan, request: StagingRequest, requests: StagingRequests) -> None:
    main, others = plan.output.picked, list(plan.output.others)
    if plan.only_restores:
        # The URL holds another script's checkpoints, so this one's logs go below them.
        if main:
            others.insert(0, main)
        main = None
        if restored := choice.choose_checkpoint(plan.walk):
            plan.checkpoints.append(Transfer(restored.folder, request, restored.access.title))
    if main and not _is_named(main.folder, requests):
        transfers = [Transfer(folder, request, main.access.title) for folder in main.folders]
        plan.outputs += transfers
        if choice.restores_from(plan.walk, main.folder):
            plan.checkpoints.append(transfers[0])
    for pick in others:
        if not _is_named(pick.folder, requests) and not pick.folder.is_unset:
            _add_beside(plan, pick, request)


def _add_beside(plan: StagingPlan, pick: Pick, request: StagingRequest) -> None:
    subfolder = "" if pick.folder.is_pattern else _free_subfolder(plan, pick.folder)
    plan.outputs += [Transfer(folder, request, pick.access.title, subfolder) for folder in pick.folders]


def _free_subfolder(plan: StagingPlan, folder: Folder) -> str:
    """A relative folder keeps its path below the URL, and an absolute one its name."""
    names = [name for name in folder.usual.split("/") if name not in ("", "..", "~")]
    name = names[-1] if folder.usual.startswith(("/", "~")) else "/".join(names)
    return "/".join(names) if any(transfer.subfolder == name for transfer in plan.outputs) else name


def _add_profiling(plan: StagingPlan, module: Module, request: StagingRequest, asked: str | None) -> None:
    """Imported files are seen without this run's edits, so the folder of --profiling is taken in place of theirs."""
    paths = list(profiling_folders(module))
    if not asked:
        paths += [path for other in module.program.imported for path in profiling_folders(other)]
    elif not is_off(asked):
        paths.append(asked)
    for path in sorted({posixpath.normpath(path.replace("\\", "/")) for path in paths}):
        folder = Folder((path,))
        if not is_shared(path) and not any(transfer.folder.holds(folder) for transfer in plan.outputs):
            plan.outputs.append(Transfer(folder, request, "the profiler", _free_subfolder(plan, folder)))
