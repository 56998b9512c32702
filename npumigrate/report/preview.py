"""The coloured diff for a terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from rich.console import Console
from rich.text import Text

from npumigrate.engine.files import FileResult
from npumigrate.report.folds import Row, fold_label, folded_rows
from npumigrate.report.hunks import Change, Hunk, hunks, marked_lines
from npumigrate.report.patch import RuleNames
from npumigrate.source.display import shown
from npumigrate.source.encoding import decode_text
from npumigrate.terminal import printable

_STYLES = {" ": "", "-": "red", "+": "green"}
_FOLD_STYLE = "cyan"


def show_preview(console: Console, result: FileResult) -> None:
    name = printable(shown(result.path))
    if result.helper_of:
        _show_helper(console, name, result)
        return
    for cell in result.changed_cells:
        rules_of = partial(_rules_in_cell, result, cell.number)
        _show(console, f"{name}, cell {cell.number}", cell.original + "\n", cell.migrated + "\n", rules_of)
    if not result.changed_cells:
        _show(console, name, decode_text(result.original), decode_text(result.migrated), RuleNames(result).of)


def _show_helper(console: Console, name: str, result: FileResult) -> None:
    console.print(Text.assemble((name, "bold"), " (new file)" if result.is_new else " (upgraded)"), soft_wrap=True)
    label = fold_label("helper code that the scripts import", len(result.migrated.splitlines()))
    for text in _fitted(console, "+", label, _FOLD_STYLE):
        console.print(text, soft_wrap=True)
    console.print()


def _rules_in_cell(result: FileResult, cell: int, hunk: Hunk) -> str:
    notes = (note for note in result.findings if note.cell == cell and note.fix == "applied")
    return ", ".join(dict.fromkeys(note.rule for note in notes))


def _show(console: Console, title: str, before: str, after: str, rules_of: Callable[[Hunk], str]) -> None:
    old_rows, new_rows = folded_rows(before, after)
    old, new = [row.text for row in old_rows], [row.text for row in new_rows]
    labels = {row.text: row.label for row in (*old_rows, *new_rows) if row.label}
    console.print(Text(title, "bold"), soft_wrap=True)
    for hunk in hunks(old, new):
        unfolded = hunk._replace(changes=[_in_old_lines(change, old_rows) for change in hunk.changes])
        first_line = unfolded.changes[0].old_start + 1
        heading = Text.assemble((f"@@ line {first_line} @@ ", "cyan"), (rules_of(unfolded), "bold cyan"))
        console.print(heading)
        for mark, line in marked_lines(hunk, old, new):
            style = _FOLD_STYLE if line in labels else _STYLES[mark]
            for text in _fitted(console, mark, printable(labels.get(line, line).expandtabs(4)), style):
                console.print(text, soft_wrap=True)
    console.print()


def _in_old_lines(change: Change, rows: list[Row]) -> Change:
    """A change with its old rows counted as lines of the file."""

    def line(index: int) -> int:
        if index < len(rows):
            return rows[index].number
        return rows[-1].number + 1 if rows else 0

    return change._replace(old_start=line(change.old_start), old_end=line(change.old_end))


def _fitted(console: Console, mark: str, line: str, style: str) -> Iterator[Text]:
    """A line fitted to the terminal's width. A long changed line is wrapped, and a long context line is cut."""
    text = Text(mark + line, style)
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
            yield Text(margin + indent + part.plain.rstrip(), style)
            margin = "     "
