"""Reads a table's numbers, as msprof writes them or as a spreadsheet saves them again."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

_NOT_MEASURED = frozenset({"", "N/A", "#N/A", "NA", "NAN", "NONE", "NULL", "-"})
_SPACES = re.compile(r"[\s'’]")
# "1,234" may be either kind of number. These can only be one.
_SURELY_DECIMAL = {
    mark: re.compile(rf"(0|\d{{4,}}|[\d{other}]*[{other}]\d{{3}})[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}})")
    for mark, other in (".,", ",.")
}
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d+)?") for mark, other in (".,", ",.")}


def is_measured(cell: str) -> bool:
    return cell.strip().upper() not in _NOT_MEASURED


def decimal_mark(sample: Iterable[str]) -> str:
    """Raises ValueError if the cells disagree."""
    cells = [_SPACES.sub("", cell).removesuffix("%") for cell in sample]
    sure = {mark: cell for cell in cells for mark in ".," if _SURELY_DECIMAL[mark].fullmatch(cell)}
    # Failing that, a mark is the decimal one: msprof writes three decimals, and never groups digits.
    marks = sure or {mark: cell for cell in cells for mark in ".," if mark in cell}
    if len(marks) > 1:
        raise ValueError(f"it mixes decimal points ({marks['.']}) and decimal commas ({marks[',']})")
    return next(iter(marks), ".")


def number(cell: str, mark: str) -> float | None:
    """None for a cell that was not measured. Raises ValueError for one that is no amount."""
    try:
        if mark == "." and 0 <= (value := float(cell)) < math.inf:
            return value
    except ValueError:
        pass
    if not is_measured(cell):
        return None
    text = _SPACES.sub("", cell)
    scale, text = (0.01, text[:-1]) if text.endswith("%") else (1, text)
    grouping = "," if mark == "." else "."
    if grouping in text and not _GROUPED[mark].fullmatch(text):
        raise ValueError(cell)
    value = float(text.replace(grouping, "").replace(",", ".")) * scale
    if not 0 <= value < math.inf:
        raise ValueError(cell)
    return value
