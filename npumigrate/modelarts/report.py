"""What `submit` and `job` say."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import click

from npumigrate.modelarts.account import Keys
from npumigrate.modelarts.connection import Connection
from npumigrate.modelarts.files import size_of
from npumigrate.modelarts.hardware import Hardware
from npumigrate.modelarts.jobs import Job
from npumigrate.modelarts.logs import follow
from npumigrate.modelarts.transfers import Comparison, Folder
from npumigrate.report.text import say, wrapped
from npumigrate.terminal import listed, plural, printable


def tell(text: str, indent: str = "") -> None:
    for line in wrapped(text, indent):
        say(line)


def amount(folder: Folder) -> str:
    size = sum(map(size_of, folder.files.values()))
    return f"{plural(len(folder.files), 'file')} ({size / 1e6:,.1f} MB)"


def show_hardware(hardware: Hardware, region: str) -> None:
    engine = hardware.engine.get("image_url") or hardware.engine["engine_version"]
    tell(f"Flavour: {hardware.resource['flavor_id']} ({plural(hardware.devices, 'NPU')}) in {region}")
    tell(f"Engine:  {engine}")


def show_uploads(folders: Sequence[Folder], comparisons: Sequence[Comparison]) -> None:
    for folder, (changed, only_in_obs, kept) in zip(folders, comparisons, strict=True):
        unchanged = len(folder.files) - len(changed.files) - len(kept)
        tell(f"{folder.title}: {amount(changed)} to upload, {unchanged:,} unchanged, at {folder.url}")
        if only_in_obs and folder.files:
            tell(f"OBS also has {listed(only_in_obs)} there. The job gets those too.", "  ")
        if kept:
            tell(f"OBS has other versions of {listed(kept)}. They stay, since they are not below --obs.", "  ")


def job_as_json(job: Job) -> dict[str, Any]:
    return {"id": job.id, "name": job.name, "phase": job.phase, "created": job.created, "results": job.results_url}


def job_line(job: Job) -> str:
    created = time.strftime("%Y-%m-%d %H:%M", time.localtime(job.created)) if job.created else "-"
    return printable(f"{job.id}  {created}  {job.phase:<11}  {job.name}").replace("\n", "\\n")


def show_state(job: Job, keys: Keys) -> None:
    tell(f"The job {job.name} is {job.phase}.")
    for failure in job.failures:
        tell(keys.hidden(failure), "  ")
    if job.has_ended and job.results_url:
        tell(f"Its results, if any, are in {job.results_url}. Run: npumigrate job fetch {job.id}")


def watch(connection: Connection, job: Job, log_to_stderr: bool = False) -> Job:
    """Shows the log until the job ends. The job goes on if this is interrupted, or fails."""

    def write(line: str) -> None:
        click.echo(line, err=log_to_stderr)

    keys = connection.service.keys
    try:
        job = follow(connection, job, write, on_phase=lambda current: show_state(current, keys))
    except BaseException:
        say()
        tell(f"The job goes on, and costs money until it ends. You can stop it. Run: npumigrate job stop {job.id}")
        tell(f"You can watch it again. Run: npumigrate job logs --follow {job.id}")
        raise
    show_state(job, keys)
    return job
