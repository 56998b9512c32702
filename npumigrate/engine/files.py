"""Migrates one file in memory. Nothing here writes."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from npumigrate.engine.finding import Note
from npumigrate.engine.runner import Rewrite, rewrite
from npumigrate.errors import NpumigrateError
from npumigrate.semantics.project import Project
from npumigrate.settings import Settings
from npumigrate.source.document import Document, read_bytes
from npumigrate.source.parsing import TOO_DEEP
from npumigrate.source.text import split_lines

# With this set, a fault in npumigrate itself shows its traceback.
DEBUG_VARIABLE = "NPUMIGRATE_DEBUG"


class CellChange(NamedTuple):
    number: int
    original: str
    migrated: str


class FileResult(NamedTuple):
    path: Path
    status: Literal["changed", "unchanged", "failed"]
    original: bytes = b""
    migrated: bytes = b""
    findings: tuple[Note, ...] = ()
    error: str | None = None
    edited_lines: tuple[tuple[int, str], ...] = ()
    changed_cells: tuple[CellChange, ...] = ()

    def failed(self, error: str) -> FileResult:
        return FileResult(self.path, "failed", self.original, self.original, error=error)


def migrate_file(path: Path, settings: Settings, project: Project | None = None) -> FileResult:
    try:
        data = read_bytes(path)
    except NpumigrateError as error:
        return FileResult(path, "failed", error=str(error))
    return migrate_bytes(data, path, settings, project or Project({os.path.realpath(path)}))


def migrate_bytes(data: bytes, path: Path, settings: Settings, project: Project, on_disk: bool = True) -> FileResult:
    """Code that is not `on_disk` has no neighbours, and `path` only names it."""
    result = FileResult(path, "unchanged", data, data)
    try:
        document, module = project.open(data, path, on_disk)
        return _finished(result, document, rewrite(module, settings))
    except NpumigrateError as error:
        return result.failed(str(error))
    except RecursionError:
        return result.failed(TOO_DEEP)
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        return result.failed(
            f"npumigrate has a fault here ({type(error).__name__}: {error}). Set {DEBUG_VARIABLE}=1 for the details"
        )


def _finished(result: FileResult, document: Document, rewritten: Rewrite) -> FileResult:
    migrated = document.with_text(rewritten.text)
    result = result._replace(
        status="unchanged" if migrated == result.original else "changed",
        migrated=migrated,
        findings=tuple(rewritten.notes),
        edited_lines=tuple(rewritten.edited_lines),
    )
    if not (document.notebook and document.notebook.cells):
        return result
    from npumigrate.source.cells import CELL_BREAK

    cells = document.notebook.cells
    codes = rewritten.text.split(CELL_BREAK)
    was, becomes = _cell_finder(document.source.text), _cell_finder(rewritten.text)
    return result._replace(
        findings=tuple(
            note._replace(
                cell=cells[was(note.line)[0]].number,
                line=was(note.line)[1],
                migrated_line=becomes(note.migrated_line)[1],
            )
            for note in result.findings
        ),
        edited_lines=(),
        changed_cells=tuple(
            CellChange(cell.number, cell.code, code)
            for cell, code in zip(cells, codes, strict=True)
            if code != cell.code
        ),
    )


def _cell_finder(text: str) -> Callable[[int], tuple[int, int]]:
    """From a line of a notebook's joined code to the index of its cell, and the line within it."""
    breaks = [0, *(number for number, line in enumerate(split_lines(text), 1) if line == "\ufdd0\n")]

    def find(line: int) -> tuple[int, int]:
        index = bisect_left(breaks, line) - 1
        return index, line - breaks[index]

    return find
