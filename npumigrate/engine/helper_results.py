"""Adds the helper files that scripts import to the results of a run. Nothing here writes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from npumigrate.engine.files import FileResult
from npumigrate.engine.helper_text import HelperState, helper_bytes, helper_state
from npumigrate.errors import NpumigrateError
from npumigrate.source.document import read_bytes


def with_helper_files(results: Sequence[FileResult], for_copy: bool = False) -> list[FileResult]:
    """The results, and after them one for each helper that is missing or out of date.

    `for_copy` is for a run that writes every file to another place. It gets all the helpers that scripts import.
    """
    helpers: dict[str, FileResult] = {}
    for script in results:
        for name in script.helpers:
            path = helper_path(script, name, for_copy)
            if place_of(path) not in helpers:
                helpers[place_of(path)] = _helper_result(script, path)
    if not helpers:
        return list(results)
    # A helper that the run has found by itself keeps its place in the list.
    merged = []
    for result in results:
        helper = helpers.pop(place_of(result.path), None)
        merged.append(helper._replace(path=result.path) if helper else result)
    return merged + [helper for helper in helpers.values() if for_copy or helper.status != "unchanged"]


def helper_path(script: FileResult, name: str, for_copy: bool = False) -> Path:
    """A helper stands beside the file that a link leads to. A copy of a link is a real file, and has its own."""
    path = script.path
    if os.path.islink(path) and not for_copy:
        path = Path(os.path.realpath(path))
    return path.with_name(f"{name}.py")


def place_of(path: Path) -> str:
    """One spelling for an entry of a folder, however the folder was named."""
    return os.path.join(os.path.realpath(path.parent), path.name)


def _helper_result(script: FileResult, path: Path) -> FileResult:
    name = path.stem
    # Only for the copy of a link do the two differ.
    source = path if os.path.lexists(path) else helper_path(script, name)
    state = helper_state(source.parent, name)
    if state is HelperState.MISSING:
        return FileResult(path, "changed", b"", helper_bytes(name), is_new=True, helper_of=script.path)
    try:
        old = read_bytes(source)
    except NpumigrateError as error:
        return FileResult(path, "failed", error=str(error), helper_of=script.path)
    new = old
    if state is HelperState.OLDER:
        new = helper_bytes(name).replace(b"\n", b"\r\n") if b"\r\n" in old else helper_bytes(name)
    if source != path:
        return FileResult(path, "changed", b"", new, is_new=True, helper_of=script.path)
    return FileResult(path, "unchanged" if new == old else "changed", old, new, helper_of=script.path)
