"""`npumigrate submit`: from a local project to a ModelArts job."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import click

from npumigrate.cli.cloud_options import cloud_options, endpoints_from
from npumigrate.cli.configured import ConfiguredCommand
from npumigrate.cli.parameters import is_on_command_line
from npumigrate.cli.rewrite_options import rewrite_options, settings_from
from npumigrate.errors import NpumigrateError
from npumigrate.execution.invocation import find_invocation
from npumigrate.modelarts import hardware, last_job, report, transfers
from npumigrate.modelarts.account import Endpoints, find_keys
from npumigrate.modelarts.connection import connect
from npumigrate.modelarts.report import tell
from npumigrate.modelarts.submission import Places, Submission
from npumigrate.report.text import show_findings
from npumigrate.source.display import shown
from npumigrate.terminal import listed, plural, printable

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(cls=ConfiguredCommand)
@click.argument("words", metavar="SCRIPT [-- ARGS]", nargs=-1)
@click.option("-m", "--module", metavar="MODULE", help="Start a module as python -m does, in place of SCRIPT.")
@click.option("--obs", metavar="URL", help="The OBS folder for this project's code, data, results and logs.")
@click.option("--results", metavar="URL", help="Where results go, and are resumed from. Default: output/ in --obs.")
@click.option("--code-dir", metavar="DIR", type=_FOLDER, help="The folder to upload. Default: the project's root.")
@click.option("--name", metavar="NAME", help="The start of the job's name. Default: the script's name.")
@click.option("--devices", metavar="N", type=click.IntRange(min=1), help="The number of NPUs. Default: 1.")
@click.option("--flavor", metavar="ID", help="A flavour, in place of --devices.")
@click.option("--pool", metavar="ID", help="Run in this dedicated pool.")
@click.option("--engine", metavar="VERSION", help="An engine version. Default: the newest with TensorFlow 1.15.")
@click.option("--image", metavar="ORG/NAME:TAG", help="Your own image, in place of an engine.")
@click.option("--dry-run", is_flag=True, help="Print the request and the uploads, and connect to nothing.")
@click.option("--detach", is_flag=True, help="Return once the job is created.")
@click.option("--yes", is_flag=True, help="Do not ask before uploading and creating the job.")
@click.option("--force", is_flag=True, help="Submit a job that is expected to fail.")
@cloud_options
@rewrite_options
@click.pass_context
def command(ctx: click.Context, /, **params: Any) -> int:
    """Upload a script with its code and data, run it as a ModelArts job, and show its log.

    The uploaded copy is migrated, and your files stay as they are. The keys come from HUAWEICLOUD_SDK_AK, _SK and
    _PROJECT_ID, or from ~/.huaweicloud/credentials. The exit status is 1 if the job fails.
    """
    if not params["obs"]:
        raise click.UsageError("give the OBS folder for this project, as in --obs obs://my-bucket/lenet")
    # Only the user may agree to pay: a settings file comes with a cloned project.
    params.update((name, is_on_command_line(ctx, name)) for name in ("yes", "force"))
    endpoints = endpoints_from(ctx)
    wishes = hardware.Wishes(*(params[name] for name in hardware.Wishes._fields))
    usual_hardware = hardware.choose(wishes)
    invocation = find_invocation(params["words"], params["module"], None)
    places = Places(params["obs"], params["results"], params["code_dir"])
    submission = Submission(invocation, settings_from(params), places, find_keys())
    _show_preparation(submission)
    _stop_for(submission.obstacles(usual_hardware.devices), params["force"])
    if params["dry_run"]:
        report.show_hardware(usual_hardware, endpoints.region)
        _show_dry_run(submission, submission.request(usual_hardware, params["name"]), params["form"])
        return 0
    return _submit(submission, wishes, endpoints, params)


def _show_preparation(submission: Submission) -> None:
    results = submission.program.results
    show_findings(results, written=False)
    if changed := [shown(result.path) for result in results if result.status == "changed" and not result.is_new]:
        tell(f"The job runs a migrated copy of {listed(changed)}. Your files stay as they are.")
    if submission.credentials:
        tell(f"Not uploaded, as they may hold keys: {listed([shown(path) for path in submission.credentials])}")
    if submission.code.local_results:
        tell(f"Not uploaded, as they are results of earlier runs: {listed(submission.code.local_results)}")
    if requirements := submission.project.requirement_lines:
        tell(f"ModelArts will install: {', '.join(requirements)}")
    if unknown := submission.unknown_options():
        tell(f"warning: the script does not seem to have the option {listed(unknown)}. Check the spelling.")


def _stop_for(obstacles: list[str], is_forced: bool) -> None:
    if obstacles and not is_forced:
        raise NpumigrateError(f"nothing was submitted. {' '.join(obstacles)} To submit it as it is, add --force.")
    for obstacle in obstacles:
        tell(f"warning: {obstacle}")


def _show_dry_run(submission: Submission, request: dict[str, Any], form: str) -> None:
    uploads = []
    for folder in submission.folders:
        tell(f"{folder.title}: {report.amount(folder)} for {folder.url}")
        for name, source in folder.files.items():
            path = source if isinstance(source, Path) else submission.code.root / name
            uploads.append({"path": shown(path), "url": folder.url + name})
    for item in submission.inputs:
        if not item.folder.files and not submission.carries_its_data(item):
            tell(f"warning: there is no local data for {item.folder.url}, so it must be in OBS already.")
    if form == "json":
        click.echo(json.dumps({"request": request, "uploads": uploads}, indent=2))
        return
    for line in json.dumps(request, indent=2, ensure_ascii=False).split("\n"):
        click.echo(printable(line))
    for upload in uploads:
        click.echo(printable(f"{upload['path']} -> {upload['url']}"))
    tell("Nothing was sent. A real run asks for the region's engines and flavours, and skips what OBS has.")


def _submit(submission: Submission, wishes: hardware.Wishes, endpoints: Endpoints, params: dict[str, Any]) -> int:
    connection = service, storage = connect(endpoints)
    chosen = hardware.choose(wishes, service.engines(), service.flavours())
    if not params["force"]:
        _stop_for(submission.obstacles(chosen.devices), is_forced=False)
    comparisons = [transfers.compare(storage, folder) for folder in submission.folders]
    empty = [item for item in submission.inputs if not (item.folder.files or storage.has_objects(item.folder.url))]
    _stop_for(submission.missing_data(empty), params["force"])
    request = submission.request(chosen, params["name"], empty)

    report.show_hardware(chosen, endpoints.region)
    report.show_uploads(submission.folders, comparisons)
    tell(f"Results: {submission.results_url}")
    if earlier := sum(1 for _ in storage.objects(submission.results_url)):
        tell(f"It has {plural(earlier, 'file')}. A script that restores resumes from them, and may replace them.", "  ")
        tell("For a fresh start, name another place with --results.", "  ")
    for other in service.unfinished_jobs():
        if other.results_url == submission.results_url:
            tell(f"warning: the job {other.name} is {other.phase}, and uses the same results folder and maybe data.")
    if not params["yes"] and _has_terminal():
        click.confirm("Upload this and start the job? It costs money", abort=True, err=True)

    code, *data = (comparison.changed for comparison in comparisons)
    transfers.upload(storage, [transfers.copy_unchanged(storage, code, submission.versions_url), *data])
    for url in (submission.results_url, submission.log_url):
        storage.make_folder(url)
    job = service.create(request)._replace(results_url=submission.results_url)
    last_job.remember(job.id, endpoints)
    tell(f"Created the job {job.name}, with the id {job.id}.")
    if params["detach"]:
        tell(f"You can watch it. Run: npumigrate job logs --follow {job.id}")
    else:
        job = report.watch(connection, job, log_to_stderr=params["form"] == "json")
    if params["form"] == "json":
        click.echo(json.dumps(report.job_as_json(job), indent=2))
    return job.exit_status


def _has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()
