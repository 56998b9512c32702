"""What the report says about staging: what was picked and why, and what could not be found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npumigrate.rule_api import Finding
from npumigrate.source.display import shell_word
from npumigrate.staging.paths.accesses import Role
from npumigrate.staging.paths.choice import Choice, pretrained, resume_option
from npumigrate.staging.paths.folders import Folder, has_windows_separator, spelled
from npumigrate.staging.paths.result import Limit
from npumigrate.staging.plan import StagingPlan, Transfer
from npumigrate.staging.requests import DATA_URL, JOB, TRAIN_URL, StagingRequests

_FOLDERS_LISTED = 4


def summary(plan: StagingPlan, is_notebook: bool) -> str:
    sentences = [f"Data: {_url(item, DATA_URL)} is copied into {_place(item, 'read')}." for item in plan.inputs]
    if plan.outputs:
        sentences += [f"Results: {_moves(plan)}.", _upload_times(plan, is_notebook)]
    for item in plan.outputs:
        if item.is_resumed:
            sentences.append(f"The script may restore, so {_url(item, TRAIN_URL)} is fetched first.")
    if plan.outputs and plan.outputs[0].is_resumed and (option := resume_option(plan.walk)):
        sentences.append(f"It restores only if {option} names a path in {_name(plan.outputs[0].folder)}.")
    if plan.layout.start != ".":
        sentences.append(f"A job starts the script in {plan.layout.start}, counted from the script's folder.")
    return " ".join(sentences)


def _upload_times(plan: StagingPlan, is_notebook: bool) -> str:
    when = "after each cell" if is_notebook else "at the end, even if the script fails"
    if plan.sync_seconds:
        when = f"every {plan.sync_seconds} seconds and {when}"
    return f"They are uploaded {when}."


def _moves(plan: StagingPlan) -> str:
    verb = "read" if plan.only_restores else "written"
    first, *rest = plan.outputs
    places = ["the code folder", *(_name(folder) for folder in plan.other_outputs if not folder.is_unset)]
    others = f"new or changed file in {' or '.join(dict.fromkeys(places))}"
    if first.folder.usual == "." and not first.folder.option:
        moves = [f"every {others} goes to {_url(first, TRAIN_URL)}"]
    else:
        moves = [f"what is in {_place(first, verb)} goes to {_url(first, TRAIN_URL)}, with every other {others}"]
    moves += [f"what is in {_place(item, verb)} goes to {_url(item, TRAIN_URL)}" for item in rest]
    return "; ".join(moves)


def _url(transfer: Transfer, option: str) -> str:
    return f"the job's {option}" if transfer.request.url == JOB else transfer.request.url


def _place(transfer: Transfer, verb: str) -> str:
    option = transfer.folder.option
    name = _name(transfer.folder)
    notes = [f"{verb} by {transfer.reason}"] if transfer.reason else []
    if option and option.default:
        notes.append(f"follows {option.names[0]}")
    elif option and option.is_parent:
        name = f"the folder of {option.names[0]}"
    elif option:
        name = name.replace("<", "").replace(">", "")
    return f"{name} ({', '.join(notes)})" if notes else name


def _name(folder: Folder) -> str:
    return "the working folder" if folder.usual == "." else folder.usual


class _Half(NamedTuple):
    """The data or the output."""

    what: str
    flag: str
    job_option: str
    requests: StagingRequests
    choice: Choice
    is_staged: bool

    @property
    def url(self) -> str | None:
        """The URL for the folder that must be found in the script, if there is one."""
        return next((request.url for request in self.requests if not request.local), None)


def doubts(plan: StagingPlan, data: StagingRequests, output: StagingRequests, line: int) -> Iterator[Finding]:
    """A URL that was given and cannot be used blocks the migration. The job's URL is optional, so it gives advice."""
    halves = (
        _Half("data", "--obs-data", DATA_URL, data, plan.data, bool(plan.inputs)),
        _Half("output", "--obs-output", TRAIN_URL, output, plan.output, bool(plan.outputs)),
    )
    if plan.walk.limit:
        yield from _cut_short(plan.walk.limit, halves, line)
    else:
        for half in halves:
            yield from _unstaged(plan, half, line)
    if any(not item.request.local for item in plan.inputs):
        yield from _other_inputs(plan)
    if plan.transfers:
        yield from _pretrained(plan, data)
    if plan.outputs:
        yield from _unknown_checkpoints(plan)
    elif plan.only_restores and output and not plan.kept_options:
        yield from _unstaged_checkpoint(plan)
    elif plan.sync_seconds and plan.trains:
        yield Finding(
            line,
            "--obs-sync does nothing here, because no output is staged. Add --obs-output job, or a URL.",
            advice=True,
        )
    yield from _backslashes(plan)


def _cut_short(limit: Limit, halves: Sequence[_Half], line: int) -> Iterator[Finding]:
    unnamed = [half for half in halves if half.url]
    if unnamed:
        flags = " and ".join(f"{half.flag} {shell_word(f'LOCAL={half.url}')}" for half in unnamed)
        yield Finding(
            line,
            f"The search for this script's {' and '.join(half.what for half in unnamed)} stopped early, because "
            f"{limit.value}. No folder was picked. To stage a folder, name it with {flags}.",
            advice=all(half.url == JOB for half in unnamed),
        )


