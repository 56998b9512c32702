"""What the report says about staging: what was picked and why, and what could not be found."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from npumigrate.rule_api import Finding
from npumigrate.source.display import shell_word
from npumigrate.staging.paths.accesses import Role
from npumigrate.staging.paths.choice import Choice
from npumigrate.staging.paths.folders import Folder, has_windows_separator, spelled
from npumigrate.staging.paths.result import Limit
from npumigrate.staging.plan import DATA_URL, TRAIN_URL, StagingPlan, Transfer
from npumigrate.staging.requests import JOB, StagingRequests

_FOLDERS_LISTED = 4
_KEPT_FILE = re.compile(r"[^/<*]+\.(pickle|pkl|p|np[yz]|json|csv|h5|pb|vocab)")


def summary(plan: StagingPlan, is_notebook: bool) -> str:
    sentences = [f"Data: {_url(item, DATA_URL)} is copied into {_place(item, 'read')}." for item in plan.inputs]
    uploads: dict[tuple[str, str], Transfer] = {}
    for item in plan.outputs:
        uploads.setdefault((_url(item, TRAIN_URL), item.reason), item)
    if uploads:
        moves = "; ".join(f"{_place(item, 'written')} goes to {url}" for (url, _), item in uploads.items())
        when = "after each cell" if is_notebook else "however the script ends"
        sentences.append(f"Output, {when}: {moves}.")
    for item in plan.checkpoints:
        if item in plan.outputs:
            sentences.append(f"The script may restore, so {_url(item, TRAIN_URL)} is fetched first.")
        else:
            sentences.append(f"Checkpoints: {_url(item, TRAIN_URL)} is copied into {_place(item, 'read')}.")
    return " ".join(sentences)


def _url(transfer: Transfer, option: str) -> str:
    url = f"the job's {option}" if transfer.request.url == JOB else transfer.request.url
    return f"{url.rstrip('/')}/{transfer.subfolder}" if transfer.subfolder else url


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
        _Half("output", "--obs-output", TRAIN_URL, output, plan.output, bool(plan.outputs or plan.checkpoints)),
    )
    if plan.walk.limit:
        yield from _cut_short(plan.walk.limit, halves, line)
    else:
        for half in halves:
            yield from _unstaged(plan, half, line)
    if any(not item.request.local for item in plan.inputs):
        yield from _other_inputs(plan)
    if output:
        yield from _unstaged_checkpoints(plan, output[0].url)
        yield from _loose_files(plan, output[0].url)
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
    elif url and (found.unclear or found.untraced_option) and len(half.requests) == 1:
        at = found.unclear.at if found.unclear else line
        yield Finding(at, _unclear(half, example), advice=url == JOB or not plan.trains)
    elif url and url != JOB and plan.trains and not half.is_staged:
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
        f"The {half.what} folder cannot be told from {source}, so it is not staged. "
        f"Name it with {flag} LOCAL=URL, as in {flag} {shell_word(f'{half.what}={url}')}."
    )


def _other_inputs(plan: StagingPlan) -> Iterator[Finding]:
    for pick in plan.data.others:
        if not pick.folder.is_unset and not any(item.folder.holds(pick.folder) for item in plan.transfers):
            yield Finding(
                pick.access.at,
                f"{pick.access.title} also reads {pick.folder.usual}, which is not staged. Unless it ships with the "
                f"code, add --obs-data {shell_word(f'{pick.folder.usual}=URL')} to the flags for the data.",
                advice=True,
            )


def _unstaged_checkpoints(plan: StagingPlan, url: str) -> Iterator[Finding]:
    if plan.only_restores and not plan.checkpoints and (plan.transfers or url != JOB):
        restore = next(access for access in plan.walk.accesses if access.role is Role.RESTORE)
        yield Finding(
            restore.at,
            f"The checkpoint folder cannot be told from the path that {restore.title} gets, so nothing is fetched. "
            f"Name it with --obs-output {shell_word(f'LOCAL={url}')}.",
            advice=True,
        )


def _loose_files(plan: StagingPlan, url: str) -> Iterator[Finding]:
    """Reports results that are written beside the code, such as a vocabulary that the evaluation needs."""
    if not (plan.outputs and plan.trains):
        return
    named = {}
    for access in plan.walk.accesses:
        name = spelled(access).removeprefix("./")
        if access.role is Role.WRITE and _KEPT_FILE.fullmatch(name):
            named[name] = access
    loose = [name for name in named if not any(fnmatchcase(name, item.folder.usual) for item in plan.outputs)]
    if loose:
        yield Finding(
            named[loose[0]].at,
            f"Written beside the code, and so not uploaded: {', '.join(loose)}. To keep one, write it into the output "
            f"folder, or give both --obs-output {shell_word(url)} and --obs-output {shell_word(f'{loose[0]}*={url}')}.",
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
