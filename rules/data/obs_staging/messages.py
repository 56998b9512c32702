"""What the report says about staging: what was picked and why, and what could not be told."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from npumigrate.rule_api import Finding
from npumigrate.source.display import shell_word
from npumigrate.staging.paths.accesses import Role
from npumigrate.staging.paths.choice import Choice, only_restores
from npumigrate.staging.paths.folders import Folder, has_windows_separator, spelled
from npumigrate.staging.plan import DATA_URL, TRAIN_URL, Plan, Transfer
from npumigrate.staging.requests import JOB, Requests

_KEPT_FILE = re.compile(r"[^/<*]+\.(pickle|pkl|p|np[yz]|json|csv|h5|pb|vocab)")


def summary(plan: Plan, is_notebook: bool) -> str:
    sentences = [f"Data: {_url(item, DATA_URL)} is copied into {_place(item, 'read')}." for item in plan.inputs]
    uploads: dict[tuple[str, str], Transfer] = {}
    for item in plan.outputs:
        uploads.setdefault((_url(item, TRAIN_URL), item.reason), item)
    if uploads:
        moves = "; ".join(f"{_place(item, 'written')} goes to {url}" for (url, _), item in uploads.items())
        sentences.append(f"Output, {'after each cell' if is_notebook else 'however the script ends'}: {moves}.")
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
    folder = transfer.folder
    option = folder.option
    notes = [f"{verb} by {transfer.reason}"] * bool(transfer.reason)
    if option and not option.default:
        name = (
            f"the folder of {option.names[0]}" if option.is_parent else _name(folder).replace("<", "").replace(">", "")
        )
    else:
        name = _name(folder)
        notes += [f"follows {option.names[0]}"] if option else []
    return f"{name} ({', '.join(notes)})" if notes else name


def _name(folder: Folder) -> str:
    return "the working folder" if folder.usual == "." else folder.usual


def doubts(plan: Plan, data: Requests, output: Requests, line: int) -> Iterator[Finding]:
    """A URL that was given and cannot be used blocks the migration. The job's own may never be passed."""
    halves = (
        ("--obs-data", DATA_URL, "data", data, plan.data, bool(plan.inputs)),
        ("--obs-output", TRAIN_URL, "output", output, plan.output, bool(plan.outputs or plan.checkpoints)),
    )
    for flag, option, what, requests, found, is_staged in halves:
        url = next((request.url for request in requests if not request.local), None)
        example = "obs://bucket/folder" if url in (None, JOB) else url
        if not plan.trains and url == JOB:
            continue
        if option in plan.kept_options and (found.picked or found.unclear):
            yield Finding(
                found.picked.access.at if found.picked else line,
                f"The script has its own {option}, which keeps its meaning, so the job's {what} is not staged. "
                f"Write the URL in with {flag} {'' if found.picked else 'LOCAL='}{example}.",
                advice=True,
            )
        elif url and (found.unclear or found.untraced_option) and len(requests) == 1:
            at = found.unclear.at if found.unclear else line
            yield Finding(at, _unclear(found, flag, what, example), advice=url == JOB or not plan.trains)
        elif url and url != JOB and plan.trains and not is_staged:
            yield Finding(
                line,
                f"No {what} path was found in this script, so {url} is not used here. "
                f"If it has one, name it with {flag} {shell_word(f'LOCAL={url}')}.",
                advice=True,
            )
    if any(not item.request.local for item in plan.inputs):
        yield from _other_inputs(plan)
    if output:
        yield from _unstaged_checkpoints(plan, output[0].url)
        yield from _loose_files(plan, output[0].url)
    yield from _backslashes(plan)


def _unclear(found: Choice, flag: str, what: str, url: str) -> str:
    if found.others:
        names = ", ".join(_name(pick.folder) for pick in found.others[:4])
        return f"The data is read from several folders ({names}), so it is not staged. Name each with {flag} LOCAL=URL."
    source = f"the path that {found.unclear.title} gets" if found.unclear else f"the use of {found.untraced_option}"
    return (
        f"The {what} folder cannot be told from {source}, so it is not staged. "
        f"Name it with {flag} LOCAL=URL, as in {flag} {shell_word(f'{what}={url}')}."
    )


def _other_inputs(plan: Plan) -> Iterator[Finding]:
    for pick in plan.data.others:
        if not pick.folder.is_unset and not any(item.folder.holds(pick.folder) for item in plan.transfers):
            yield Finding(
                pick.access.at,
                f"{pick.access.title} also reads {pick.folder.usual}, which is not staged. Unless it ships with the "
                f"code, add --obs-data {shell_word(f'{pick.folder.usual}=URL')} to the flags for the data.",
                advice=True,
            )


def _unstaged_checkpoints(plan: Plan, url: str) -> Iterator[Finding]:
    if only_restores(plan.trace) and not plan.checkpoints and (plan.transfers or url != JOB):
        restore = next(access for access in plan.trace.accesses if access.role is Role.RESTORE)
        yield Finding(
            restore.at,
            f"The checkpoint folder cannot be told from the path that {restore.title} gets, so nothing is fetched. "
            f"Name it with --obs-output {shell_word(f'LOCAL={url}')}.",
            advice=True,
        )


def _loose_files(plan: Plan, url: str) -> Iterator[Finding]:
    """Such as a vocabulary that the evaluation needs."""
    writes = [access for access in plan.trace.accesses if access.role is Role.WRITE] if plan.outputs else []
    named = {name: access for access in writes if _KEPT_FILE.fullmatch(name := spelled(access).removeprefix("./"))}
    loose = [name for name in named if not any(fnmatchcase(name, item.folder.usual) for item in plan.outputs)]
    if loose and plan.trains:
        yield Finding(
            named[loose[0]].at,
            f"Written beside the code, and so not uploaded: {', '.join(loose)}. To keep one, write it into the output "
            f"folder, or give both --obs-output {shell_word(url)} and --obs-output {shell_word(f'{loose[0]}*={url}')}.",
            advice=True,
        )


def _backslashes(plan: Plan) -> Iterator[Finding]:
    for access in plan.trace.accesses:
        if has_windows_separator(access):
            yield Finding(
                access.at,
                f"ModelArts runs Linux, where the backslash in {spelled(access)} is part of a file's name. "
                "Write the path with forward slashes, which Windows takes too.",
            )
