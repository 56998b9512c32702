"""`npumigrate job`: ModelArts jobs after they are created."""

from __future__ import annotations

import json
from itertools import islice
from pathlib import Path
from typing import Any

import click

from npumigrate.cli.cloud_options import cloud_options, endpoints_from
from npumigrate.cli.configured import ConfiguredCommand
from npumigrate.errors import NpumigrateError
from npumigrate.modelarts import last_job, report, transfers
from npumigrate.modelarts.connection import Connection, connect
from npumigrate.modelarts.jobs import Job
from npumigrate.modelarts.logs import Log
from npumigrate.modelarts.report import tell
from npumigrate.staging.requests import obs_url
from npumigrate.terminal import listed, plural

_ACTIONS = ("list", "status", "logs", "stop", "fetch")


@click.command(cls=ConfiguredCommand, no_args_is_help=True)
@click.argument("words", metavar="list | status | logs | stop | fetch [JOB]", nargs=-1)
@click.option("--limit", metavar="N", type=click.IntRange(min=1), help="With list: only the newest N jobs.")
@click.option("--follow", is_flag=True, help="With logs: go on until the job ends.")
@click.option(
    "--to",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="With fetch: the folder to download to. Default: one with the job's name.",
)
@cloud_options
@click.pass_context
def command(ctx: click.Context, /, words: tuple[str, ...], **params: Any) -> int:
    """List ModelArts jobs, or show, stop or download one.

    JOB is an id or a name. Without it, the job is the last one that you submitted from this computer.
    `status` and `logs --follow` exit with 1 if the job has failed or was stopped.
    """
    if not words or words[0] not in _ACTIONS or len(words) > (1 if words[0] == "list" else 2):
        raise click.UsageError(f"give one of {', '.join(_ACTIONS)}, and at most one job.")
    action, *named = words
    last = last_job.recall()
    endpoints = endpoints_from(ctx, last.endpoints if last else None)
    connection = connect(endpoints)
    if action == "list":
        _list(connection, params["limit"], params["form"])
        return 0
    if not named and not (last and last.endpoints.region == endpoints.region):
        raise NpumigrateError("name a job: none was submitted to this region from here. See: npumigrate job list")
    job = connection.service.find(named[0]) if named else connection.service.job(last.id if last else "")
    if action == "status":
        return _status(connection, job, params["form"])
    if action == "logs":
        return _logs(connection, job, params["follow"])
    if action == "stop":
        return _stop(connection, job)
    return _fetch(connection, job, params["to"])


def _list(connection: Connection, limit: int | None, form: str) -> None:
    jobs = list(islice(connection.service.jobs(), limit))
    if form == "json":
        click.echo(json.dumps({"jobs": [report.job_as_json(job) for job in jobs]}, indent=2))
        return
    for job in jobs:
        click.echo(report.job_line(job))
    if not jobs:
        tell("There are no jobs in this region and project.")


def _status(connection: Connection, job: Job, form: str) -> int:
    click.echo(json.dumps(report.job_as_json(job), indent=2) if form == "json" else report.job_line(job))
    if job.has_ended:
        report.show_state(job, connection.service.keys)
    return job.exit_status


def _logs(connection: Connection, job: Job, follow: bool) -> int:
    if follow:
        return report.watch(connection, job).exit_status
    log = Log(connection, click.echo)
    log.show_new_lines(job)
    log.flush()
    if log.is_empty:
        tell(f"The job {job.name} is {job.phase}, and has no log.")
    return 0


def _stop(connection: Connection, job: Job) -> int:
    if job.has_ended or job.phase == "Terminating":
        tell(f"The job {job.name} is {job.phase} already.")
    else:
        connection.service.stop(job)
        tell(f"ModelArts is stopping the job {job.name}.")
    return 0


def _fetch(connection: Connection, job: Job, folder: Path | None) -> int:
    if not job.results_url:
        raise NpumigrateError(f"the job {job.name} names no output folder")
    url = obs_url("the job's output", job.results_url)
    folder = folder or Path(job.folder_name)
    # A folder that was there before may hold the user's own files, which a later job may need.
    is_new = not folder.exists()
    fetched = transfers.fetch(connection.storage, url, folder)
    if not any(fetched):
        raise NpumigrateError(f"there are no results in {url}. The job is {job.phase}.")
    if is_new:
        last_job.remember_fetched(folder)
    tell(f"{plural(fetched.downloaded, 'file')} downloaded to {folder}, and {fetched.unchanged:,} unchanged.")
    if not job.has_ended:
        tell(f"The job is {job.phase}, so more may come.")
    if fetched.refused:
        raise NpumigrateError(f"these names cannot be files in {folder}, and were left out: {listed(fetched.refused)}")
    return 0
