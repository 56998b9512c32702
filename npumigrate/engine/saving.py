"""Writes results: over the originals, or into another folder."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from npumigrate.engine.files import FileResult
from npumigrate.errors import NpumigrateError
from npumigrate.source.discovery import SUFFIXES
from npumigrate.source.document import read_bytes
from npumigrate.source.writing import write_atomically


def save_in_place(result: FileResult) -> FileResult:
    if result.status != "changed":
        return result
    try:
        if read_bytes(result.path) != result.original:
            raise NpumigrateError("was changed by something else during this run; run npumigrate again")
        write_atomically(result.path, result.migrated)
    except NpumigrateError as error:
        return result.failed(str(error))
    return result


class OutputFolder:
    """Holds every source file, changed or not, laid out as below the folder that the given paths share."""

    def __init__(self, folder: Path, given: Sequence[Path], files: Sequence[Path]) -> None:
        if os.path.exists(folder) and not os.path.isdir(folder):
            raise NpumigrateError(f"--output {folder} is a file, not a folder")
        if folder.suffix in SUFFIXES and not os.path.exists(folder):
            raise NpumigrateError(f"--output takes a folder. For one file, run: npumigrate - < OLD > {folder}")
        self._folder = folder
        try:
            self._root = os.path.commonpath(
                [os.path.abspath(path if os.path.isdir(path) else path.parent) for path in given]
            )
        except ValueError:
            raise NpumigrateError("--output needs paths that are all on one drive") from None
        originals = {os.path.realpath(path) for path in files}
        for path in files:
            if os.path.realpath(self._target(path)) in originals:
                raise NpumigrateError(f"--output {folder} would overwrite {self._target(path)}; use --inplace for that")

    def _target(self, path: Path) -> Path:
        return self._folder / os.path.relpath(os.path.abspath(path), self._root)

    def save(self, result: FileResult) -> FileResult:
        target = self._target(result.path)
        try:
            data = result.migrated if result.status == "changed" else read_bytes(result.path)
        except NpumigrateError as error:
            return result if result.error else result.failed(str(error))
        try:
            write_atomically(target, data, mode_from=result.path)
        except NpumigrateError as error:
            return result.failed(f"{target} {error}")
        return result
