"""The pieces that the reports of `run` and `verify` share."""

from __future__ import annotations

import os
from pathlib import Path

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import NPU_OPTIMIZER, Location, Session
from npumigrate.terminal import printable

_STYLES = {"error": "bold red", "inconclusive": "bold yellow", "warning": "yellow", "note": "blue"}


def short_path(path: str | Path) -> str:
    """Relative to the current folder, where it lies below that."""
    here = os.path.realpath(os.curdir)
    return str(Path(path).relative_to(here) if Path(path).is_relative_to(here) else path)


def place(where: Location | None) -> str:
    return printable(f"{short_path(where.file)}:{where.line}") if where else "(in a library)"


def indented(renderable: RenderableType, columns: int = 2) -> Padding:
    return Padding(renderable, (0, 0, 0, columns), expand=False)


def print_hanging(out: Console, lead: Text | str, text: Text | str) -> None:
    """Wrap the text beside its lead, and leave no padding at the ends of the lines."""
    lead = Text.assemble(lead)
    body = Text(printable(text)) if isinstance(text, str) else text
    for index, line in enumerate(body.wrap(out, max(20, out.width - lead.cell_len), overflow="fold")):
        line.rstrip()
        out.print(Text.assemble(" " * lead.cell_len if index else lead, line), soft_wrap=True)


def describe_config(session: Session) -> str:
    entries = " + ".join(name or "an unnamed entry" for name in session.optimizers)
    parts = [entries or f"no {NPU_OPTIMIZER}", f"remapping {'on' if session.remaps else 'OFF'}"]
    parts += [f"{key}={value}" for key, value in session.options.items()]
    return printable(", ".join(parts)) + ("" if session.ran else " (never ran)")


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
