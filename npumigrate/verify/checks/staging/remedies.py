"""Groups files by folder, and words the flag that stages a folder."""

from __future__ import annotations

import os
import shlex
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from npumigrate.simulator.sandbox.overlay import is_inside
from npumigrate.staging.requests import JOB
from npumigrate.staging.routes import Routes
from npumigrate.terminal import listed
from npumigrate.verify.checks.staging.rehearsal import Rehearsal


def by_folder(job: Rehearsal, paths: Iterable[str]) -> dict[str, list[str]]:
    """Return the files of each folder that one flag would stage. A dataset's subfolders count as one."""
    groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for path in sorted(paths):
        folder = Path(path).parent
        shared = [part for part in (folder, *folder.parents) if job.cwd.is_relative_to(part)]
        depth = len(shared[0].parts) if shared else 1
        # Far from the project, the first name is one such as /home or /tmp, which says little.
        groups[folder.parts[: max(depth + 1, 3)]].append(path)
    return {os.path.commonpath([os.path.dirname(path) for path in group]): group for group in groups.values()}


def spelling(job: Rehearsal, path: str) -> str:
    """Return a path as the script would write it."""
    return os.path.relpath(path, job.cwd) if is_inside(path, job.code_folder) else path


def named_files(job: Rehearsal, paths: Sequence[str]) -> str:
    return listed([spelling(job, path) for path in paths])


def stage_input(job: Rehearsal, folder: str) -> str:
    if job.block and job.block.is_edited:
        return f"Download {spelling(job, folder)} in your staging block."
    routes = job.block.downloads if job.block else ()
    return f"Stage it: {_flags(job, '--obs-data', folder, routes, job.versions.settings.obs_data)}"


def stage_output(job: Rehearsal, folder: str) -> str:
    block = job.block
    if block and block.is_edited:
        return f"Upload {spelling(job, folder)} in your staging block."
    if block and block.is_first_format and not job.versions.rewrites and is_inside(folder, job.code_folder):
        return "Run npumigrate on the script again. Its new staging block uploads all results in the code folder."
    if any(is_inside(str(wide), folder) for wide in (Path.home(), tempfile.gettempdir(), "/tmp")):
        return f"Write it in a folder of its own: all of {folder} cannot be uploaded."
    given = job.versions.settings.obs_output
    if any(job.absolute(value.partition("=")[0]) == folder for value in given):
        return "Its folder is staged, so look at the staging messages of `npumigrate run`."
    return f"Upload its folder: {_flags(job, '--obs-output', folder, block.uploads if block else (), given)}"


def _flags(job: Rehearsal, flag: str, folder: str, routes: Routes, given: Sequence[str]) -> str:
    """Values of the flag replace those of an earlier run, so the routes that are not on the command line are named."""
    takes_jobs_url = any(route.url == JOB for route in routes)
    url = f"obs://BUCKET/{Path(folder).name}" if takes_jobs_url or job.downloads or job.uploads else JOB
    kept = [] if given else [f"{route.folder}={route.url}" if route.is_named else route.url for route in routes]
    values = dict.fromkeys([*kept, f"{spelling(job, folder)}={url}"])
    return " ".join(f"{flag} {shlex.quote(value)}" for value in values)
