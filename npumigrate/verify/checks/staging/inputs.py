"""Checks that the script reads what it downloads, and downloads what it reads."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from npumigrate.execution.findings import RunFinding, Severity
from npumigrate.execution.records import location
from npumigrate.frameworks.helper_files import HELPERS
from npumigrate.simulator.probes.transfers import SCRATCH_PREFIX
from npumigrate.simulator.sandbox.overlay import is_inside
from npumigrate.staging.requests import JOB
from npumigrate.verify.checks.staging.rehearsal import Rehearsal
from npumigrate.verify.checks.staging.remedies import by_folder, named_files, spelling, stage_input
from npumigrate.verify.job_arguments import JOB_URLS, argument_value
from npumigrate.verify.transfers import Download

# Files that belong with the code.
_SETTINGS = (".cfg", ".conf", ".config", ".gin", ".ini", ".json", ".pbtxt", ".toml", ".yaml", ".yml")
_SETTINGS_BYTES = 100_000


def used_downloads(job: Rehearsal) -> list[Download]:
    last_reads: dict[str, float] = {}
    for read in job.reads:
        for path in (read["path"], *map(str, Path(read["path"]).parents)):
            last_reads[path] = max(read["time"], last_reads.get(path, 0))
    return [
        download
        for download in _data_downloads(job)
        if _has_data(download) and last_reads.get(download["local"], 0) >= download["time"]
    ]


def _data_downloads(job: Rehearsal) -> list[Download]:
    """The downloads from OBS, except those from an output URL, which fetch a checkpoint to resume from."""
    output_urls = {upload["url"].rstrip("/") for upload in job.uploads} | {JOB_URLS["train_url"].rstrip("/")}
    return [
        download
        for download in job.downloads
        if download["function"] != "local"
        and download["url"].rstrip("/") not in output_urls
        and SCRATCH_PREFIX not in download["local"]
    ]


def _has_data(download: Download) -> bool:
    return download["filled"] or download["assumed"]


def unstaged_inputs(job: Rehearsal) -> list[str]:
    """Return the user's files that the run read, and that the job would not get from OBS."""
    staged = [download["local"] for download in job.downloads if download["assumed"]] + job.local_urls
    if job.block and argument_value(job.args, "data_url") is None:
        staged += [job.absolute(route.folder) for route in job.block.downloads if route.folder and route.url == JOB]
    # An earlier run's checkpoint is read only because it is there.
    save_folders = {os.path.dirname(save["path"]) for save in job.saves}
    read = {read["path"] for read in job.reads if read["is_users"]}
    # An upload reads the files of its folder too.
    uploaded = {upload["local"] for upload in job.uploads}
    read.update(path for path in job.files.read if uploaded.isdisjoint(map(str, (path, *Path(path).parents))))
    return sorted(
        path
        for path in read
        if job.is_data(path)
        and not any(is_inside(path, folder) for folder in staged)
        and not (os.path.dirname(path) in save_folders and _is_checkpoint_file(path))
        and not (job.is_library_cache(path) and not {"datasets", "models"} & set(Path(path).parts))
    )


def _is_checkpoint_file(path: str) -> bool:
    suffix = Path(path).suffix
    return Path(path).name == "checkpoint" or suffix in (".index", ".meta") or suffix.startswith(".data-")


def check_inputs(job: Rehearsal, unstaged: list[str]) -> Iterator[RunFinding]:
    downloads = _data_downloads(job)
    if downloads and not used_downloads(job):
        finding, folder = _unused_download(job, downloads[0]), downloads[0]["local"]
        if finding.severity == "error":
            unstaged = [path for path in unstaged if not is_inside(path, folder)]
            yield finding
        elif not any(is_inside(path, folder) for path in job.files.read):
            yield finding
    places = {read["path"]: location(read) for read in reversed(job.reads) if read["where"]}
    for folder, paths in by_folder(job, unstaged).items():
        where = next((places[path] for path in paths if path in places), None)
        severity: Severity = "warning"
        remedy = stage_input(job, folder)
        for download in downloads:
            if is_inside(folder, download["local"]):
                remedy = f"Add it to {download['url']}, which is downloaded into {spelling(job, download['local'])}."
        message = f"The script reads {named_files(job, paths)}, which no download brings."
        if not is_inside(folder, job.code_folder):
            message += " That is outside the code folder, so the job would lack it."
            yield RunFinding("input-missing", severity, message, remedy, where)
            continue
        message += " The job has it only if you upload it with the code folder, which may hold 1,000 files and 5 GB."
        if all(map(_is_settings_file, paths)):
            severity, remedy = "note", ""
        yield RunFinding("input-in-code-folder", severity, message, remedy, where)


def _is_settings_file(path: str) -> bool:
    return path.endswith(_SETTINGS) and os.path.isfile(path) and os.path.getsize(path) <= _SETTINGS_BYTES


def _unused_download(job: Rehearsal, download: Download) -> RunFinding:
    url, folder, where = download["url"], Path(download["local"]).name, location(download)
    if where and Path(where.file).stem in HELPERS:
        where = None
    earlier = [read["path"] for read in job.reads if read["is_file"] and read["time"] < download["time"]]
    if any(is_inside(path, download["local"]) for path in earlier):
        message = f"The script reads {folder} before it downloads {url} into it, and not afterwards."
        return RunFinding("download-too-late", "error", message, "Download before the first read.", where)
    if not _has_data(download):
        message = f"{url} holds no files, so the script's data did not come from OBS."
        return RunFinding("download-empty", "error", message, "Check the URL, and that the data is there.", where)
    message = f"The script downloads its data into {folder}, but was not seen to read anything there."
    remedy = "If its data is in another folder, name that folder: --obs-data LOCAL=URL."
    return RunFinding("download-unused", "warning", message, remedy, where)
