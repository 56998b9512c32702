"""The script's own arguments, and how they reach it in a job."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

_PLAIN_NAME = re.compile(r"--[A-Za-z][\w-]*", re.ASCII)
# How the platform quotes any other value is not documented.
_PLAIN_VALUE = re.compile(r"[\w./:,+-]+", re.ASCII)


def option_values(words: Sequence[str]) -> dict[str, str]:
    """The value of each `--name VALUE`, `-n VALUE` and `--name=VALUE`. The last one wins."""
    values = {}
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        name, equals, value = word.partition("=")
        if name.startswith("-") and equals:
            values[name] = value
        elif name.startswith("-") and not following.startswith("--"):
            values[name] = following
    return values


def without_options(words: Sequence[str], names: Collection[str]) -> list[str]:
    value_positions = {index + 1 for index, word in enumerate(words) if word in names}
    kept = [word for index, word in enumerate(words) if index not in value_positions]
    return [word for word in kept if word.partition("=")[0] not in names]


def parameters(words: Sequence[str]) -> list[dict[str, str]]:
    """The arguments that the console can show as a job's parameters. The boot file passes all of them."""
    return [
        {"name": name.removeprefix("--"), "value": value}
        for name, value in option_values(words).items()
        if _PLAIN_NAME.fullmatch(name) and _PLAIN_VALUE.fullmatch(value)
    ]
