"""Decides what a script's block copies where, from what was asked and what the walk found."""

from __future__ import annotations

import ast
import posixpath
from typing import NamedTuple

from npumigrate.frameworks.configs.options import profiling_folders
from npumigrate.semantics.module import Module
from npumigrate.settings import Settings, is_off
from npumigrate.staging import options
from npumigrate.staging.block import Block
from npumigrate.staging.layout import Layout, layout_of
from npumigrate.staging.paths import choice, scripts, strings
from npumigrate.staging.paths.accesses import Role
from npumigrate.staging.paths.choice import Choice
from npumigrate.staging.paths.folders import WORKING_FOLDER, Folder
from npumigrate.staging.paths.result import WalkResult
from npumigrate.staging.requests import DATA_URL, JOB, TRAIN_URL, StagingRequest, StagingRequests, sync_seconds


class Transfer(NamedTuple):
    folder: Folder
    request: StagingRequest
    reason: str = ""  # the call that uses the folder, if it was traced
    is_own: bool = False  # the script uses the job's option as a path, and is given the folder in its place
    is_resumed: bool = False  # the results of earlier jobs are fetched first


class StagingPlan:
    def __init__(self, walk: WalkResult) -> None:
        self.walk = walk
        # After a walk that was cut short, the script may train, and any folder that was seen may be the wrong one.
        self.trains = scripts.trains(walk) or not walk.is_complete
        self.only_restores = walk.is_complete and choice.only_restores(walk)
        self.data, self.output = choice.choose(walk, self.trains) if walk.is_complete else (Choice(), Choice())
        self.inputs: list[Transfer] = []
        self.outputs: list[Transfer] = []  # the first one's URL gets all the other results too
        self.other_outputs: list[Folder] = []  # searched for results, like the code folder
        self.kept_options: list[str] = []  # the job's options that mean something else in this script
        self.supplied_options: dict[str, str] = {}
        self.hiding = options.Hiding()
        self.layout = Layout()
        self.sync_seconds: float | None = None

    @property
    def transfers(self) -> list[Transfer]:
        return [*self.inputs, *self.outputs]

    @property
    def at(self) -> ast.AST | None:
        pick = self.data.picked or self.output.picked
        return pick.access.at if pick else None


def plan_for(
    module: Module,
    walk: WalkResult,
    data: StagingRequests,
    output: StagingRequests,
    settings: Settings,
    earlier: Block | None,
) -> StagingPlan:
    plan = StagingPlan(walk)
    _add_inputs(plan, _usable(plan, module, data, DATA_URL))
    _add_outputs(plan, _usable(plan, module, output, TRAIN_URL))
    if plan.outputs:
        _add_other_outputs(plan, _profiling_folders(module, settings.profiling))
    plan.sync_seconds = sync_seconds(settings, earlier.sync_seconds if earlier else None)
    plan.layout = layout_of(module, walk, earlier.start_folder if earlier else ".")
    plan.hiding = options.hiding(module, walk)
    if not module.source.is_notebook:
        inputs, outputs = ([item.folder for item in half] for half in (plan.inputs, plan.outputs))
        plan.supplied_options = options.supplied(walk, inputs, outputs)
    return plan


def _usable(plan: StagingPlan, module: Module, requests: StagingRequests, option: str) -> StagingRequests:
    """Leaves out the job's URL in a notebook, and where the script has another use for an option of that name."""
    written_in = tuple(request for request in requests if request.url != JOB)
    if module.source.is_notebook or written_in == requests:
        return written_in
    if options.is_read(module, plan.walk, option) and not options.folder_of_own_url(plan.walk, option):
        plan.kept_options.append(option)
        return written_in
    return requests


def _named(local: str) -> Folder:
    return Folder(strings.expand_user((local,)).parts, is_pattern="*" in posixpath.basename(local))


def _is_named(folder: Folder, requests: StagingRequests) -> bool:
    return any(request.local and _named(request.local).usual == folder.usual for request in requests)