def _unstaged(plan: StagingPlan, half: _Half, line: int) -> Iterator[Finding]:
    url, found = half.url, half.choice
    if not plan.trains and url == JOB:
        return
    example = url if url and url != JOB else "obs://bucket/folder"
    if half.job_option in plan.kept_options and (found.picked or found.unclear):
        value = example if found.picked else f"LOCAL={example}"
        yield Finding(
            found.picked.access.at if found.picked else line,
            f"The script has its own {half.job_option}, which keeps its meaning, so the job's {half.what} is not "
            f"staged. Write the URL in with {half.flag} {value}.",
            advice=True,
        )
    elif half.is_staged:
        return
    elif url and (found.unclear or found.untraced_option):
        at = found.unclear.at if found.unclear else line
        yield Finding(at, _unclear(half, example), advice=url == JOB or not plan.trains)
    elif url and url != JOB and plan.trains:
        yield Finding(
            line,
            f"No {half.what} path was found in this script, so {url} is not used here. "
            f"If it has one, name it with {half.flag} {shell_word(f'LOCAL={url}')}.",
            advice=True,
        )


def _unclear(half: _Half, url: str) -> str:
    found, flag = half.choice, half.flag
    if found.others:
        names = ", ".join(_name(pick.folder) for pick in found.others[:_FOLDERS_LISTED])
        if len(found.others) > _FOLDERS_LISTED:
            names += f" and {len(found.others) - _FOLDERS_LISTED} more"
        return f"The data is read from several folders ({names}), so it is not staged. Name each with {flag} LOCAL=URL."
    source = f"the path that {found.unclear.title} gets" if found.unclear else f"the use of {found.untraced_option}"
    return (
        f"The {half.what} folder is not clear from {source}, so it is not staged. {_how_to_name(flag, half.what, url)}"
    )


def _how_to_name(flag: str, folder: str, url: str) -> str:
    meaning = f", where {JOB} stands for the URL that the job is given" if url == JOB else ""
    return f"Name it with {flag} LOCAL=URL, as in {flag} {shell_word(f'{folder}={url}')}{meaning}."


def _other_inputs(plan: StagingPlan) -> Iterator[Finding]:
    for pick in plan.data.others:
        if not pick.folder.is_unset and not _is_staged(plan, pick.folder):
            yield Finding(
                pick.access.at,
                f"{pick.access.title} also reads {pick.folder.usual}, which is not staged. Unless it ships with the "
                f"code, run with {_data_flags_with(plan, pick.folder.usual)}.",
                advice=True,
            )


def _is_staged(plan: StagingPlan, folder: Folder) -> bool:
    return any(item.folder.holds(folder) for item in plan.transfers)


def _data_flags_with(plan: StagingPlan, local: str) -> str:
    """The flag replaces all its earlier values, so the advice repeats them."""
    values = [
        f"{item.request.local}={item.request.url}" if item.request.local else item.request.url for item in plan.inputs
    ]
    return " ".join(f"--obs-data {shell_word(value)}" for value in (*values, f"{local}=URL"))


def _pretrained(plan: StagingPlan, data: StagingRequests) -> Iterator[Finding]:
    for folder, access in pretrained(plan.walk):
        if _is_staged(plan, folder) or (folder.is_unset and any(request.local for request in data)):
            continue
        if folder.is_unset and folder.option:
            source, local = f"{folder.option.names[0]}, if that is given", "LOCAL"
        else:
            source, local = folder.usual, folder.usual
        yield Finding(
            access.at,
            f"{access.title} reads pretrained weights from {source}. They are not staged. Unless they ship with the "
            f"code, run with {_data_flags_with(plan, local)}.",
            advice=True,
        )


def _unknown_checkpoints(plan: StagingPlan) -> Iterator[Finding]:
    first = plan.outputs[0]
    if first.reason or first.request.local or first.is_own:
        return
    if plan.only_restores:
        access = next((access for access in plan.walk.accesses if access.role is Role.RESTORE), None)
        result = "so earlier results are fetched into the working folder"
        hint = " LOCAL is the folder that the training job has uploaded."
    else:
        access = plan.output.unclear
        result = "so the checkpoints are uploaded only if they are in the code folder"
        hint = ""
    if access:
        yield Finding(
            access.at,
            f"The checkpoint folder is not clear from the path that {access.title} gets, {result}. "
            f"{_how_to_name('--obs-output', 'output', first.request.url)}{hint}",
            advice=True,
        )


def _unstaged_checkpoint(plan: StagingPlan) -> Iterator[Finding]:
    access = next(access for access in plan.walk.accesses if access.role is Role.RESTORE)
    yield Finding(
        access.at,
        f"The checkpoint folder is not clear from the path that {access.title} gets, so a job would not have it. "
        f"{_how_to_name('--obs-output', 'checkpoints', JOB)}",
        advice=True,
    )


def _backslashes(plan: StagingPlan) -> Iterator[Finding]:
    for access in plan.walk.accesses:
        if has_windows_separator(access):
            yield Finding(
                access.at,
                f"ModelArts runs Linux, where the backslash in {spelled(access)} is part of a file's name. "
                "Write the path with forward slashes, which Windows takes too.",
            )
