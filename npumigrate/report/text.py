"""The messages that close a run: what was done, and what is left for a person."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import click

from npumigrate.engine.files import FileResult
from npumigrate.engine.finding import Note
from npumigrate.frameworks.helper_files import STAGING_HELPER
from npumigrate.report.summary import MigrationSummary
from npumigrate.source.display import shown
from npumigrate.terminal import plural, printable

# On a terminal, the places of one finding beyond this many are only counted.
_PLACES_LISTED = 5
_SECTION_COLOURS = {"Decided for you": "cyan", "Optional": "blue", "Worth a look": "yellow", "Left for you": "red"}


def say(text: str = "") -> None:
    click.echo(text, err=True, color=False if os.environ.get("NO_COLOR") else None)


def styled(text: str, **style: Any) -> str:
    return click.style(printable(text).replace("\n", "\\n"), **style)


def show_findings(results: Sequence[FileResult], written: bool) -> None:
    """Once the files are `written`, line numbers are those of the new text, which is what an editor shows."""
    placed = [(_place(result, note, written), note) for result in results for note in result.findings]
    for title, colour in _SECTION_COLOURS.items():
        items = [(place, note) for place, note in placed if _section_title(note) == title]
        if items:
            say(styled(title, bold=True, fg=colour))
            for line in _section(items, colour):
                say(line)
            say()
    show_errors(results)


def show_report(results: Sequence[FileResult], summary: MigrationSummary, written: bool, next_step: str) -> None:
    show_findings(results, written)
    for result in results:
        if written and result.is_new:
            for line in wrapped(f"{shown(result.path)} is new. Commit it and ship it with the scripts that import it."):
                say(line)
    for line in _closing(summary, written, next_step):
        say(line)


def _section_title(note: Note) -> str | None:
    """None for a routine edit, which only the diff shows."""
    if note.blocking:
        return "Left for you"
    if note.fix == "manual":
        return "Worth a look"
    if note.fix == "opt-in":
        return "Optional"
    return "Decided for you" if note.shown else None


def show_errors(results: Sequence[FileResult]) -> None:
    for result in results:
        if result.error:
            say(f"{styled('error:', bold=True, fg='red')} {styled(f'{shown(result.path)}: {result.error}')}")


def _place(result: FileResult, note: Note, written: bool) -> str:
    cell = f":cell {note.cell}" if note.cell else ""
    return f"{shown(result.path)}{cell}:{note.migrated_line if written else note.line}"


def _section(items: list[tuple[str, Note]], colour: str) -> Iterator[str]:
    places: dict[tuple[str, str], list[str]] = {}
    for place, note in items:
        places.setdefault((note.rule, note.message), []).append(place)
    for (rule, message), found in places.items():
        listed = found
        if sys.stderr.isatty() and len(found) > _PLACES_LISTED + 1:
            listed = found[:_PLACES_LISTED]
        for place in listed:
            yield f"  {styled(place, bold=True)} {styled(f'[{rule}]', fg=colour)}"
        if len(listed) < len(found):
            yield f"  and {len(found) - len(listed):,} more, which --format json lists"
        yield from wrapped(message, "    ")


def wrapped(text: str, indent: str = "") -> list[str]:
    """A message wrapped to the terminal's width. In a file or a pipe it is one line, for grep and for editors."""
    text = printable(text).replace("\n", "\\n")
    if not sys.stderr.isatty():
        return [indent + text]
    # Only a run on a terminal pays for these imports.
    import shutil
    import textwrap

    # A command stays on one line, so that it can be copied.
    text, _, command = text.partition(" Run: ")
    width = min(shutil.get_terminal_size().columns - 1, 110)
    lines = textwrap.wrap(
        text,
        max(width, 30),
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    if command:
        lines.append(f"{indent}Run: {command}")
    return lines


def _counts(counter: Counter[str]) -> str:
    return ", ".join(name if count == 1 else f"{name} ({count:,})" for name, count in counter.most_common())


def _closing(summary: MigrationSummary, written: bool, next_step: str) -> Iterator[str]:
    parts = [f"{plural(summary.changed, 'file')} {'changed' if written else 'to change'}"]
    if summary.unchanged:
        parts.append(f"{summary.unchanged:,} unchanged")
    if summary.failed:
        parts.append(f"{summary.failed:,} failed")
    edits = f": {_counts(summary.applied)}" if summary.applied else ""
    yield from wrapped(f"{', '.join(parts)}{edits}.")
    if summary.opt_in:
        yield from wrapped(f"Not applied, because they change results: {_counts(summary.opt_in)}.")
    # Of the code that is already written, the flag replaces only the staging block.
    copies = summary.copies[STAGING_HELPER] if written else max(summary.copies.values(), default=0)
    if copies > 1:
        yield from wrapped(
            f"{copies:,} scripts get the same helper code. With --shared-helpers they import it from a file "
            "beside them."
        )
    if summary.ready:
        state = "Ready" if written or not summary.changed else "Ready once written"
        verdict = "nothing that was found blocks the migration"
        if summary.advice:
            verdict = f"no blocker, and {plural(summary.advice, 'finding')} worth a look"
        yield styled(f"{state}: {verdict}.", bold=True, fg="green")
    else:
        blockers = []
        if summary.blocking:
            blockers.append(_counts(summary.blocking))
        if summary.failed:
            blockers.append(f"{plural(summary.failed, 'file')} not migrated")
        for line in wrapped(f"Not ready: {', '.join(blockers)}."):
            yield styled(line, bold=True, fg="red")
    if next_step:
        yield from wrapped(next_step)
