"""The options that say which cloud to talk to, shared by `submit` and `job`."""

from __future__ import annotations

import os
from typing import Any

import click

from npumigrate.cli.parameters import is_on_command_line, parameter_group
from npumigrate.errors import NpumigrateError
from npumigrate.modelarts.account import Endpoints, endpoints_for, is_huaweis

cloud_options = parameter_group(
    click.option("--region", metavar="NAME", help="The region of the bucket and the job, such as cn-north-4."),
    click.option("--modelarts-endpoint", metavar="URL", help="A private ModelArts endpoint."),
    click.option("--obs-endpoint", metavar="URL", help="A private OBS endpoint."),
    click.option("--ca-file", metavar="FILE", help="The CA certificates of private endpoints."),
    click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="The output's form."),
)


def endpoints_from(ctx: click.Context, earlier: Endpoints | None = None) -> Endpoints:
    """`earlier` are those of the last job, which hold unless the user names another region."""
    named_region = _from_the_user(ctx, "region")
    if earlier and named_region not in (None, earlier.region):
        earlier = None
    region = named_region or (earlier.region if earlier else ctx.params["region"])
    defaults = (earlier.modelarts, earlier.obs, earlier.ca_file) if earlier else (None, None, None)
    names = ("modelarts_endpoint", "obs_endpoint", "ca_file")
    modelarts, obs, ca_file = (
        _from_the_user(ctx, name) or default or _from_settings(ctx, name)
        for name, default in zip(names, defaults, strict=True)
    )
    return endpoints_for(region, modelarts, obs, ca_file)


def _from_the_user(ctx: click.Context, name: str) -> Any:
    return ctx.params[name] if is_on_command_line(ctx, name) else os.environ.get(_variable(name)) or None


def _from_settings(ctx: click.Context, name: str) -> str | None:
    """A settings file comes with a cloned project, so it may not choose who gets the keys."""
    value: str | None = ctx.params[name]
    if value and (name == "ca_file" or not is_huaweis(value)):
        option = name.replace("_", "-")
        raise NpumigrateError(
            f"{ctx.meta['settings_folder'] / 'pyproject.toml'} sets {option} to {value}. A project's settings may not "
            f"choose who gets your keys. If you trust it, give it as --{option} or in {_variable(name)}."
        )
    return value


def _variable(name: str) -> str:
    return f"NPUMIGRATE_{name.upper()}"
