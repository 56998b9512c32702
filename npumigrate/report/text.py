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
from npumigrate.report.summary import Summary
from npumigrate.source.display import shown
from npumigrate.terminal import plural, printable

# On a terminal, the places of one finding beyond this many are only counted.
_MOST_PLACES = 5


def say(text: str = "") -> None:
    click.echo(text, err=True, color=False if os.environ.get("NO_COLOR") else None)


def styled(text: str, **style: Any) -> str:
    return click.style(printable(text).replace("\n", "\\n"), **style)


def show_report(results: Sequence[FileResult], summary: Summary, written: bool, next_step: str) -> None:
    """Lines are those of the migrated files once these are `written`, since that is what an editor will show."""
    placed = [(_place(result, note, written), note) for result in results for note in result.findings]
    sections = (
        ("Decided for you", "cyan", [item for item in placed if item[1].fix == "applied" and item[1].shown]),
        ("Optional", "blue", [item for item in placed if item[1].fix == "opt-in"]),
        (
            "Worth a look",
            "yellow",
            [item for item in placed if item[1].fix == "manual" and not item[1].blocking],
        ),
        ("Left for you", "red", [item for item in placed if item[1].blocking]),
    )
    for title, colour, items in sections:
        if items:
            say(styled(title, bold=True, fg=colour))
            for line in _section(items, colour):
                say(line)
            say()
    show_errors(results)
    for line in _closing(summary, written, next_step):
        say(line)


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
        listed = found[:_MOST_PLACES] if sys.stderr.isatty() and len(found) > _MOST_PLACES + 1 else found
        for place in listed:
            yield f"  {styled(place, bold=True)} {styled(f'[{rule}]', fg=colour)}"
        if len(listed) < len(found):
            yield f"  and {len(found) - len(listed):,} more, which --format json lists"
        yield from wrapped(message, "    ")


def wrapped(text: str, indent: str = "") -> list[str]:
    """Off a terminal a message is one line, for grep and for editors."""
    text = printable(text).replace("\n", "\\n")
    if not sys.stderr.isatty():
        return [indent + text]
    import shutil
    import textwrap

    # A command stays on one line, so that it can be copied.
    text, run, command = text.partition(" Run: ")
    width = min(shutil.get_terminal_size().columns - 1, 110)
    lines = textwrap.wrap(
        text,
        max(width, 30),
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return lines + [f"{indent}Run: {command}"] * bool(run)


def _counts(counter: Counter[str]) -> str:
    return ", ".join(name if count == 1 else f"{name} ({count:,})" for name, count in counter.most_common())


def _closing(summary: Summary, written: bool, next_step: str) -> Iterator[str]:
    parts = [f"{plural(summary.changed, 'file')} {'changed' if written else 'to change'}"]
    parts += [f"{summary.unchanged:,} unchanged"] * bool(summary.unchanged)
    parts += [f"{summary.failed:,} failed"] * bool(summary.failed)
    edits = f": {_counts(summary.applied)}" if summary.applied else ""
    yield from wrapped(f"{', '.join(parts)}{edits}.")
    if summary.opt_in:
        yield from wrapped(f"Held back because they change results: {_counts(summary.opt_in)}.")
    if summary.ready:
        state = "Ready" if written or not summary.changed else "Ready once written"
        verdict = "nothing that was found blocks the migration"
        if summary.advice:
            verdict = f"no blocker, and {plural(summary.advice, 'finding')} worth a look"
        yield styled(f"{state}: {verdict}.", bold=True, fg="green")
    else:
        blockers = [_counts(summary.blocking)] * bool(summary.blocking)
        blockers += [f"{plural(summary.failed, 'file')} not migrated"] * bool(summary.failed)
        yield from (styled(line, bold=True, fg="red") for line in wrapped(f"Not ready: {', '.join(blockers)}."))
    if next_step:
        yield from wrapped(next_step)
