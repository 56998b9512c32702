"""`npumigrate profile`: where the time goes, in a script on the host or in a device's export."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

from npumigrate.cli.configured import ConfiguredCommand
from npumigrate.cli.parameters import is_on_command_line
from npumigrate.cli.run_options import invocation_from, launch_from, run_options
from npumigrate.cli.runtime_options import runtime_options, runtime_request
from npumigrate.errors import NpumigrateError
from npumigrate.execution.events import Record
from npumigrate.execution.launch import Launch
from npumigrate.execution.needs import ProgramImports
from npumigrate.execution.preparation import Preparation
from npumigrate.execution.report import print_start
from npumigrate.execution.runtime import Runtime
from npumigrate.profiling.host.report import print_script, step_progress
from npumigrate.profiling.host.script import ScriptProfile, profile_script
from npumigrate.profiling.msprof.comparison import compare
from npumigrate.profiling.msprof.export import read_export
from npumigrate.profiling.msprof.report import print_export
from npumigrate.profiling.structured import export_json, script_json
from npumigrate.source.discovery import SUFFIXES

_FOR_EXPORTS = ("baseline",)
_FOR_BOTH = ("words", "output_format", "top")


@click.command(cls=ConfiguredCommand)
@click.option(
    "--baseline",
    metavar="EXPORT",
    type=click.Path(exists=True, path_type=Path),
    help="Compare an EXPORT with this earlier one.",
)
@click.option(
    "--save",
    metavar="FILE",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Write a SCRIPT's cProfile figures as a pstats file.",
)
@click.option("--top", metavar="N", type=click.IntRange(min=1), default=10, help="Rows in each table. Default: 10.")
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text", help="Default: text.")
@run_options(steps=60)
@click.option(
    "--warmup",
    metavar="N",
    type=click.IntRange(min=1),
    help="Leave the first N steps out of the figures. Default: 3, or fewer for a very short run.",
)
@runtime_options
@click.pass_context
def command(ctx: click.Context, /, **params: Any) -> int:
    """Show where training spends its time, and say what to change.

    \b
    npumigrate profile SCRIPT [-- ARGS]
      Runs some steps on the CPU, as `run` does, and finds the host's work that
      would keep an NPU waiting.
    npumigrate profile EXPORT [--baseline EXPORT]
      Reads a folder or CSV file that msprof exported from a run on an NPU.
    """
    words = params["words"]
    if not (words or params["module"]):
        raise click.UsageError("Name a script to run, or an msprof folder or CSV file to read.")
    script = bool(params["module"]) or _is_script(Path(words[0]))
    _refuse_options_of_the_other_form(ctx, script)
    return _profile_script(params) if script else _profile_export(params)


def _is_script(path: Path) -> bool:
    if path.is_dir():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() in SUFFIXES or file.read(2) == b"#!"


def _refuse_options_of_the_other_form(ctx: click.Context, script: bool) -> None:
    for param in ctx.command.params:
        if param.name in _FOR_BOTH or not is_on_command_line(ctx, param.name):
            continue
        if script and param.name in _FOR_EXPORTS:
            raise click.UsageError(f"{param.opts[-1]} is for an msprof export, not a script.")
        if not script and param.name not in _FOR_EXPORTS:
            raise click.UsageError(f"{param.opts[-1]} is for a script, not an msprof export.")


def _profile_script(params: dict[str, Any]) -> int:
    steps, save = params["steps"], params["save"]
    warmup = params["warmup"] or max(1, min(3, steps // 3))
    if steps <= warmup:
        raise click.UsageError(f"--steps must be more than the warm-up, which is {warmup}.")
    if save:
        _check_save(save)
    invocation = invocation_from(params)
    preparation = Preparation(runtime_request(params), ProgramImports(invocation))
    if params["install_only"]:
        return preparation.finish_install()
    while True:
        runtime = preparation.start()
        print_start(invocation, runtime)
        records: list[Record] = []
        try:
            result = _measure(runtime, launch_from(invocation, params), warmup, save, records)
        except NpumigrateError:
            if not preparation.add_missing(records):
                raise
        else:
            if not (result.failure and preparation.add_missing(records)):
                break
    if params["output_format"] == "json":
        click.echo(script_json(result, params["top"]))
    else:
        print_script(result, params["top"])
    if result.failure:
        raise NpumigrateError(result.failure)
    return 0


def _measure(runtime: Runtime, script: Launch, warmup: int, save: Path | None, records: list[Record]) -> ScriptProfile:
    """Adds the run's records to `records`, which the caller then has even if this raises an error."""
    assert script.steps is not None
    with step_progress(script.steps) as show:

        def on_record(record: Record) -> None:
            records.append(record)
            show(record)

        return profile_script(runtime, script, warmup, save, on_record)


def _check_save(file: Path) -> None:
    if file.suffix.lower() in SUFFIXES:
        raise NpumigrateError(f"--save {file} would overwrite a script. Name a file such as train.pstats.")
    if not (file.parent.is_dir() and os.access(file.parent, os.W_OK)):
        raise NpumigrateError(f"--save {file}: {file.parent} is not a folder that you can write to")


def _profile_export(params: dict[str, Any]) -> int:
    path, *others = params["words"]
    if others:
        raise click.UsageError("Name one export. To compare two, give the earlier one to --baseline.")
    export = read_export(Path(path))
    comparison = compare(read_export(params["baseline"]), export) if params["baseline"] else None
    if params["output_format"] == "json":
        click.echo(export_json(export, comparison, params["top"]))
    else:
        print_export(export, comparison, params["top"])
    return 0
