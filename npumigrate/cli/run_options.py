"""The arguments that say what to run and for how long, shared by `run`, `verify` and `profile`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from npumigrate.cli.parameters import Decorator, parameter_group
from npumigrate.execution.invocation import Invocation, find_invocation
from npumigrate.execution.launch import Launch

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def run_options(steps: int | None = None, timeout: float | None = None) -> Decorator:
    """Add the parameters `words`, `module`, `cwd`, `steps`, `obs_root` and `timeout`, with these defaults."""
    return parameter_group(
        click.argument("words", metavar="SCRIPT [-- ARGS]", nargs=-1),
        click.option("-m", "--module", metavar="MODULE", help="Run a module as python -m does, in place of SCRIPT."),
        click.option(
            "--cwd",
            metavar="DIR",
            type=_FOLDER,
            help="The folder to run in. Default: this one, or the script's own if its data is there.",
        ),
        click.option(
            "--steps",
            metavar="N",
            type=click.IntRange(min=1),
            default=steps,
            help="Stop after N training steps." + (f" Default: {steps}." if steps else ""),
        ),
        click.option(
            "--obs-root",
            metavar="DIR",
            type=_FOLDER,
            help="A local folder to use in place of OBS: obs://b/key is DIR/b/key.",
        ),
        click.option(
            "--timeout",
            metavar="S",
            type=click.FloatRange(min=0, min_open=True),
            default=timeout,
            help="End a run that takes more than S seconds." + (f" Default: {timeout:g}." if timeout else ""),
        ),
    )


def invocation_from(params: Mapping[str, Any]) -> Invocation:
    return find_invocation(params["words"], params["module"], params["cwd"])


def launch_from(invocation: Invocation, params: Mapping[str, Any]) -> Launch:
    return replace(invocation.launch(), steps=params["steps"], obs_root=params["obs_root"], timeout=params["timeout"])
