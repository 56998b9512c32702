"""`npumigrate run`: one script on the simulator."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import click

from npumigrate.cli.configured import ConfiguredCommand
from npumigrate.cli.run_options import invocation_from, launch_from, run_options
from npumigrate.cli.runtime_options import runtime_options, runtime_request
from npumigrate.execution.launch import launch
from npumigrate.execution.needs import ProgramImports
from npumigrate.execution.preparation import Preparation
from npumigrate.execution.report import print_run_summary, print_start


@click.command(cls=ConfiguredCommand)
@run_options()
@runtime_options
def command(**params: Any) -> int:
    """Run a script on real TensorFlow, on the CPU, and say how each session was configured.

    It gets npumigrate's stand-ins for npu_bridge, hccl and moxing. The script reads and writes your
    files as it would under python, and its exit status is this command's.
    """
    invocation = invocation_from(params)
    preparation = Preparation(runtime_request(params), ProgramImports(invocation))
    if params["install_only"]:
        return preparation.finish_install()
    while True:
        runtime = preparation.start()
        print_start(invocation, runtime)
        outcome = launch(runtime, replace(launch_from(invocation, params), echo=True))
        if not preparation.add_missing([outcome.error] if outcome.error else []):
            break
    print_run_summary(outcome, params["timeout"])
    if outcome.timed_out:
        return 2
    if outcome.status < 0:
        return 128 - outcome.status  # what a shell gives for a process that a signal ended
    return outcome.status
