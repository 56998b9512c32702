"""Where a script stands in its project, and which folder it expects to start in."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from npumigrate.semantics.module import Module
from npumigrate.staging.paths.accesses import Access, Role
from npumigrate.staging.paths.folders import Folder, folder_of, spelled
from npumigrate.staging.paths.result import WalkResult

# A project that was downloaded as an archive has no .git, but its top folder has one of these.
_TOP_FILES = ("README.md", "README.rst", "README", "readme.md", "LICENSE", "requirements.txt", ".gitignore")


class Layout(NamedTuple):
    """Both folders are relative to the script's own."""

    root: str = "."  # the top of the code that the script needs
    start: str = "."


def layout_of(module: Module, walk: WalkResult, earlier_start: str) -> Layout:
    """`earlier_start` stays if the disk no longer shows where the script starts, as after its data has moved to OBS."""
    if module.path is None or module.source.is_notebook:
        return Layout()
    folders = module.project.paths.folders_above(module.path.parent)
    if len(folders) == 1:
        return Layout()
    imported = [other.path for other in module.original.program.imported if other.path]
    code_levels = max((_levels_to(path, folders) for path in imported), default=0)
    # Without a marked root, a folder further up may belong to anything.
    is_marked = module.project.paths.root_of(module.path.parent) is not None
    candidates = folders if is_marked else folders[: max(code_levels, _levels_to_top(folders)) + 1]
    reads = _relative_reads(walk)
    start_levels = _levels_to_inputs(reads, candidates)
    if start_levels is None and _finds_a_file(reads, folders[1]):
        start_levels = 1
    if start_levels is None:
        start_levels = earlier_start.count("..")
    return Layout(_upwards(max(code_levels, start_levels)), _upwards(start_levels))


def _levels_to(file: Path, folders: list[Path]) -> int:
    return next((levels for levels, folder in enumerate(folders) if file.is_relative_to(folder)), 0)


def _levels_to_top(folders: list[Path]) -> int:
    tops = [level for level, folder in enumerate(folders) if any(os.path.isfile(folder / name) for name in _TOP_FILES)]
    return max(tops, default=0)


def _relative_reads(walk: WalkResult) -> dict[Access, Folder]:
    """The inputs whose paths depend on the working folder, each with its folder."""
    written = {access.path for access in walk.accesses if access.role is Role.WRITE}
    reads = {}
    for access in walk.accesses:
        if access.role in (Role.DATASET, Role.READ) and access.path not in written:
            folder = folder_of(access)
            if folder and Folder((folder.usual,)).is_below_start and not folder.starts_at_script:
                reads[access] = folder
    return reads


def _levels_to_inputs(reads: dict[Access, Folder], folders: list[Path]) -> int | None:
    """Returns how far up the nearest folder is from which a relative path that the script reads leads somewhere."""
    paths = {spelled(access) if folder.is_shared else folder.usual for access, folder in reads.items()}
    paths = {path for path in paths if not Folder((path,)).is_shared}
    for levels, base in enumerate(folders):
        if any(os.path.exists(base / path) for path in paths):
            return levels
    return None


def _finds_a_file(reads: dict[Access, Folder], base: Path) -> bool:
    """Whether a whole path such as `data/edges.csv` leads from there to a file, which is no accident."""
    return any(os.path.isfile(base / spelled(access)) for access, folder in reads.items() if not folder.is_shared)


def _upwards(levels: int) -> str:
    return "/".join([".."] * levels) or "."
