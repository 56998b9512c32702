"""`npumigrate export`: freezes a trained model for inference, and checks the result."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from npumigrate.cli.configured import ConfiguredCommand
from npumigrate.cli.run_options import invocation_from, launch_from, run_options
from npumigrate.cli.runtime_options import runtime_options, runtime_request
from npumigrate.execution.needs import ProgramImports
from npumigrate.execution.preparation import Preparation
from npumigrate.execution.report import print_start
from npumigrate.execution.workspace import program_files
from npumigrate.export.checkpoints import find_checkpoint
from npumigrate.export.exporting import Export, ExportRequest, NotExported, check_target, export
from npumigrate.export.report import export_json, failure_json, print_candidates, print_export

# What is wrong with these paths is said where they are used, in more words than click has.
_PATH = click.Path(readable=False, path_type=Path)


@click.command(cls=ConfiguredCommand)
@click.option(
    "--checkpoint",
    metavar="PATH",
    type=_PATH,
    help="The trained weights: a checkpoint's folder, prefix or one of its files, or a Keras .h5 file.",
)
@click.option("--to", metavar="FILE", type=_PATH, help="The frozen graph to write, such as model.pb.")
@click.option(
    "--outputs",
    metavar="NAME",
    multiple=True,
    help="An output, by the name of its op or of its Python variable. May be repeated. "
    "Default: what the script evaluates, short of the labels.",
)
@click.option("--inputs", metavar="NAME", multiple=True, help="Make this tensor an input, and leave out all before it.")
@click.option("--moving-averages", is_flag=True, help="Use the checkpoint's moving averages of the weights.")
@click.option("--soc", metavar="CHIP", help="The chip that will serve the model, for the atc command: Ascend310P3.")
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text", help="Default: text.")
@run_options(steps=10, timeout=900)
@runtime_options
def command(**params: Any) -> int:
    """Freeze a trained model for inference, check it, and print the atc command.

    SCRIPT runs for a few steps in a sandbox, to show its graph and its batches. It may be migrated or not.
    Exit status: 0 written, 1 the frozen graph failed its check, 2 no model could be exported.
    """
    invocation = invocation_from(params)
    invocation = replace(invocation, script=Path(os.path.realpath(invocation.script)))
    files = program_files(invocation.script)
    if params["install_only"]:
        return Preparation(runtime_request(params), ProgramImports(invocation, files)).finish_install()
    for name in ("checkpoint", "to"):
        if params[name] is None:
            raise click.UsageError(f"Missing option '--{name}'.")
    checkpoint = find_checkpoint(params["checkpoint"])
    check_target(params["to"])
    request = ExportRequest(
        invocation,
        files,
        launch_from(invocation, params),
        checkpoint,
        params["to"],
        _names(params["outputs"]),
        _names(params["inputs"]),
        params["moving_averages"],
        params["soc"],
    )
    as_json = params["output_format"] == "json"
    try:
        result = _export(request, Preparation(runtime_request(params), ProgramImports(invocation, files)))
    except NotExported as failure:
        if as_json:
            click.echo(json.dumps(failure_json(failure), indent=2))
        elif failure.candidates:
            print_candidates(failure)
        raise
    if as_json:
        click.echo(json.dumps(export_json(result), indent=2))
    else:
        print_export(result)
    return 1 if result.size is None else 0


def _export(request: ExportRequest, preparation: Preparation) -> Export:
    while True:
        runtime = preparation.start()
        print_start(request.program, runtime)
        try:
            return export(request, runtime)
        except NotExported as failure:
            if not preparation.add_missing(failure.outcome.records):
                raise


def _names(values: Iterable[str]) -> list[str]:
    """freeze_graph takes its names with commas between them, so that works here too."""
    return list(dict.fromkeys(name.strip() for value in values for name in value.split(",") if name.strip()))
