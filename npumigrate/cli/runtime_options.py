"""The options that choose the TensorFlow runtime, shared by `run`, `verify` and `profile`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import click

from npumigrate.cli.parameters import parameter_group
from npumigrate.execution.runtime import RuntimeRequest

runtime_options = parameter_group(
    click.option("--python", metavar="EXE", help="Use this Python, which has TensorFlow, and install none."),
    click.option(
        "--runtime",
        type=click.Choice(["tf1", "tf2"]),
        help="TensorFlow 1.15, or 2.15 behind a TensorFlow 1 shim. Default: tf1 where it has a build.",
    ),
    click.option(
        "--with",
        "packages",
        metavar="PACKAGE",
        multiple=True,
        help="Add a package that the script needs. May be repeated.",
    ),
    click.option("--install-only", is_flag=True, help="Install all that the script needs, and run none of it."),
    click.option("--no-install", is_flag=True, help="Do not install the well-known packages that the script imports."),
    click.option("--channel", metavar="URL", help="A mirror of conda-forge to download Python from."),
)


def runtime_request(params: Mapping[str, Any]) -> RuntimeRequest:
    if params["install_only"] and params["no_install"]:
        raise click.UsageError("--install-only and --no-install exclude each other.")
    packages, install = tuple(params["packages"]), not params["no_install"]
    return RuntimeRequest(params["python"], params["runtime"], packages, params["channel"], install)
