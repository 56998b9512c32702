"""Picks, from a folder, the files of one export of one run."""

from __future__ import annotations

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from npumigrate.errors import NpumigrateError
from npumigrate.profiling.msprof.table import NotATable, TableKind, open_table
from npumigrate.terminal import listed

_TABLE = re.compile(r"(op_summary|kernel_details|op_statistic|step_trace|aicpu)(.*)\.csv", re.IGNORECASE)
_ENDING = re.compile(r"(?P<ids>(?:_\d{1,10})*?)(?:_slice_(?P<slice>\d+))?(?:_(?P<stamp>\d{14}))?")
_RUN_FOLDER = re.compile(r"PROF_|JOB[A-Z0-9_]*$")
_OUTPUT_FOLDERS = ("host", "summary", "mindstudio_profiler_output")
_DEVICE_FOLDER = re.compile(r"device_\d+")


@dataclass(frozen=True)
class _File:
    path: Path
    table: str
    # Device, model and iteration numbers. None for a name that msprof did not give, such as a copy's.
    ids: tuple[str, ...] | None
    slice: int | None
    stamp: str

    @property
    def device(self) -> str:
        return next((part for part in self.path.parts[-3:-1] if _DEVICE_FOLDER.fullmatch(part)), "")

    @property
    def preference(self) -> tuple[object, ...]:
        """A sort key. Among the files of one table, the one with the greatest key is read."""
        native = self.table != "kernel_details"
        return (
            self.ids is not None,
            native,
            self.stamp,
            self.slice or 0,
            self.path.stat().st_mtime,
            self.path,
        )


def files_of_export(path: Path, notes: list[str]) -> dict[TableKind, list[Path]]:
    """The files to read, by table. What was left out, and why, is added to `notes`."""
    if not path.is_dir():
        with open_table(path) as table:
            if "_slice_" in path.name:
                notes.append("This is one slice of a larger table. Give its folder to read them all.")
            return {table.kind: [path]}
    by_kind: dict[TableKind, list[_File]] = defaultdict(list)
    for file in _newest_run(path, notes):
        if kind := _kind(file):
            by_kind[kind].append(file)
    chosen = {kind: _one_export(by_kind[kind], notes) for kind in get_args(TableKind) if kind in by_kind}
    if not chosen:
        raise NpumigrateError(f"{path} has no op_summary, kernel_details, op_statistic or step_trace table.")
    unread = [file.path for kind, files in by_kind.items() for file in files if file.path not in chosen[kind]]
    if unread:
        notes.append(f"Not added, being another export of the same run: {_listed(unread, path)}.")
    return chosen


def _kind(file: _File) -> TableKind | None:
    try:
        with open_table(file.path) as table:
            return table.kind
    except NotATable:
        # Other tables have names like these two, such as PyTorch's step_trace_time.csv.
        if file.table in ("step_trace", "aicpu"):
            return None
        raise


def _newest_run(root: Path, notes: list[str]) -> list[_File]:
    runs: dict[Path, list[_File]] = defaultdict(list)
    raw: set[Path] = set()
    for folder, names in _walk(root):
        run = _run_folder(folder, root)
        if folder.name == "data" and run != folder:
            raw.add(run)
        for name in names:
            if match := _TABLE.fullmatch(name):
                runs[run].append(_describe(folder / name, *match.groups()))
    if unexported := sorted(raw - runs.keys()):
        commands = "".join(
            f"\n  msprof --{stage}=on --output={shlex.quote(str(unexported[-1]))}" for stage in ("parse", "export")
        )
        message = f"{unexported[-1]} has not been exported yet. On a machine with CANN, run:{commands}"
        if not runs:
            raise NpumigrateError(message)
        notes.append(message)
    if not runs:
        return []
    *older, newest = sorted(runs, key=lambda run: _age(run, runs[run]))
    if older:
        notes.append(
            f"This folder holds {len(runs)} runs or ranks, and only the newest was read: "
            f"{_listed([newest], root)}. Name another to read it: {_listed(older[::-1], root)}."
        )
    return runs[newest]


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    def refuse(error: OSError) -> None:
        raise error

    for folder, subfolders, names in os.walk(root, onerror=refuse):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__"))]
        yield Path(folder), names


def _run_folder(folder: Path, root: Path) -> Path:
    """The folder of the run that `folder` belongs to, such as PROF_000001_*."""
    inside = [path for path in (*reversed(folder.parents), folder) if path.is_relative_to(root)]
    for path in inside:
        name = path.absolute().name
        # PyTorch keeps kernel_details.csv beside the PROF folder that it was made from.
        if _RUN_FOLDER.match(name) or name.endswith("_ascend_pt"):
            return path
    for path in inside:
        if _DEVICE_FOLDER.fullmatch(path.name) or path.name in _OUTPUT_FOLDERS:
            return path.parent
    return folder


def _describe(path: Path, table: str, ending: str) -> _File:
    match = _ENDING.fullmatch(ending)
    if not match:
        return _File(path, table.lower(), None, None, "")
    part = int(match["slice"]) if match["slice"] else None
    return _File(path, table.lower(), tuple(match["ids"].split("_")[1:]), part, match["stamp"] or "")


def _age(run: Path, files: list[_File]) -> tuple[object, ...]:
    started = re.search(r"_(\d{14})", run.name)
    stamp = started[1] if started else max(file.stamp for file in files)
    return stamp, max(file.path.stat().st_mtime for file in files), run


def _one_export(files: list[_File], notes: list[str]) -> list[Path]:
    files = sorted(files, key=lambda file: file.preference, reverse=True)
    # The old layouts have a folder for each device, each exported at its own time.
    newest_by_device = {file.device: file for file in reversed(files)}
    chosen: list[_File] = []
    for device, newest in sorted(newest_by_device.items()):
        if newest is files[0] or (device and files[0].device):
            chosen += _parts(newest, files, notes)
    return _without_copies(sorted((file.path for file in chosen), key=str))


def _parts(newest: _File, files: list[_File], notes: list[str]) -> list[_File]:
    """The files that make one table with the newest file: its slices, and those of other models or iterations."""
    if newest.ids is None:
        return [newest]
    siblings = [
        file
        for file in files
        if (file.path.parent, file.table) == (newest.path.parent, newest.table)
        and file.ids is not None
        and len(file.ids) == len(newest.ids)
        and (file.slice is None) == (newest.slice is None)
    ]
    parts = [file for file in siblings if file.stamp == newest.stamp]
    if newest.slice is not None:
        # A large table takes a while to write, so its earlier slices may have earlier stamps.
        for file in siblings[len(parts) :]:
            if (file.slice or 0) + 1 != parts[-1].slice:
                break
            parts.append(file)
        if missing := sorted(set(range(newest.slice)) - {file.slice for file in parts}):
            notes.append(f"Slice {missing[0]} of {newest.table} is missing, so the totals are too low.")
    return parts


def _without_copies(paths: list[Path]) -> list[Path]:
    """Files in one folder that start with the same row are copies, and only the first is kept."""
    if len(paths) == 1:
        return paths
    firsts: dict[object, Path] = {}
    for path in paths:
        with open_table(path) as table:
            firsts.setdefault((path.parent, *table.first_row()), path)
    return list(firsts.values())


def _listed(paths: list[Path], root: Path) -> str:
    return listed([os.path.relpath(path, root) for path in paths])
