"""The pieces that the two reports of `profile` share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from npumigrate.execution.report_parts import indented, print_finding
from npumigrate.profiling.advice import Advice, ThresholdSource
from npumigrate.terminal import printable

_BAR_WIDTH = 20
_EIGHTHS = ("", "▏", "▎", "▍", "▌", "▋", "▊", "▉")


def heading(out: Console, title: str, detail: str = "") -> None:
    out.print()
    out.print(Text.assemble((title, "bold"), (f"  {printable(detail)}" if detail else "", "dim")))


def bar(out: Console, share: float, style: str = "cyan", width: int = _BAR_WIDTH) -> Text:
    cells = min(max(share, 0.0), 1.0) * width
    # GBK has block characters too, but draws them two columns wide.
    if out.options.ascii_only or out.legacy_windows:
        return Text(("#" * round(cells)).ljust(width), style)
    eighths = round(cells * 8)
    if share > 0:
        eighths = max(eighths, 1)  # a small share stays visible
    whole, rest = divmod(eighths, 8)
    return Text(("█" * whole + _EIGHTHS[rest]).ljust(width), style)


def clipped(name: str, width: int, style: str = "") -> Text:
    """A name cut to a width. The middle is cut, because the names of ops and files differ at their ends."""
    width = max(width, 12)
    text = printable(name).replace("\n", " ").replace("\t", " ")
    if cell_len(text) > width:
        start = set_cell_size(text, (width - 2) // 2)
        text = start + ".." + set_cell_size(text[::-1], width - 2 - cell_len(start))[::-1]
    return Text(text, style)


def print_rows(out: Console, titles: Sequence[str], rows: Iterable[Sequence[Text | str]]) -> None:
    """Print a table. A title that starts with ">" aligns its column to the right."""
    columns = [
        Column(title.lstrip(">"), justify="right" if title.startswith(">") else "left", overflow="fold")
        for title in titles
    ]
    shown = any(title.lstrip(">") for title in titles)
    table = Table(*columns, box=None, pad_edge=False, header_style="dim", show_header=shown)
    for row in rows:
        table.add_row(*row)
    out.print(indented(table))


def percent(share: float | None, digits: int = 1) -> str:
    return "-" if share is None else f"{share:.{digits}%}"


def threshold_owner(source: ThresholdSource) -> str:
    return "the vendor's" if source == "vendor" else "ours"


def print_advice(out: Console, advice: list[Advice], if_none: str) -> None:
    heading(out, "What to change")
    if not advice:
        out.print(indented(Text(if_none, "green")))
    for index, item in enumerate(advice):
        if index:
            out.print()
        print_finding(out, item)
        if item.threshold_source:
            out.print(indented(Text(f"Threshold: {item.threshold} ({threshold_owner(item.threshold_source)}).", "dim")))


def print_notes(out: Console, notes: list[str]) -> None:
    if notes:
        heading(out, "Notes")
        print_rows(out, ("", ""), (("-", printable(note)) for note in notes))


def advice_json(advice: list[Advice]) -> list[dict[str, Any]]:
    return [
        {
            "rule": item.rule,
            "severity": item.severity,
            "message": item.message,
            "remedy": item.remedy,
            "path": item.where.file if item.where else None,
            "line": item.where.line if item.where else None,
            "threshold": item.threshold or None,
            "threshold_source": item.threshold_source,
        }
        for item in advice
    ]
