"""Checks that a run's data came from OBS, and that its checkpoints reached OBS."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from npumigrate.execution import events
from npumigrate.execution.events import Download, Upload
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import Outcome, location
from npumigrate.simulator.sandbox.overlay import is_inside
from npumigrate.verify.job_arguments import JOB_URLS, argument_value
from npumigrate.verify.sources import names_in
from npumigrate.verify.versions import Versions

_UPLOAD_NAME = re.compile("mox|upload|copy_parallel|_obs|obs_", re.IGNORECASE)


@dataclass(frozen=True)
class StagingReport:
    # The downloads that the script then read.
    downloads: list[Download]
    # The uploads that held a checkpoint.
    uploads: list[Upload]
    findings: list[RunFinding]


def downloads_to_replay(outcomes: Sequence[Outcome]) -> list[list[str]]:
    """Return [function, URL, local path] for each download that copied files."""
    replay = []
    for outcome in outcomes:
        replay += [["local", copy["url"], copy["local"]] for copy in outcome.events(events.LOCAL_DOWNLOAD)]
    for download in _downloads(outcomes):
        if download["filled"] and not download["assumed"]:
            replay.append([download["function"], download["url"], download["local"]])
    return replay


def check_staging(outcomes: Sequence[Outcome], versions: Versions, args: Sequence[str], cwd: Path) -> StagingReport:
    """Any rank may download, and rank 0 uploads."""
    rank_0 = outcomes[0]
    findings = []
    data = _data_downloads(outcomes)
    read = {record["target"] for outcome in outcomes for record in outcome.events(events.DOWNLOAD_READ)}
    used = [download for download in data if download["local"] in read and _has_data(download)]
    if data and not used:
        findings.append(_unused_download(data[0]))

    uploads = _uploads_of_last_save(rank_0)
    train_url = argument_value(args, "train_url") or ""
    saves = rank_0.events(events.SAVE)
    # ModelArts itself uploads what is saved in a local --train_url.
    saves_in_train_url = train_url and any(is_inside(save["path"], str(cwd / train_url)) for save in saves)
    if uploads or saves_in_train_url:
        return StagingReport(used, uploads, findings)
    copied_files = bool(_downloads(outcomes)) or bool(rank_0.events(events.UPLOAD))
    if copied_files or "://" in train_url:
        findings.append(_missing_upload(rank_0, versions))
    elif saves and any("moxing" in module.imported_packages for module in versions.migrated_modules.values()):
        message = "The script can use moxing, but this run gave it no OBS URL, so its copies were not tested."
        findings.append(RunFinding("upload-not-exercised", "note", message, "Pass the job's arguments after --."))
    return StagingReport(used, uploads, findings)


def _downloads(outcomes: Sequence[Outcome]) -> list[Download]:
    return [download for outcome in outcomes for download in outcome.events(events.DOWNLOAD)]


def _data_downloads(outcomes: Sequence[Outcome]) -> list[Download]:
    """Leave out downloads from an output URL: those fetch a checkpoint to resume from."""
    upload_urls = [upload["url"] for upload in outcomes[0].events(events.UPLOAD)]
    output_urls = {url.rstrip("/") for url in (*upload_urls, JOB_URLS["train_url"])}
    return [download for download in _downloads(outcomes) if download["url"].rstrip("/") not in output_urls]


def _has_data(download: Download) -> bool:
    return download["filled"] or download["assumed"]


def _unused_download(download: Download) -> RunFinding:
    url, folder, where = download["url"], Path(download["local"]).name, location(download)
    if download["after_reading"]:
        message = f"The script reads {folder} before it downloads {url} into it, and not afterwards."
        return RunFinding("download-too-late", "error", message, "Download before the first read.", where)
    if not _has_data(download):
        message = f"{url} holds no files, so the script's data did not come from OBS."
        return RunFinding("download-empty", "error", message, "Check the URL and --obs-root.", where)
    message = f"The script downloads its data into {folder}, but was not seen to read anything there."
    remedy = "If its data is in another folder, name that folder: --obs-data LOCAL=URL."
    return RunFinding("download-unused", "warning", message, remedy, where)


def _uploads_of_last_save(outcome: Outcome) -> list[Upload]:
    """Return the uploads that hold the last save of some folder. A script may also save files that it does not keep."""
    last_saves: dict[Path, tuple[int, str]] = {}
    for position, record in enumerate(outcome.records):
        if events.SAVE.matches(record):
            last_saves[Path(record["path"]).parent] = position, record["path"]
    uploads = []
    for position, saved in last_saves.values():
        for record in outcome.records[position:]:
            if events.UPLOAD.matches(record) and record["filled"] and _holds(record, saved):
                uploads.append(record)
    return uploads


def _holds(upload: Upload, saved: str) -> bool:
    """A checkpoint's path is a prefix: saving "model" writes "model.index" and other files."""
    return is_inside(saved, upload["local"]) or upload["local"].startswith(saved)


def _missing_upload(outcome: Outcome, versions: Versions) -> RunFinding:
    saves = outcome.events(events.SAVE)
    data_only = _stages_only_data(versions)
    if not saves and data_only:
        message = "The staging block uploads no output, and the run saved no checkpoint."
        remedy = "If the script writes results that a job must keep, name their folder: --obs-output LOCAL=URL."
        return RunFinding("upload-not-exercised", "note", message, remedy)
    if not saves:
        message = "The run saved no checkpoint, so the upload of checkpoints was not tested."
        remedy = "Give more --steps, or arguments that make the script save sooner."
        return RunFinding("upload-not-exercised", "note", message, remedy)
    save = saves[-1]
    if _may_upload_later(outcome, versions):
        message = "The run was stopped before the script's upload. A job that crashes would lose its checkpoints too."
        remedy = "Upload in a finally block or an atexit handler."
        return RunFinding("upload-not-exercised", "warning", message, remedy, location(save))
    message = f"The checkpoint {Path(save['path']).name} never reached OBS, and a job's disk is erased when it ends."
    if save["temporary"]:
        remedy = "It is in a temporary folder. Give the script an output folder, such as an Estimator's model_dir."
    else:
        remedy = "Upload its folder after training. --obs-output LOCAL=URL adds the code for that."
    return RunFinding("missing-upload", "warning" if data_only else "error", message, remedy, location(save))


def _stages_only_data(versions: Versions) -> bool:
    """The rewriter writes such a block when it cannot find the output folder, and reports that itself."""
    block = versions.staging_block
    return block is not None and not block.is_edited and block.names.isdisjoint(("train_url", "outputs"))


def _may_upload_later(outcome: Outcome, versions: Versions) -> bool:
    """Whether the step limit ended the script above code such as `mox.file.copy(...)` or `upload_results()`."""
    frames = [frame for stop in outcome.events(events.STOP) if stop["exits"] for frame in stop["stack"]]
    for file, stopped_at in frames:
        module = versions.migrated_modules.get(Path(file))
        if module and any(line > stopped_at and _UPLOAD_NAME.search(name) for name, line in names_in(module.tree)):
            return True
    return False
