"""Decides what a script's block copies where, from what was asked and what tracing found."""

from __future__ import annotations

import ast
import posixpath
from dataclasses import dataclass, field
from typing import NamedTuple

from npumigrate.frameworks.npu_settings import profiling_folders
from npumigrate.semantics.module import Module
from npumigrate.settings import is_off
from npumigrate.staging.paths import choice, scripts, strings
from npumigrate.staging.paths.choice import Choice, Pick
from npumigrate.staging.paths.folders import Folder, is_shared
from npumigrate.staging.paths.trace import Trace
from npumigrate.staging.requests import JOB, Request, Requests

DATA_URL, TRAIN_URL = "--data_url", "--train_url"
# What ModelArts passes to every job.
JOB_OPTIONS = (DATA_URL, TRAIN_URL, "--init_method", "--task_index", "--job_name", "--num_gpus")


class Transfer(NamedTuple):
    folder: Folder
    request: Request
    reason: str = ""  # the call that uses the folder, if it was traced
    subfolder: str = ""  # of the URL


@dataclass
class Plan:
    trace: Trace
    trains: bool
    data: Choice
    output: Choice
    inputs: list[Transfer] = field(default_factory=list)
    checkpoints: list[Transfer] = field(default_factory=list)  # fetched if they exist
    outputs: list[Transfer] = field(default_factory=list)
    kept_options: list[str] = field(default_factory=list)  # the job's options that mean something else here

    @property
    def transfers(self) -> list[Transfer]:
        return [*self.inputs, *self.checkpoints, *self.outputs]

    @property
    def at(self) -> ast.AST | None:
        picks = (self.data.picked, self.output.picked)
        return next((pick.access.at for pick in picks if pick), None)


def plan_for(module: Module, trace: Trace, data: Requests, output: Requests, profiling: str | None) -> Plan:
    trains = scripts.trains(trace)
    plan = Plan(trace, trains, *choice.choose(trace, trains))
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
        _add_profiling(plan, module, min(output, key=lambda request: bool(request.local)), profiling)
    return plan


def _usable(plan: Plan, module: Module, requests: Requests, option: str) -> Requests:
    """The job's URL is not ours to take in a notebook, or where the script has its own option of that name."""
    if option in plan.trace.option_names and any(request.url == JOB for request in requests):
        plan.kept_options.append(option)
    elif not module.source.is_notebook:
        return requests
    return tuple(request for request in requests if request.url != JOB)


def _named(local: str) -> Folder:
    return Folder(strings.expand_user((local,)).parts, is_pattern="*" in posixpath.basename(local))


def _is_named(folder: Folder, requests: Requests) -> bool:
    return any(request.local and _named(request.local).usual == folder.usual for request in requests)


def _add_named_output(plan: Plan, request: Request) -> None:
    transfer = Transfer(_named(request.local or ""), request)
    if choice.restores_from(plan.trace, transfer.folder):
        plan.checkpoints.append(transfer)
    if plan.trains or not choice.only_restores(plan.trace):
        plan.outputs.append(transfer)


def _add_traced_outputs(plan: Plan, request: Request, requests: Requests) -> None:
    main, others = plan.output.picked, list(plan.output.others)
    if choice.only_restores(plan.trace):
        # The URL holds another script's checkpoints, so this one's logs go below them.
        main, others = None, [*filter(None, [main]), *others]
        if restored := choice.choose_checkpoint(plan.trace):
            plan.checkpoints.append(Transfer(restored.folder, request, restored.access.title))
    if main and not _is_named(main.folder, requests):
        plan.outputs += [Transfer(folder, request, main.access.title) for folder in main.folders]
        if choice.restores_from(plan.trace, main.folder):
            plan.checkpoints.append(plan.outputs[-len(main.folders)])
    for pick in others:
        if not _is_named(pick.folder, requests) and not pick.folder.is_unset:
            _add_beside(plan, pick, request)


def _add_beside(plan: Plan, pick: Pick, request: Request) -> None:
    subfolder = "" if pick.folder.is_pattern else _free_subfolder(plan, pick.folder)
    plan.outputs += [Transfer(folder, request, pick.access.title, subfolder) for folder in pick.folders]


def _free_subfolder(plan: Plan, folder: Folder) -> str:
    """A relative folder keeps its path below the URL, and an absolute one its name."""
    names = [name for name in folder.usual.split("/") if name not in ("", "..", "~")]
    name = names[-1] if folder.usual.startswith(("/", "~")) else "/".join(names)
    return "/".join(names) if any(transfer.subfolder == name for transfer in plan.outputs) else name


def _add_profiling(plan: Plan, module: Module, request: Request, asked: str | None) -> None:
    """An imported module is seen as it was before this run, so --profiling speaks for it."""
    paths = list(profiling_folders(module))
    if not asked:
        paths += [path for _, other in module.project.reachable(module) for path in profiling_folders(other)]
    elif not is_off(asked):
        paths.append(asked)
    for path in sorted({posixpath.normpath(path.replace("\\", "/")) for path in paths}):
        folder = Folder((path,))
        if not is_shared(path) and not any(transfer.folder.holds(folder) for transfer in plan.outputs):
            plan.outputs.append(Transfer(folder, request, "the profiler", _free_subfolder(plan, folder)))
