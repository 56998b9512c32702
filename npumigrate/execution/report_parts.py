"""The pieces that the reports of `run` and `verify` share."""

from __future__ import annotations

import os
from pathlib import Path

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import NPU_OPTIMIZER, Location, RecordedSession
from npumigrate.terminal import printable

_STYLES = {"error": "bold red", "inconclusive": "bold yellow", "warning": "yellow", "note": "blue"}


def short_path(path: str | Path) -> str:
    """Return the path relative to the current folder, if it is inside that folder."""
    here = os.path.realpath(os.curdir)
    return str(Path(path).relative_to(here) if Path(path).is_relative_to(here) else path)


def place(where: Location | None) -> str:
    return printable(f"{short_path(where.file)}:{where.line}") if where else "(in a library)"


def json_place(where: Location | None) -> dict[str, str | int | None]:
    if where is None:
        return {"file": None, "line": None}
    return {"file": short_path(where.file), "line": where.line}


def indented(renderable: RenderableType, columns: int = 2) -> Padding:
    return Padding(renderable, (0, 0, 0, columns), expand=False)


def print_hanging(out: Console, lead: Text | str, text: Text | str) -> None:
    """Print `lead`, and wrap `text` in a column to its right, with no spaces at the ends of the lines."""
    lead = Text.assemble(lead)
    body = Text(printable(text)) if isinstance(text, str) else text
    for index, line in enumerate(body.wrap(out, max(20, out.width - lead.cell_len), overflow="fold")):
        line.rstrip()
        margin = lead if index == 0 else " " * lead.cell_len
        out.print(Text.assemble(margin, line), soft_wrap=True)


def describe_config(session: RecordedSession) -> str:
    entries = " + ".join(name or "an unnamed entry" for name in session.optimizers)
    parts = [entries or f"no {NPU_OPTIMIZER}", f"remapping {'on' if session.remaps else 'OFF'}"]
    parts += [f"{key}={value}" for key, value in session.options.items()]
    description = printable(", ".join(parts))
    return description if session.ran else f"{description} (never ran)"


def print_finding(out: Console, finding: RunFinding) -> None:
    heading = Text.assemble((finding.severity, _STYLES[finding.severity]), (f" [{finding.rule}]", "dim"))
    if finding.where:
        heading.append(" " + place(finding.where), "cyan")
    out.print(heading, soft_wrap=True)
    print_hanging(out, "  ", finding.message)
    if finding.output:
        print_hanging(out, "    ", Text(printable(finding.output), "dim"))
    if finding.remedy:
        print_hanging(out, "  ", Text(printable(finding.remedy), "green"))
