"""Writes results: over the originals, or into another folder."""

from __future__ import annotations

import contextlib
import os
import time
import zlib
from collections.abc import Callable, Sequence
from enum import Enum, auto
from pathlib import Path

from npumigrate.engine.files import FileResult
from npumigrate.engine.helper_results import helper_path, place_of
from npumigrate.engine.helper_text import HelperState, state_of_bytes
from npumigrate.errors import NpumigrateError
from npumigrate.source.discovery import SUFFIXES
from npumigrate.source.document import read_bytes
from npumigrate.source.writing import write_atomically
from npumigrate.terminal import listed

_SECOND_NS = 10**9


def save_in_place(results: Sequence[FileResult]) -> list[FileResult]:
    return _save_helpers_first(results, _save_over_original, for_copy=False)


def _save_helpers_first(
    results: Sequence[FileResult], save: Callable[[FileResult], FileResult], for_copy: bool
) -> list[FileResult]:
    """A script is not written unless the helpers that it imports are there."""
    helpers = {place_of(result.path): save(result) for result in results if result.helper_of}
    failed = {place for place, helper in helpers.items() if helper.error}
    saved = []
    for result in results:
        missing = [name for name in result.helpers if place_of(helper_path(result, name, for_copy)) in failed]
        if result.helper_of:
            saved.append(helpers[place_of(result.path)])
        elif missing and (for_copy or result.status == "changed"):
            saved.append(result.failed(f"is not written, because it needs {missing[0]}.py, which could not be"))
        else:
            saved.append(save(result))
    return saved


def _save_over_original(result: FileResult) -> FileResult:
    if result.status != "changed":
        return result
    try:
        has_changed = os.path.lexists(result.path) if result.is_new else read_bytes(result.path) != result.original
        if has_changed:
            raise NpumigrateError("was changed by something else during this run; run npumigrate again")
        write_atomically(result.path, result.migrated, mode_from=result.helper_of if result.is_new else None)
    except NpumigrateError as error:
        return result.failed(str(error))
    return result


class _TargetState(Enum):
    FREE = auto()  # missing, or safe to replace
    UP_TO_DATE = auto()  # may be the user's, but needs no write
    USERS_FILE = auto()


class OutputFolder:
    """Holds every source file, changed or not, laid out as below the folder that the given paths share."""

    def __init__(self, folder: Path, given: Sequence[Path], files: Sequence[Path]) -> None:
        if os.path.exists(folder) and not os.path.isdir(folder):
            raise NpumigrateError(f"--output {folder} is a file, not a folder")
        if folder.suffix in SUFFIXES and not os.path.exists(folder):
            raise NpumigrateError(f"--output takes a folder. For one file, run: npumigrate - < OLD > {folder}")
        self._folder = folder
        input_folders = [os.path.abspath(path if os.path.isdir(path) else path.parent) for path in given]
        try:
            self._root = os.path.commonpath(input_folders)
        except ValueError:
            raise NpumigrateError("--output needs paths that are all on one drive") from None
        originals = {os.path.realpath(path) for path in files}
        for path in files:
            if os.path.realpath(self._target(path)) in originals:
                raise NpumigrateError(f"--output {folder} would overwrite {self._target(path)}; use --inplace for that")

    def save(self, results: Sequence[FileResult]) -> list[FileResult]:
        """Writes nothing at all if any file of the user's would be replaced."""
        states = [self._target_state(result) for result in results]
        in_the_way = [
            str(self._target(result.path))
            for result, state in zip(results, states, strict=True)
            if state is _TargetState.USERS_FILE
        ]
        if in_the_way:
            raise NpumigrateError(
                f"--output {self._folder} would overwrite files that npumigrate did not write, or that were changed "
                f"since: {listed(in_the_way)}. Nothing was written. Name another folder, or delete those files."
            )
        free = {result.path for result, state in zip(results, states, strict=True) if state is _TargetState.FREE}
        return _save_helpers_first(
            results, lambda result: self._write(result) if result.path in free else result, for_copy=True
        )

    def _target(self, path: Path) -> Path:
        return self._folder / os.path.relpath(os.path.abspath(path), self._root)

    def _target_state(self, result: FileResult) -> _TargetState:
        # The path that a write would reach: `missing/../lib` does not exist as it is written.
        target = Path(os.path.realpath(self._target(result.path)))
        if not os.path.exists(target):
            return _TargetState.FREE
        try:
            new = _new_bytes(result)
        except NpumigrateError:
            return _TargetState.FREE  # `_write` reports the source that cannot be read, and writes nothing
        try:
            existing = read_bytes(target)
        except NpumigrateError:
            return _TargetState.USERS_FILE
        if _has_stamp(target, existing):
            return _TargetState.FREE
        if result.helper_of and existing != new:
            is_unedited = state_of_bytes(existing, result.path.stem) in (HelperState.CURRENT, HelperState.OLDER)
            return _TargetState.FREE if is_unedited else _TargetState.USERS_FILE
        # People migrate into a copy of the project, and keep the output in git, which loses the stamp.
        if _is_version_of(existing, result.original or new) and not self._is_among_inputs(self._target(result.path)):
            return _TargetState.FREE
        return _TargetState.UP_TO_DATE if existing == new else _TargetState.USERS_FILE

    def _is_among_inputs(self, path: Path) -> bool:
        """Whether a path is under the inputs' folder, as it is written or after following links."""
        if Path(os.path.abspath(path)).is_relative_to(self._root):
            return True
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self._root))

    def _write(self, result: FileResult) -> FileResult:
        target = self._target(result.path)
        try:
            data = _new_bytes(result)
        except NpumigrateError as error:
            return result if result.error else result.failed(str(error))
        try:
            write_atomically(target, data, mode_from=result.helper_of if result.is_new else result.path)
        except NpumigrateError as error:
            return result.failed(f"{target} {error}")
        _stamp(target, data)
        return result


def _new_bytes(result: FileResult) -> bytes:
    return result.migrated if result.status == "changed" else read_bytes(result.path)


def _is_version_of(existing: bytes, source: bytes) -> bool:
    """Whether a file has at least half of a source file's lines."""
    lines = {line.strip() for line in source.splitlines()} - {b""}
    shared = lines & {line.strip() for line in existing.splitlines()}
    return 2 * len(shared) >= len(lines) if lines else not existing.strip()


def _stamp(path: Path, data: bytes) -> None:
    """Put a checksum of the file into the microseconds of its modification time.

    A later run can then tell its own unedited output from a user's file, with no marker in the file or beside it.
    """
    now = time.time_ns()
    modified = now - (now - _checksum_ns(data)) % _SECOND_NS  # within the past second
    with contextlib.suppress(OSError):
        os.utime(os.path.realpath(path), ns=(now, modified))


def _has_stamp(path: Path, data: bytes) -> bool:
    return path.stat().st_mtime_ns % _SECOND_NS == _checksum_ns(data)


def _checksum_ns(data: bytes) -> int:
    # Never zero, which is what archives and file systems with whole seconds give.
    return (zlib.crc32(data) % 999_999 + 1) * 1000
