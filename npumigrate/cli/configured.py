"""Commands whose options can also stand under `[tool.npumigrate]` in pyproject.toml."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from npumigrate.cli.main import all_commands
from npumigrate.cli.parameters import is_on_command_line
from npumigrate.errors import NpumigrateError
from npumigrate.source.encoding import decode_text
from npumigrate.tables import parse_toml

# Options that exclude each other. With one of a set on the command line, the settings file's are all ignored.
_ALTERNATIVES = (
    {"inplace", "output", "check"},
    {"install-only", "no-install"},
    {"no-obs", "obs-data"},
    {"no-obs", "obs-output"},
)


class ConfiguredCommand(click.Command):
    """Takes the options that the command line left out from the nearest settings file above the first path.

    The context's `meta["settings_folder"]` is the folder of that file, if there is one.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            if any("-- ARGS" in (param.metavar or "") for param in self.params):
                raise click.UsageError(f"{error.format_message()} The script's own options go after --.", ctx) from None
            raise

    def invoke(self, ctx: click.Context) -> Any:
        found = _find_settings(self._first_path(ctx))
        if found:
            file, table = found
            ctx.meta["settings_folder"] = file.parent
            self._apply(ctx, file, table)
        return super().invoke(ctx)

    def _first_path(self, ctx: click.Context) -> Path:
        """Each of these commands has one argument, which takes any number of words."""
        (argument,) = (param for param in self.params if isinstance(param, click.Argument))
        words = ctx.params[argument.name or ""]
        if words and words[0] != "-":
            return Path(os.path.abspath(words[0]))
        return Path.cwd()

    def _apply(self, ctx: click.Context, file: Path, table: dict[str, Any]) -> None:
        options = dict(_options(self))
        given = {key for key, option in options.items() if is_on_command_line(ctx, option.name)}
        overridden = given.union(*(group for group in _ALTERNATIVES if group & given))
        for spelling, value in table.items():
            key = spelling.replace("_", "-")
            if key not in options:
                _refuse_if_unknown(file, spelling)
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
        value = [_key_and_value(key, item) for key, item in value.items()]
    items = value if isinstance(value, list) and option.multiple else [value]
    if not all(isinstance(item, str | int | float) and not isinstance(item, bool) for item in items):
        expected = "text or a list of texts" if option.multiple else "one text or number"
        raise click.BadParameter(f"must be {expected}, not {value!r}")
    texts = [str(item) for item in items]
    if isinstance(option.type, click.Path):
        texts = [str(folder / os.path.expanduser(text)) for text in texts]
    return option.process_value(ctx, texts if option.multiple else texts[0])


def _key_and_value(key: str, value: Any) -> str:
    if isinstance(value, bool):
        value = str(value).lower()
    return f"{key}={value}"


def _refuse_if_unknown(file: Path, spelling: str) -> None:
    """Raise an error unless some other command has this setting."""
    key = spelling.replace("_", "-")
    known = sorted({name for command in all_commands() for name, _ in _options(command)})
    if key in known:
        return
    from difflib import get_close_matches  # only a misspelt setting needs it

    message = f"{file}: [tool.npumigrate] has no setting {spelling!r}."
    if similar := get_close_matches(key, known, 1):
        message += f" Did you mean {similar[0]}?"
    raise NpumigrateError(message)


def _find_settings(start: Path) -> tuple[Path, dict[str, Any]] | None:
    for folder in (start, *start.parents):
        file = folder / "pyproject.toml"
        if os.path.isfile(file) and (table := _read_table(file)) is not None:
            return file, table
        if os.path.exists(folder / ".git"):
            break
    return None


def _read_table(file: Path) -> dict[str, Any] | None:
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
