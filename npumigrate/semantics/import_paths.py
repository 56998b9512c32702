"""Finds the file on disk that an import names.

The answer depends only on where the importing file is, and never on the command line. So a file gets the same result
alone and with its folder.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

_ROOT_MARKS = (".git", ".hg", "pyproject.toml", "setup.py")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
# Where no folder is marked as the root, an import is looked for in this many folders that are not packages.
_UNMARKED_LEVELS = 4


class Listing(NamedTuple):
    files: frozenset[str] = frozenset()  # only Python files and notebooks
    subfolders: frozenset[str] = frozenset()
    links: frozenset[str] = frozenset()  # the files and subfolders that are symbolic links
    size: int = 0  # the number of entries of any kind
    is_environment: bool = False
    is_readable: bool = True

    @property
    def is_package(self) -> bool:
        return "__init__.py" in self.files

    @property
    def has_python(self) -> bool:
        return any(name.endswith(".py") for name in self.files)


class ImportPaths:
    """Lists each folder once. It keeps only names, so it can live for a whole run."""

    def __init__(self, never_local: Collection[str]) -> None:
        self._never_local = never_local
        self._listings: dict[Path, Listing] = {}
        self._roots: dict[Path, Path | None] = {}
        self._above: dict[Path, list[Path]] = {}
        self._holds_code: dict[Path, bool] = {}

    def listing(self, folder: Path) -> Listing:
        if folder not in self._listings:
            self._listings[folder] = _list(folder)
        return self._listings[folder]

    def root_of(self, folder: Path) -> Path | None:
        """The nearest folder, this one included, that is marked as a project's root."""
        unmarked = []
        root = None
        for current in (folder, *folder.parents):
            if current in self._roots:
                root = self._roots[current]
                break
            unmarked.append(current)
            if any(os.path.exists(os.path.join(current, mark)) for mark in _ROOT_MARKS):
                root = current
                break
        self._roots.update(dict.fromkeys(unmarked, root))
        return root

    def folders_above(self, folder: Path) -> list[Path]:
        """The folders in which the imports of a folder's files are looked for: itself, then those above it."""
        if folder not in self._above:
            root = self.root_of(folder)
            folders = self._above[folder] = []
            levels = 0
            for current in (folder, *folder.parents):
                folders.append(current)
                if root is None and not self.listing(current).is_package:
                    levels += 1
                if current == root or levels == _UNMARKED_LEVELS:
                    break
        return self._above[folder]

    def import_folders(self, folder: Path) -> list[Path]:
        """`folders_above`, and then the root's `src`, from which a project may install its packages."""
        folders = self.folders_above(folder)
        root = self.root_of(folder)
        if root and "src" in self.listing(root).subfolders and root / "src" not in folders:
            return [*folders, root / "src"]
        return folders

    def locate(self, importer: Path, name: str, added: Sequence[Path] = ()) -> Path | None:
        """The file or bare folder that a name such as "a.b" or "..a" means. `added` holds additions to `sys.path`."""
        level, parts = split_name(name)
        if level:
            parents = importer.parents
            return self.below(parents[level - 1], parts) if level <= len(parents) else None
        if not parts or parts[0] in self._never_local:
            return None
        own, *above = self.import_folders(importer.parent)
        folders = []
        for root in (own, *added, *above):
            path = self.below(root, parts)
            if path is None or path == importer:
                continue
            if path.suffix == ".py":
                return path
            folders.append(path)
        # As in Python, a bare folder counts only where no module of its name is found.
        return next(filter(self._has_code, folders), None)

    def files_run_by(self, importer: Path, target: str, added: Sequence[Path] = ()) -> list[Path]:
        """The files that an import of a dotted name runs: the packages on the way, and the module itself."""
        level, parts = split_name(target)
        first = 0 if level else 1
        names = ["." * level + ".".join(parts[:count]) for count in range(first, len(parts) + 1)]
        paths = [self.locate(importer, name, added) for name in names]
        return [path for path in paths if path and path.suffix == ".py"]

    def below(self, folder: Path, parts: Sequence[str]) -> Path | None:
        """The file or bare folder that the parts of a dotted name lead to from a folder."""
        for number, part in enumerate(parts, 1):
            listing = self.listing(folder)
            is_folder = part in listing.subfolders
            is_file = number == len(parts) and f"{part}.py" in listing.files
            if is_file and not (is_folder and self.listing(folder / part).is_package):
                return self._child(folder, f"{part}.py")
            if not is_folder:
                return None
            folder = self._child(folder, part)
        return folder / "__init__.py" if self.listing(folder).is_package else folder

    def _child(self, folder: Path, name: str) -> Path:
        """A file has one path, however many links lead to it."""
        return Path(os.path.realpath(folder / name)) if name in self.listing(folder).links else folder / name

    def _has_code(self, folder: Path) -> bool:
        """Whether a folder has Python files at any depth. One without them, such as `data/`, is not a package."""
        if folder not in self._holds_code:
            self._holds_code[folder] = False
            pending = [folder]
            for current in pending:
                listing = self.listing(current)
                if listing.has_python:
                    self._holds_code[folder] = True
                    break
                pending += [current / name for name in listing.subfolders - listing.links if name.isidentifier()]
        return self._holds_code[folder]


def split_name(name: str) -> tuple[int, list[str]]:
    """The number of leading dots of an imported name, and its words. "..a.b.*" gives 2 and ["a", "b"]."""
    level = len(name) - len(name.lstrip("."))
    return level, [part for part in name.split(".") if part not in ("", "*")]


def _list(folder: Path) -> Listing:
    files, subfolders, links = [], [], []
    size, is_environment = 0, False
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                size += 1
                name = entry.name
                if name in _ENVIRONMENT_MARKS:
                    is_environment = True
                if name.startswith("."):
                    continue
                is_folder = entry.is_dir(follow_symlinks=False)
                if entry.is_symlink():
                    links.append(name)
                    is_folder = os.path.isdir(entry)
                if is_folder:
                    subfolders.append(name)
                elif name.endswith((".py", ".ipynb")):
                    files.append(name)
    except OSError:
        return Listing(is_readable=False)
    return Listing(frozenset(files), frozenset(subfolders), frozenset(links), size, is_environment)
