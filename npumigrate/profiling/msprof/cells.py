"""Reads a table's numbers, as msprof writes them or as a spreadsheet saves them again."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

_NOT_MEASURED = frozenset({"", "N/A", "#N/A", "NA", "NAN", "NONE", "NULL", "-"})
_SPACES = re.compile(r"[\s'’]")
# By decimal mark, the numbers that can be read in one way only, such as 0.123, 1,234.5 and 1.5. "1,234" is not one.
_SURELY_DECIMAL = {
    ".": re.compile(r"(0|\d{4,}|[\d,]*,\d{3})\.\d+|\d+\.(\d\d?|\d{4,})"),
    ",": re.compile(r"(0|\d{4,}|[\d.]*\.\d{3}),\d+|\d+,(\d\d?|\d{4,})"),
}
# By decimal mark, the numbers whose digits are grouped in threes.
_GROUPED = {
    ".": re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?"),
    ",": re.compile(r"[1-9]\d{0,2}(\.\d{3})+(,\d+)?"),
}


def is_measured(cell: str) -> bool:
    return cell.strip().upper() not in _NOT_MEASURED


def decimal_mark(sample: Iterable[str]) -> str:
    """Whether these cells use "." or ",". Raises ValueError if they disagree."""
    cells = [_SPACES.sub("", cell).removesuffix("%") for cell in sample]
    sure = {mark: cell for cell in cells for mark in ".," if _SURELY_DECIMAL[mark].fullmatch(cell)}
    # If no cell is sure, any mark is taken as the decimal mark: msprof writes three decimals, and never groups digits.
    marks = sure or {mark: cell for cell in cells for mark in ".," if mark in cell}
    if len(marks) > 1:
        raise ValueError(f"it mixes decimal points ({marks['.']}) and decimal commas ({marks[',']})")
    return next(iter(marks), ".")


def number(cell: str, mark: str) -> float | None:
    """The number in a cell, or None if it was not measured. Raises ValueError unless it is finite and not negative."""
    try:
        if mark == "." and 0 <= (value := float(cell)) < math.inf:
            return value
    except ValueError:
        pass
    if not is_measured(cell):
        return None
    text = _SPACES.sub("", cell)
    scale = 0.01 if text.endswith("%") else 1
    text = text.removesuffix("%")
    grouping = "," if mark == "." else "."
    if grouping in text and not _GROUPED[mark].fullmatch(text):
        raise ValueError(cell)
    value = float(text.replace(grouping, "").replace(",", ".")) * scale
    if not 0 <= value < math.inf:
        raise ValueError(cell)
    return value
