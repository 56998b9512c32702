"""The options that say how to migrate, shared by the main command and `verify`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import click

from npumigrate.cli.parameters import parameter_group
from npumigrate.engine.garbage import without_collection
from npumigrate.engine.validation import validate
from npumigrate.settings import Settings
from npumigrate.terminal import printable

# One parameter for each field of `Settings`.
rewrite_options = parameter_group(
    click.option("--select", metavar="RULE", multiple=True, help="Run only these rules. May be repeated."),
    click.option("--ignore", metavar="RULE", multiple=True, help="Leave these rules out. May be repeated."),
    click.option(
        "--obs-data",
        metavar="[LOCAL=]URL",
        multiple=True,
        help="Fetch the data from this OBS folder, or with `job`, from the job's --data_url. May be repeated.",
    ),
    click.option(
        "--obs-output",
        metavar="[LOCAL=]URL",
        multiple=True,
        help="Upload checkpoints to this OBS folder, or with `job`, to the job's --train_url. May be repeated.",
    ),
    click.option("--obs-sync", metavar="SECONDS", help="Also upload new results this often during training."),
    click.option("--no-obs", is_flag=True, help="Add no code for OBS, and remove any that an earlier run added."),
    click.option("--shared-helpers", is_flag=True, help="Put helper code in a file beside the scripts, not in each."),
    click.option("--precision", metavar="MODE", help="Set the NPU's precision mode, such as allow_mix_precision."),
    click.option("--loss-scale", metavar="dynamic|N", help="Wrap the optimizer in loss scaling."),
    click.option("--static-batch", is_flag=True, help="Drop the last, smaller batch of tf.data training input."),
    click.option("--npu-ops", is_flag=True, help="Use the NPU's own dropout and gelu."),
    click.option("--distribute", is_flag=True, help="Train on several devices. Implies --shared-helpers."),
    click.option("--npu-strategy", is_flag=True, help="Replace MirroredStrategy with NPUStrategy."),
    click.option("--loop-offload", metavar="N", type=int, help="Make the NPU train N steps in each call."),
    click.option("--control-flow-v2", is_flag=True, help="Build loops and branches as version 2 control flow."),
    click.option("--profiling", metavar="DIR", help="Make the job write the NPU profiler's data here, or: off."),
    click.option("--aic-metrics", metavar="NAME", help="What --profiling measures. Default: PipeUtilization."),
    click.option("--aoe", metavar="MODE", help="Set the operator tuner's mode: 1, 2, 4 or off."),
    click.option("--npu-option", metavar="KEY=VALUE", multiple=True, help="Set any NPU option. May be repeated."),
)


def settings_from(params: Mapping[str, Any]) -> Settings:
    """Refuses illegal settings, and prints warnings about doubtful ones."""
    values = {field.name: params[field.name] for field in fields(Settings)}
    for key in ("select", "ignore"):
        values[key] = tuple(name.strip() for names in values[key] for name in names.split(",") if name.strip())
    settings = Settings(**values)
    with without_collection():  # this imports all the rules
        warnings = validate(settings)
    for warning in warnings:
        click.echo(f"warning: {printable(warning)}", err=True)
    return settings
