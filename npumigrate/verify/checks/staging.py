"""The OBS side of a run: the job arguments that it gets, and whether its copies did their work."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import Outcome, Record, location
from npumigrate.simulator.sandbox.overlay import is_inside
from npumigrate.verify.versions import Files, Versions

OUR_BUCKET = "obs://npumigrate-verify/"
JOB_URLS = {"data_url": OUR_BUCKET + "data/", "train_url": OUR_BUCKET + "output/"}
_OUR_BLOCK = re.compile(rb"npumigrate: begin OBS staging.*npumigrate: end OBS staging", re.S)
_MAY_UPLOAD = re.compile(rb"^[^#\n]*(mox|upload|copy_parallel|_obs|obs_)", re.I | re.M)


@dataclass(frozen=True)
class Arguments:
    reference: tuple[str, ...]
    migrated: tuple[str, ...]
    # The job's URLs, where the user gave local folders that only the migrated script knows of.
    local_urls: tuple[str, ...]


def job_arguments(versions: Versions, args: Sequence[str], cwd: Path, invented: Collection[str]) -> Arguments:
    """An original never gets an argument that only its migration knows. That gets ours, of those `invented`."""
    reference, migrated, local_urls = list(args), list(args), []
    for name, url in JOB_URLS.items():
        if not _added_by_migration(versions, name):
            continue
        reference, given = _without(reference, name), _value(args, name)
        if given and "://" not in given:
            local_urls.append(os.path.normpath(cwd / given))
        is_used = _mentions(versions.migrated, rf"(?<![-\w]){name}\b")
        written_in = _mentions(versions.migrated, rf"{name}.*(obs|s3)://\w")
        if given is None and name in invented and is_used and not written_in:
            migrated.append(f"--{name}={url}")
    return Arguments(tuple(reference), tuple(migrated), tuple(local_urls))


def _added_by_migration(versions: Versions, name: str) -> bool:
    if versions.original is None:
        return bool(_block_assigns(versions, name))
    return _mentions(versions.migrated, name) and not _mentions(versions.original.files, name)


def _block_assigns(versions: Versions, names: str) -> bool | None:
    """None if the rewriter wrote no staging block. rules/_obs_block.py fixes these names for every release."""
    block = _OUR_BLOCK.search(versions.migrated[versions.script])
    return bool(re.search(rf"(?m)^\s+({names}) = ".encode(), block[0])) if block else None


def _value(args: Sequence[str], name: str) -> str | None:
    words = [part for arg in args for part in arg.split("=", 1)]
    return dict(itertools.pairwise(words)).get(f"--{name}")


def _mentions(files: Files, pattern: str) -> bool:
    return any(re.search(pattern.encode(), content) for content in files.values())


def _without(args: list[str], name: str) -> list[str]:
    flag = f"--{name}"
    values = {index + 1 for index, arg in enumerate(args) if arg == flag}
    return [arg for index, arg in enumerate(args) if index not in values and arg.partition("=")[0] != flag]


def downloads_to_replay(outcomes: Sequence[Outcome]) -> list[list[str]]:
    records = [record for outcome in outcomes for record in outcome.events("download")]
    local = [["local", r["url"], r["local"]] for outcome in outcomes for r in outcome.events("local-download")]
    return local + [[r["function"], r["url"], r["local"]] for r in records if r["filled"] and not r["assumed"]]


@dataclass(frozen=True)
class Staging:
    """What was seen to work."""

    data: list[Record]
    uploads: list[Record]
    findings: list[RunFinding]


def check_staging(outcomes: Sequence[Outcome], versions: Versions, args: Sequence[str], cwd: Path) -> Staging:
    """Any rank may download, and rank 0 uploads."""
    root = outcomes[0]
    read = {record["target"] for outcome in outcomes for record in outcome.events("download-read")}
    outputs = {record["url"].rstrip("/") for record in root.events("upload")} | {JOB_URLS["train_url"][:-1]}
    downloads = [record for outcome in outcomes for record in outcome.events("download")]
    data = [record for record in downloads if record["url"].rstrip("/") not in outputs]
    used = [record for record in data if record["local"] in read and (record["filled"] or record["assumed"])]
    findings = [] if used else list(_unused_downloads(data))
    uploads = _uploads_of_last_save(root)
    train_url = _value(args, "train_url") or ""
    stages = bool(downloads or root.events("upload")) or "://" in train_url
    # The platform itself uploads a local --train_url.
    saves_there = any(train_url and is_inside(save["path"], str(cwd / train_url)) for save in root.events("save"))
    if not (uploads or saves_there) and (stages or _mentions(versions.migrated, "import moxing")):
        findings += filter(None, [_missing_upload(root, versions, stages)])
    return Staging(used, uploads, findings)


def _unused_downloads(data: list[Record]) -> Iterator[RunFinding]:
    for record in data[:1]:
        url, folder, where = record["url"], Path(record["local"]).name, location(record)
        if record["after_reading"]:
            message = f"The script reads {folder} before it downloads {url} into it, and not afterwards."
            yield RunFinding("download-too-late", "error", message, "Download before the first read.", where)
        elif not (record["filled"] or record["assumed"]):
            message = f"{url} holds no files, so the script's data did not come from OBS."
            yield RunFinding("download-empty", "error", message, "Check the URL and --obs-root.", where)
        else:
            message = f"The script downloads its data into {folder}, but was not seen to read anything there."
            remedy = "If its data lies elsewhere, name that folder: --obs-data LOCAL=URL."
            yield RunFinding("download-unused", "warning", message, remedy, where)


def _uploads_of_last_save(outcome: Outcome) -> list[Record]:
    saves = [index for index, record in enumerate(outcome.records) if record["event"] == "save"]
    if not saves:
        return []
    # A script may also save where nothing is meant to be kept, so any one folder's last save will do.
    last = {Path(outcome.records[index]["path"]).parent: index for index in saves}
    return [
        record
        for index in last.values()
        for record in outcome.records[index:]
        if record["event"] == "upload" and record["filled"] and _covers(record, outcome.records[index]["path"])
    ]


def _covers(upload: Record, saved: str) -> bool:
    return is_inside(saved, upload["local"]) or upload["local"].startswith(saved)


def _missing_upload(outcome: Outcome, versions: Versions, stages: bool) -> RunFinding | None:
    saves = outcome.events("save")
    if not stages and not saves:
        return None
    if not stages:
        message = "The script can use moxing, but this run gave it no OBS URL, so its copies were not exercised."
        return RunFinding("upload-not-exercised", "note", message, "Pass the job's arguments after --.")
    # The rewriter stages only the data where it cannot tell the output folder, and says so.
    data_only = _block_assigns(versions, "train_url|outputs") is False
    if not saves and data_only:
        message = "The staging block uploads no output, and the run saved no checkpoint."
        remedy = "If the script writes results that a job must keep, name their folder: --obs-output LOCAL=URL."
        return RunFinding("upload-not-exercised", "note", message, remedy)
    if not saves:
        message = "The run never reached a save, so the upload of checkpoints was not exercised."
        remedy = "Give more --steps, or arguments that make the script save sooner."
        return RunFinding("upload-not-exercised", "note", message, remedy)
    if _may_upload_later(outcome, versions.migrated):
        return RunFinding(
            "upload-not-exercised",
            "warning",
            "The run was stopped before the script's upload. A job that crashes would lose its checkpoints too.",
            "Upload in a finally block or an atexit handler.",
            location(saves[-1]),
        )
    message = f"The checkpoint {Path(saves[-1]['path']).name} never reached OBS, and a job's disk is wiped at its end."
    remedy = "Upload its folder after training; --obs-output LOCAL=URL writes that in."
    if saves[-1]["temporary"]:
        remedy = "It is in a temporary folder. Give the script an output folder, such as an Estimator's model_dir."
    return RunFinding("missing-upload", "warning" if data_only else "error", message, remedy, location(saves[-1]))


def _may_upload_later(outcome: Outcome, files: Files) -> bool:
    """Whether our own stop cut off code that looks like an upload."""
    stack = [frame for stop in outcome.events("stop") if stop["exits"] for frame in stop["stack"]]
    rests = (b"\n".join(files.get(Path(file), b"").splitlines()[line:]) for file, line in stack)
    return any(_MAY_UPLOAD.search(rest) for rest in rests)
