"""Printing users' text safely, whatever it holds and whatever the console can show."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that a name or comment cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def console(stderr: bool = False) -> Console:
    """A rich console that never reads text as markup. Style with `rich.text.Text`."""
    # rich is slow to import, and a run that is not on a terminal does not need it.
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str], most: int = 3) -> str:
    """The first names and a count of the rest: "a, b, c and 2 more"."""
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most:,} more"
    return text
