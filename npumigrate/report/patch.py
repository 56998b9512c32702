"""The plain unified diff, in the files' own bytes, that `git apply` takes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from npumigrate.engine.files import FileResult
from npumigrate.report.alignment import Change, hunks, rows
from npumigrate.source.display import shown
from npumigrate.source.text import split_lines
from npumigrate.terminal import printable

# Git ends a line at LF only.
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


def patch(result: FileResult) -> bytes:
    old, new = _LINE.findall(result.original), _LINE.findall(result.migrated)
    name = _patch_name(result.path)
    pieces = [*_cell_diffs(result), b"--- " + _quoted(b"a/" + name), b"+++ " + _quoted(b"b/" + name)]
    names = RuleNames(result)
    for hunk in hunks(old, new):
        lines = list(rows(hunk, len(old)))
        old_range = _range(lines[0].old_index if hunk[0].old_start else 0, sum(row.mark != "+" for row in lines))
        new_range = _range(lines[0].new_index if hunk[0].old_start else 0, sum(row.mark != "-" for row in lines))
        pieces.append(f"@@ -{old_range} +{new_range} @@ {names.of(hunk)}".rstrip().encode() + b"\n")
        for row in lines:
            line = new[row.new_index] if row.mark == "+" else old[row.old_index]
            pieces += [
                row.mark.encode(),
                line,
                b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n",
            ]
    return b"".join(pieces)


class RuleNames:
    """Which rules made the changes in a hunk."""

    def __init__(self, result: FileResult) -> None:
        self._by_line: dict[int, list[str]] = {}
        for line, rule in result.edited_lines:
            self._by_line.setdefault(line, []).append(rule)

    def of(self, hunk: list[Change]) -> str:
        lines = range(hunk[0].old_start - 1, hunk[-1].old_end + 2)
        return ", ".join(dict.fromkeys(rule for line in lines for rule in self._by_line.get(line, ()) if rule))


def _range(start: int, length: int) -> str:
    return f"{start + bool(length)},{length}"


def _cell_diffs(result: FileResult) -> Iterator[bytes]:
    """For people to read. Git passes over text that comes before a file's header."""
    for cell in result.changed_cells:
        old, new = (split_lines(code + "\n") for code in (cell.original, cell.migrated))
        lines = [f"{shown(result.path)}, cell {cell.number}:"]
        for row in (row for hunk in hunks(old, new) for row in rows(hunk, len(old))):
            lines.append(row.mark + (new[row.new_index] if row.mark == "+" else old[row.old_index]).rstrip("\r\n"))
        yield ("\n".join(map(printable, lines)) + "\n\n").encode()


def _patch_name(path: Path) -> bytes:
    """Git does not patch through a link, so this is the real file."""
    real = Path(shown(Path(os.path.realpath(path))))
    return os.fsencode(real.relative_to(real.anchor).as_posix())


def _quoted(name: bytes) -> bytes:
    if re.search(rb'["\\\x00-\x1f\x7f]', name):
        return b'"' + re.sub(rb'["\\\x00-\x1f\x7f]', lambda match: b"\\%03o" % match[0][0], name) + b'"\n'
    return name + (b"\t\n" if b" " in name else b"\n")
