"""Wording that several checks share."""

from __future__ import annotations

from collections.abc import Sequence

_NAMES_SHOWN = 3


def first_few(names: Sequence[str]) -> str:
    """Return "a, b", or "a, b, c and 4 more"."""
    text = ", ".join(names[:_NAMES_SHOWN])
    if len(names) > _NAMES_SHOWN:
        text += f" and {len(names) - _NAMES_SHOWN} more"
    return text
