"""The coloured diff for a terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from rich.console import Console
from rich.text import Text

from npumigrate.engine.files import FileResult
from npumigrate.report.hunks import Hunk, hunks, marked_lines
from npumigrate.report.patch import RuleNames
from npumigrate.source.display import shown
from npumigrate.source.encoding import decode_text
from npumigrate.source.text import split_lines
from npumigrate.terminal import printable

_STYLES = {" ": "", "-": "red", "+": "green"}


def show_preview(console: Console, result: FileResult) -> None:
    name = printable(shown(result.path))
    for cell in result.changed_cells:
        rules_of = partial(_rules_in_cell, result, cell.number)
        _show(console, f"{name}, cell {cell.number}", cell.original + "\n", cell.migrated + "\n", rules_of)
    if not result.changed_cells:
        _show(console, name, decode_text(result.original), decode_text(result.migrated), RuleNames(result).of)


def _rules_in_cell(result: FileResult, cell: int, hunk: Hunk) -> str:
    notes = (note for note in result.findings if note.cell == cell and note.fix == "applied")
    return ", ".join(dict.fromkeys(note.rule for note in notes))


def _show(console: Console, title: str, before: str, after: str, rules_of: Callable[[Hunk], str]) -> None:
    old, new = ([line.rstrip("\r\n") for line in split_lines(text)] for text in (before, after))
    console.print(Text(title, "bold"), soft_wrap=True)
    for hunk in hunks(old, new):
        first_line = hunk.changes[0].old_start + 1
        heading = Text.assemble((f"@@ line {first_line} @@ ", "cyan"), (rules_of(hunk), "bold cyan"))
        console.print(heading)
        for mark, line in marked_lines(hunk, old, new):
            for text in _fitted(console, mark, printable(line.expandtabs(4))):
                console.print(text, soft_wrap=True)
    console.print()


def _fitted(console: Console, mark: str, line: str) -> Iterator[Text]:
    """A line fitted to the terminal's width. A long changed line is wrapped, and a long context line is cut."""
    text = Text(mark + line, _STYLES[mark])
    if text.cell_len <= console.width:
        yield text
    elif mark == " ":
        text.truncate(console.width - 3, overflow="crop")
        yield text.append("...", "dim")
    else:
        indent = " " * min(len(line) - len(line.lstrip()), console.width // 3)
        parts = Text(line.lstrip()).wrap(console, max(console.width - len(indent) - 5, 10))
        margin = mark
        for part in parts:
            yield Text(margin + indent + part.plain.rstrip(), _STYLES[mark])
            margin = "     "
