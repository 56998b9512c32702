"""The plain unified diff, in the files' own bytes, that `git apply` takes."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from npumigrate.engine.files import FileResult
from npumigrate.report.hunks import Hunk, hunks, marked_lines
from npumigrate.source.display import shown
from npumigrate.source.text import split_lines
from npumigrate.terminal import printable

_NEEDS_QUOTES = re.compile(rb'["\\\x00-\x1f\x7f]')


def patch(result: FileResult) -> bytes:
    # Git ends a line at LF only, and so does `readlines`.
    old, new = io.BytesIO(result.original).readlines(), io.BytesIO(result.migrated).readlines()
    name = _patch_name(result.path)
    old_name = b"/dev/null" if result.is_new else b"a/" + name
    pieces = [*_cell_diffs(result), b"--- " + _quoted(old_name), b"+++ " + _quoted(b"b/" + name)]
    names = RuleNames(result)
    for hunk in hunks(old, new):
        old_range = _range(hunk.extent.old_start, hunk.extent.old_end)
        new_range = _range(hunk.extent.new_start, hunk.extent.new_end)
        pieces.append(f"@@ -{old_range} +{new_range} @@ {names.of(hunk)}".rstrip().encode() + b"\n")
        for mark, line in marked_lines(hunk, old, new):
            pieces += [mark.encode(), line]
            if not line.endswith(b"\n"):
                pieces.append(b"\n\\ No newline at end of file\n")
    return b"".join(pieces)


class RuleNames:
    """Which rules made the changes in a hunk."""

    def __init__(self, result: FileResult) -> None:
        self._by_line: dict[int, list[str]] = {}
        for line, rule in result.edited_lines:
            self._by_line.setdefault(line, []).append(rule)

    def of(self, hunk: Hunk) -> str:
        # An edit that adds whole lines may start on the line above or below them.
        lines = range(hunk.changes[0].old_start - 1, hunk.changes[-1].old_end + 2)
        return ", ".join(dict.fromkeys(rule for line in lines for rule in self._by_line.get(line, ()) if rule))


def _range(start: int, end: int) -> str:
    """The first line and the length. An empty range is named by the line before it."""
    if start == end:
        return f"{start},0"
    return f"{start + 1},{end - start}"


def _cell_diffs(result: FileResult) -> Iterator[bytes]:
    """The changes to a notebook's cells, for people to read. Git skips text that comes before a file's header."""
    for cell in result.changed_cells:
        old, new = (split_lines(code + "\n") for code in (cell.original, cell.migrated))
        lines = [f"{shown(result.path)}, cell {cell.number}:"]
        for hunk in hunks(old, new):
            lines += [mark + line.rstrip("\r\n") for mark, line in marked_lines(hunk, old, new)]
        yield ("\n".join(map(printable, lines)) + "\n\n").encode()


def _patch_name(path: Path) -> bytes:
    """The path of the real file, because git does not patch through a link."""
    real = Path(shown(Path(os.path.realpath(path))))
    return os.fsencode(real.relative_to(real.anchor).as_posix())


def _quoted(name: bytes) -> bytes:
    """A file's name as git writes it in a header, with the end of the line."""
    if _NEEDS_QUOTES.search(name):
        return b'"' + _NEEDS_QUOTES.sub(lambda match: b"\\%03o" % ord(match.group()), name) + b'"\n'
    if b" " in name:
        return name + b"\t\n"
    return name + b"\n"