def _without_tracing(plan: StagingPlan, request: StagingRequest, option: str) -> Transfer | None:
    """Returns the transfer for a folder that the user named, or that the script takes from the job's option."""
    own = options.folder_of_own_url(plan.walk, option) if request.url == JOB else None
    folder = _named(request.local) if request.local else own
    return Transfer(folder, request, is_own=own is not None) if folder else None


def _add_inputs(plan: StagingPlan, requests: StagingRequests) -> None:
    picked = plan.data.picked
    for request in requests:
        if transfer := _without_tracing(plan, request, DATA_URL):
            plan.inputs.append(transfer)
        elif picked and not _is_named(picked.folder, requests):
            plan.inputs.append(Transfer(picked.folder, request, picked.access.title))


def _add_outputs(plan: StagingPlan, requests: StagingRequests) -> None:
    for request in sorted(requests, key=lambda request: request.local is not None):
        if transfer := _without_tracing(plan, request, TRAIN_URL) or _traced_output(plan, request, requests):
            plan.outputs.append(transfer._replace(is_resumed=_may_restore(plan, transfer)))


def _traced_output(plan: StagingPlan, request: StagingRequest, requests: StagingRequests) -> Transfer | None:
    picked = choice.choose_checkpoint(plan.walk) if plan.only_restores else plan.output.picked
    if picked and not _is_named(picked.folder, requests):
        # "run_*" is found in the code folder anyway.
        is_plain = picked.folder.is_pattern and picked.folder.is_below_start and "/" not in picked.folder.usual
        return Transfer(WORKING_FOLDER if is_plain else picked.folder, request, picked.access.title)
    roles = {access.role for access in plan.walk.accesses}
    if plan.trains or Role.LOG in roles or (plan.inputs and (plan.only_restores or Role.WRITE in roles)):
        return Transfer(WORKING_FOLDER, request)
    return Transfer(WORKING_FOLDER, request) if plan.only_restores and request.url != JOB else None


def _may_restore(plan: StagingPlan, transfer: Transfer) -> bool:
    if not plan.walk.is_complete:
        return True
    if transfer.is_own:
        return any(access.role in (Role.RESTORE, Role.RESUME) for access in plan.walk.accesses)
    return choice.restores_from(plan.walk, transfer.folder) or (plan.only_restores and not transfer.request.local)


def _add_other_outputs(plan: StagingPlan, profiling: list[Folder]) -> None:
    first = plan.outputs[0]
    picks = choice.outside_outputs(plan.walk)
    for folder in (*(pick.folder for pick in picks), *profiling):
        known = [*(item.folder for item in plan.outputs), *plan.other_outputs]
        if folder.is_below_start or folder.is_shared or any(_always_holds(other, folder) for other in known):
            continue
        if folder.option and {DATA_URL, TRAIN_URL} & set(folder.option.names):
            continue  # it may hold a URL
        if not folder.is_pattern:
            plan.other_outputs.append(folder)
        elif not first.request.local and not first.is_own:
            plan.outputs.append(Transfer(folder, first.request))


def _always_holds(outer: Folder, inner: Folder) -> bool:
    """Returns False where an option can move one of them away from the other."""
    if outer.option and inner.option and outer.option.names == inner.option.names:
        return outer.holds(inner) or inner.is_unset
    return outer.option == inner.option and outer.holds(inner)


def _profiling_folders(module: Module, asked: str | None) -> list[Folder]:
    """Imported files are seen without this run's edits, so the folder of --profiling is taken in place of theirs."""
    paths = list(profiling_folders(module))
    if not asked:
        paths += [path for other in module.program.imported for path in profiling_folders(other)]
    elif not is_off(asked):
        paths.append(asked)
    return [Folder((path,)) for path in sorted({posixpath.normpath(path.replace("\\", "/")) for path in paths})]
