"""Helpers for the parameters of several commands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def parameter_group(*parameters: Decorator) -> Decorator:
    """One decorator that adds all these options and arguments, in this order."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for parameter in reversed(parameters):
            command = parameter(command)
        return command

    return decorate


def is_on_command_line(ctx: click.Context, name: str | None) -> bool:
    """False for a parameter that has its default, or a value from the settings file."""
    return ctx.get_parameter_source(name or "") is ParameterSource.COMMANDLINE
