"""`npumigrate verify`: runs the original and the migrated program, and gives a verdict."""

from __future__ import annotations

import json
import math
import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click

from npumigrate.cli.configured import ConfiguredCommand
from npumigrate.cli.parameters import is_on_command_line
from npumigrate.cli.rewrite_options import rewrite_options, settings_from
from npumigrate.cli.run_options import invocation_from, run_options
from npumigrate.cli.runtime_options import runtime_options, runtime_request
from npumigrate.errors import NpumigrateError
from npumigrate.execution.invocation import Invocation, find_invocation
from npumigrate.execution.needs import ProgramImports
from npumigrate.execution.preparation import Preparation
from npumigrate.settings import Settings
from npumigrate.verify.jobs import VerifyRequest
from npumigrate.verify.placement.op_list import find_op_list
from npumigrate.verify.report.progress import progress
from npumigrate.verify.report.structured import as_json
from npumigrate.verify.report.text import print_result
from npumigrate.verify.result import EXIT_STATUS
from npumigrate.verify.verification import NPU_TOLERANCE, verify
from npumigrate.verify.versions import find_versions

# These options only turn rules off, so they ask for no change to code that is already migrated.
_NO_SWITCHES = ("select", "ignore", "no_obs")


@click.command(cls=ConfiguredCommand)
@click.option(
    "--original",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The script before its migration. Default: the newest unmigrated version in git.",
)
@click.option(
    "--backend",
    type=click.Choice(["simulator", "cpu", "npu"]),
    default="simulator",
    help="cpu compares bit for bit. simulator, the default, adds an fp16 run and graph checks. "
    "npu uses the real npu_bridge of --python.",
)
@click.option("--ranks", metavar="N", type=click.IntRange(1, 64), default=1, help="Run a job of N processes.")
@click.option(
    "--tolerance",
    metavar="X",
    type=click.FloatRange(min=0),
    help=f"Accept a mean relative difference of X. Default: none, or {NPU_TOLERANCE} with --backend npu.",
)
@click.option(
    "--op-list",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="CANN's npu_supported_ops.json, for the forecast of what stays on the host. "
    "Default: the one under $ASCEND_OPP_PATH, if CANN is installed.",
)
@click.option(
    "--format", "output_format", type=click.Choice(["text", "json"]), default="text", help="The report's form."
)
@run_options(steps=20, timeout=900)
@runtime_options
@rewrite_options
@click.pass_context
def command(context: click.Context, /, **params: Any) -> int:
    """Train the original and the migrated script for a few steps, and compare them.

    An unmigrated SCRIPT is migrated in a scratch copy first. Your files are never changed.
    Exit status: 0 pass, 1 fail, 2 inconclusive.
    """
    _refuse_misuse(params)
    op_list = find_op_list(params["op_list"]) if params["op_list"] or params["backend"] == "simulator" else None
    settings = settings_from(params)
    invocation = _invocation(params)
    versions = find_versions(invocation.script, params["original"], settings, _switches(context))
    imports = ProgramImports(invocation, versions.migrated, versions.original.files if versions.original else {})
    preparation = Preparation(runtime_request(params), imports)
    if params["install_only"]:
        return preparation.finish_install()
    while True:
        request = VerifyRequest(
            invocation,
            versions,
            preparation.start(),
            **{name: params[name] for name in ("backend", "steps", "ranks", "tolerance", "obs_root", "timeout")},
            static_batch=settings.static_batch,
            op_list=op_list,
        )
        with progress(request.steps) as on_progress:
            result = verify(request, on_progress)
        errors = [run.outcome.error for run in (result.reference, result.migrated) if run and run.outcome.error]
        if not preparation.add_missing(errors):
            break
    if params["output_format"] == "json":
        click.echo(json.dumps(as_json(result), indent=2, allow_nan=False))
    else:
        print_result(result)
    return EXIT_STATUS[result.verdict]


def _refuse_misuse(params: dict[str, Any]) -> None:
    if params["tolerance"] is not None and not math.isfinite(params["tolerance"]):
        raise NpumigrateError("--tolerance must be a number, such as 0.01")
    if params["backend"] == "npu" and not params["python"]:
        raise NpumigrateError("--backend npu needs --python EXE, the Python that has Huawei's npu_bridge")
    if params["backend"] == "npu" and params["obs_root"]:
        raise NpumigrateError("--backend npu uses the real OBS, so it takes no --obs-root")


def _invocation(params: dict[str, Any]) -> Invocation:
    invocation = invocation_from(params)
    script = Path(os.path.realpath(invocation.script))
    if params["original"] and not (params["cwd"] or invocation.module):
        # A folder made by --output may hold no data, so the original script decides which folder to run in.
        original = find_invocation([str(params["original"]), *invocation.args], None, None)
        if original.cwd == original.script.parent != Path.cwd():
            invocation = replace(invocation, cwd=script.parent)
    return replace(invocation, script=script)


def _switches(context: click.Context) -> list[str]:
    """The rewrites that the command line asks for, such as --precision.

    The settings file does not count: verify would then repair a faulty migration without being asked, and pass it.
    """
    names = (field.name for field in fields(Settings) if field.name not in _NO_SWITCHES)
    return [name for name in names if is_on_command_line(context, name)]
