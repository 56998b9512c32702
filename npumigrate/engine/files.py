"""Migrates one file in memory. Nothing here writes."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal, NamedTuple

from npumigrate.engine.finding import Note
from npumigrate.engine.helper_text import is_helper_file
from npumigrate.engine.runner import Rewrite, rewrite
from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.names import new_project
from npumigrate.semantics.project import Project
from npumigrate.settings import Settings
from npumigrate.source.document import Document, read_bytes
from npumigrate.source.parsing import TOO_DEEP
from npumigrate.source.text import Source, cell_index, split_cells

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
    helpers: tuple[str, ...] = ()  # the helper files that it imports, by their module names
    inlined: tuple[str, ...] = ()  # the helpers whose code it gains, and could import with --shared-helpers
    helper_of: Path | None = None  # for a helper file, the first script that imports it
    is_new: bool = False

    def failed(self, error: str) -> FileResult:
        return FileResult(self.path, "failed", self.original, self.original, error=error)


def migrate_file(path: Path, settings: Settings, project: Project | None = None) -> FileResult:
    try:
        data = read_bytes(path)
    except NpumigrateError as error:
        return FileResult(path, "failed", error=str(error))
    if is_helper_file(path, data):
        return FileResult(path, "unchanged", data, data)
    project = project or new_project({os.path.realpath(path)})
    return migrate_bytes(data, path, settings, allow_helpers(project, settings))


def allow_helpers(project: Project, settings: Settings) -> Project:
    """Lets scripts take the shared form. The caller must pass the results through `with_helper_files`."""
    project.writes_helpers, project.prefers_helpers = True, settings.shared_helpers or settings.distribute
    return project


def migrate_bytes(data: bytes, path: Path, settings: Settings, project: Project, on_disk: bool = True) -> FileResult:
    """Unless the code is `on_disk`, the modules that it imports are not read, and `path` is only its name."""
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
        helpers=tuple(rewritten.helpers),
        inlined=tuple(rewritten.inlined),
    )
    if document.notebook and document.notebook.cells:
        return _by_cell(result, document.source, rewritten.text, [cell.number for cell in document.notebook.cells])
    return result


def _by_cell(result: FileResult, source: Source, new_text: str, cell_numbers: list[int]) -> FileResult:
    """The result for a notebook, with lines counted within each cell."""
    old_cells, new_cells = source.cells, split_cells(new_text)
    findings = []
    for note in result.findings:
        index = cell_index(old_cells, note.line)
        new_cell = new_cells[cell_index(new_cells, note.migrated_line)]
        findings.append(
            note._replace(
                cell=cell_numbers[index],
                line=note.line - old_cells[index].first_line + 1,
                migrated_line=note.migrated_line - new_cell.first_line + 1,
            )
        )
    changed_cells = [
        CellChange(number, old.text, new.text)
        for number, old, new in zip(cell_numbers, old_cells, new_cells, strict=True)
        if old.text != new.text
    ]
    return result._replace(findings=tuple(findings), edited_lines=(), changed_cells=tuple(changed_cells))
