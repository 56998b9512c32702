"""Commands whose options can also stand under `[tool.npumigrate]` in pyproject.toml."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from npumigrate.errors import NpumigrateError
from npumigrate.tables import parse_toml

# Where one of these is on the command line, the settings file's choice among them gives way.
_ALTERNATIVES = (
    {"inplace", "output", "check"},
    {"no-obs", "obs-data"},
    {"no-obs", "obs-output"},
)


class ConfiguredCommand(click.Command):
    """Fills in, from the nearest settings above the first path given, what the command line left out.

    The context's `meta["settings_folder"]` is the folder of that file, if there is one.
    """

    def invoke(self, ctx: click.Context) -> Any:
        found = _find_settings(self._first_path(ctx))
        if found:
            file, table = found
            ctx.meta["settings_folder"] = file.parent
            self._apply(ctx, file, table)
        return super().invoke(ctx)

    def _first_path(self, ctx: click.Context) -> Path:
        first = next((param for param in self.params if isinstance(param, click.Argument)), None)
        value = ctx.params.get(first.name or "") if first else None
        if isinstance(value, tuple):
            value = value[0] if value else None
        return Path(os.path.abspath(value)) if value and value != "-" else Path.cwd()

    def _apply(self, ctx: click.Context, file: Path, table: dict[str, Any]) -> None:
        options = dict(_options(self))
        given = {
            key
            for key, option in options.items()
            if ctx.get_parameter_source(option.name or "") is not click.core.ParameterSource.DEFAULT
        }
        overridden = given.union(*(group for group in _ALTERNATIVES if group & given))
        for spelling, value in table.items():
            key = spelling.replace("_", "-")
            if key not in options:
                _refuse_if_unknown(file, spelling, key)
            elif key not in overridden:
                try:
                    ctx.params[options[key].name or ""] = _convert(ctx, options[key], value, file.parent)
                except click.BadParameter as error:
                    raise NpumigrateError(f"{file}: setting {spelling}: {error.message}") from None


def _options(command: click.Command) -> Iterator[tuple[str, click.Option]]:
    for param in command.params:
        if isinstance(param, click.Option) and param.expose_value:
            yield max(param.opts, key=len).lstrip("-"), param


def _convert(ctx: click.Context, option: click.Option, value: Any, folder: Path) -> Any:
    if option.is_flag:
        if not isinstance(value, bool):
            raise click.BadParameter(f"must be true or false, not {value!r}")
        return value
    if isinstance(value, dict) and option.multiple:
        value = [f"{key}={str(item).lower() if isinstance(item, bool) else item}" for key, item in value.items()]
    items = value if isinstance(value, list) and option.multiple else [value]
    if not all(isinstance(item, str | int | float) and not isinstance(item, bool) for item in items):
        expected = "text or a list of texts" if option.multiple else "one text or number"
        raise click.BadParameter(f"must be {expected}, not {value!r}")
    texts = [str(item) for item in items]
    if isinstance(option.type, click.Path):
        texts = [str(folder / os.path.expanduser(text)) for text in texts]
    return option.process_value(ctx, texts if option.multiple else texts[0])


def _refuse_if_unknown(file: Path, spelling: str, key: str) -> None:
    from difflib import get_close_matches

    from npumigrate.cli.main import SUBCOMMANDS, load_command

    known = {name for command in ("migrate", *SUBCOMMANDS) for name, _ in _options(load_command(command))}
    if key not in known:
        hint = "".join(f" Did you mean {name}?" for name in get_close_matches(key, sorted(known), 1))
        raise NpumigrateError(f"{file}: [tool.npumigrate] has no setting {spelling!r}.{hint}")


def _find_settings(start: Path) -> tuple[Path, dict[str, Any]] | None:
    for folder in (start, *start.parents):
        file = folder / "pyproject.toml"
        if os.path.isfile(file) and (table := _read_table(file)) is not None:
            return file, table
        if os.path.exists(folder / ".git"):
            break
    return None


def _read_table(file: Path) -> dict[str, Any] | None:
    from npumigrate.source.encoding import decode_text

    try:
        text = decode_text(file.read_bytes())
    except NpumigrateError as error:
        raise NpumigrateError(f"{file}: {error}") from None
    # Another tool's broken settings are no reason to stop.
    if "npumigrate" not in text:
        return None
    try:
        tools = parse_toml(text.replace("\r\n", "\n").replace("\r", "\n")).get("tool")
    except ValueError as error:
        raise NpumigrateError(f"{file}: not valid TOML: {error}") from None
    table = tools.get("npumigrate") if isinstance(tools, dict) else None
    if table is not None and not isinstance(table, dict):
        raise NpumigrateError(f"{file}: tool.npumigrate must be a table")
    return table
