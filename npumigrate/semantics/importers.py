"""Searches a project for the files that import a given file.

Parsing every file would be slow, so a scan of the text picks the files that might have such an import. Their syntax
trees then decide. Each file is scanned once and each import is resolved once, however many files are asked about.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from npumigrate.errors import NpumigrateError
from npumigrate.semantics.dynamic_imports import IMPORT_FUNCTIONS, added_to_sys_path, imports_by_name, places_imported
from npumigrate.semantics.import_paths import split_name
from npumigrate.source.document import is_notebook, read_bytes
from npumigrate.source.encoding import decode_text

if TYPE_CHECKING:
    from npumigrate.semantics.project import Project


class Extent(NamedTuple):
    """How much of a folder tree is searched."""

    files: int  # Python files and notebooks
    entries: int  # files and folders of any kind


# In a larger project only the part near the file is searched, and whether there are more importers is unknown.
PROJECT_EXTENT = Extent(files=5_000, entries=200_000)
# The folders beside a project that has no root mark are usually other projects, so they get a shorter look.
_NEIGHBOURS_EXTENT = Extent(files=500, entries=10_000)
_ONE_FOLDER = Extent(files=0, entries=0)

_NOT_THE_USERS = frozenset(("__pycache__", "__MACOSX", "node_modules", "site-packages", "dist-packages"))
_IMPORT = re.compile(r"import\b(?:[ \t]|\\\r?\n?)*(\((?:[^)#]|#[^\r\n]*)*|(?:[\w., \t]|\\\r?\n?)*)")
_FROM = re.compile(r"from(?:[ \t]|\\\r?\n?)*([\w.]+)(?:[ \t]|\\\r?\n?)*\Z")
_LONGEST_FROM = 400


class Importers(NamedTuple):
    paths: list[Path]
    is_complete: bool


class _Scan(NamedTuple):
    """What the text of a file suggests. Comments and strings can add to this, so it is never the final answer."""

    targets: frozenset[str]  # "a.b" for `from a import b`
    mentions_sys_path: bool
    mentions_import_function: bool


class ImporterSearch:
    """It keeps only paths and names, so it can live for a whole run."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._paths = project.paths
        self._areas: dict[tuple[Path, Extent], _Area] = {}
        self._scans: dict[Path, _Scan | None] = {}
        self._added: dict[Path, list[Path]] = {}
        self._found: dict[Path, Importers] = {}

    def importers_of(self, path: Path) -> Importers:
        if path not in self._found:
            self._found[path] = self._search(path)
        return self._found[path]

    def _search(self, path: Path) -> Importers:
        above = self._paths.folders_above(path.parent)
        own_folders = self._own_folders(above)
        if own_folders:
            area = self._largest_area(own_folders)
            is_complete = area.is_whole and area.top == own_folders[-1]
        else:
            area = self._area(path.parent, _ONE_FOLDER)
            is_complete = True
        candidates = set(area.candidates(path))
        for folder in above[above.index(area.top) + 1 :]:
            is_next_door = bool(own_folders) and folder == own_folders[-1].parent and not _is_shared(folder)
            candidates |= self._area(folder, _NEIGHBOURS_EXTENT if is_next_door else _ONE_FOLDER).candidates(path)
        candidates.discard(path)
        importers = []
        for candidate in sorted(candidates, key=lambda other: (_distance(path, other), other)):
            module = None if is_notebook(candidate) else self._project.load(candidate)
            if module is None:
                is_complete = False
            elif any(target == path for _, target in self._project.imported_paths(module)):
                importers.append(candidate)
        return Importers(importers, is_complete and not area.may_hide_an_importer(path))

    def _own_folders(self, above: list[Path]) -> list[Path]:
        """The folders that belong to the project, from the file's own upwards.

        They end at the root mark. Without one, they end below the first folder that has no Python file.
        """
        root = self._paths.root_of(above[0])
        if root and not _is_shared(root):
            return above
        folders: list[Path] = []
        for folder in above:
            if _is_shared(folder) or (folders and not self._paths.listing(folder).has_python):
                break
            folders.append(folder)
        return folders

    def _largest_area(self, folders: list[Path]) -> _Area:
        """The outermost of these folder trees that can be searched whole, or else the innermost."""
        for folder in reversed(folders):
            area = self._area(folder, PROJECT_EXTENT)
            if area.is_whole:
                break
        return area

    def _area(self, top: Path, extent: Extent) -> _Area:
        if (top, extent) not in self._areas:
            self._areas[top, extent] = _Area(self._project, top, extent)
        return self._areas[top, extent]

    def scan(self, path: Path) -> _Scan | None:
        """None for a file that cannot be read."""
        if path not in self._scans:
            self._scans[path] = _scan(path)
        return self._scans[path]

    def added_folders(self, path: Path, target: str) -> list[Path]:
        """What a file adds to `sys.path`. It is parsed only if that can matter for an import of `target`."""
        scan = self.scan(path)
        level, parts = split_name(target)
        if scan is None or not scan.mentions_sys_path or level:
            return []
        if f"{parts[0]}.py" in self._paths.listing(path.parent).files:
            return []
        if path not in self._added:
            module = self._project.load(path)
            self._added[path] = added_to_sys_path(module) if module else []
        return self._added[path]


class _Area:
    """The Python files and notebooks in one folder tree, and what they import."""

    def __init__(self, project: Project, top: Path, extent: Extent) -> None:
        self.top = top
        self.is_whole = True
        self._project = project
        self._search = project.importer_search
        self._files: list[Path] = []
        self._has_unreadable_folder = False
        self._candidates: defaultdict[Path, set[Path]] = defaultdict(set)
        # Imports that lead to none of the user's files, by their words. They may work through PYTHONPATH.
        self._unresolved: defaultdict[tuple[str, ...], set[Path]] = defaultdict(set)
        self._walk(extent)

    def _walk(self, extent: Extent) -> None:
        pending = [self.top]
        entries = 0
        for folder in pending:
            if len(self._files) > extent.files or entries > extent.entries:
                self.is_whole = False
                return
            listing = self._project.paths.listing(folder)
            entries += listing.size
            if not listing.is_readable:
                self._has_unreadable_folder = True
            if not listing.is_environment or folder == self.top:
                self._files += [folder / name for name in sorted(listing.files)]
                pending += [folder / name for name in sorted(listing.subfolders - listing.links - _NOT_THE_USERS)]

    def candidates(self, path: Path) -> set[Path]:
        """The files whose text looks like an import of `path`."""
        for importer, target in self._imports_by_word.pop(_module_words(path)[-1], ()):
            self._resolve(importer, target)
        return self._candidates.get(path, set())

    def may_hide_an_importer(self, path: Path) -> bool:
        """Whether a file here might import `path` in a way that cannot be followed. Call `candidates` first."""
        if self._has_unreadable_folder or self._has_unreadable_file:
            return True
        words = _module_words(path)
        for start in range(len(words)):
            name = words[start:]
            if any(self._really_imports(other, name) for other in self._unresolved.get(name, ()) if other != path):
                return True
            if self._reached_by_name.get(name, set()) - {path}:
                return True
        return any(self._reached_by_name.get(place, set()) - {path} for place in (path, *self._search_roots(path)))

    def _search_roots(self, path: Path) -> Iterator[Path]:
        """The folders from which a computed name may reach a file: through packages, and at most one plain folder."""
        plain_folders = 0
        for folder in path.parents:
            yield folder
            if not self._project.paths.listing(folder).is_package:
                plain_folders += 1
            if plain_folders > 1:
                return

    @cached_property
    def _has_unreadable_file(self) -> bool:
        return any(self._search.scan(path) is None and os.path.isfile(path) for path in self._files)

    @cached_property
    def _imports_by_word(self) -> dict[str, list[tuple[Path, str]]]:
        """The imports that are not resolved yet, under each word of the imported name."""
        imports: defaultdict[str, list[tuple[Path, str]]] = defaultdict(list)
        for path in self._files:
            scan = self._search.scan(path)
            if scan is None:
                continue
            for target in scan.targets:
                level, words = split_name(target)
                if 0 < level <= len(path.parents):
                    words.append(path.parents[level - 1].name)
                elif not words or words[0] in self._project.libraries.never_local:
                    continue
                for word in words:
                    imports[word].append((path, target))
        return imports

    def _resolve(self, importer: Path, target: str) -> None:
        paths = self._project.paths
        files = paths.files_run_by(importer, target, self._search.added_folders(importer, target))
        for file in files:
            self._candidates[file].add(importer)
        if not files:
            for name in _prefixes(target):
                self._unresolved[name].add(importer)

    def _really_imports(self, importer: Path, name: tuple[str, ...]) -> bool:
        module = self._project.load(importer)
        return module is None or any(name in _prefixes(target) for target in module.import_targets.values())

    @cached_property
    def _reached_by_name(self) -> dict[Path | tuple[str, ...], set[Path]]:
        """The files, folders and unresolved names that `importlib` may load, each with the files that ask for it."""
        reached: defaultdict[Path | tuple[str, ...], set[Path]] = defaultdict(set)
        for path in self._files:
            scan = self._search.scan(path)
            if scan is None or not scan.mentions_import_function:
                continue
            module = self._project.load(path)
            if module is None:
                reached[path.parent].add(path)
                continue
            for imported in imports_by_name(module):
                places = places_imported(module, imported)
                for place in places or _prefixes(imported.name):
                    reached[place].add(path)
        return reached


def _scan(path: Path) -> _Scan | None:
    try:
        data = read_bytes(path)
    except NpumigrateError:
        return None
    try:
        text = data.decode() if data.isascii() else decode_text(data)
    except NpumigrateError:
        text = data.decode(errors="replace")
    return _Scan(
        targets=frozenset(_import_targets(text.replace("\\n", "\n") if is_notebook(path) else text)),
        mentions_sys_path="sys.path" in text,
        mentions_import_function=any(function in text for function in IMPORT_FUNCTIONS),
    )


def _import_targets(text: str) -> Iterator[str]:
    for match in _IMPORT.finditer(text):
        origin = _FROM.search(text, max(match.start() - _LONGEST_FROM, 0), match.start())
        prefix = ""
        if origin:
            yield origin[1]
            prefix = origin[1] if origin[1].endswith(".") else f"{origin[1]}."
        for item in re.sub(r"#[^\r\n]*|[(\\]", " ", match[1]).split(","):
            if words := item.split():
                yield prefix + words[0]


def _module_words(path: Path) -> tuple[str, ...]:
    """The longest dotted name that a file could be imported by, as words."""
    return path.parent.parts if path.stem == "__init__" else (*path.parent.parts, path.stem)


def _prefixes(target: str) -> list[tuple[str, ...]]:
    """The modules that an absolute import of "a.b" runs: ("a",) and ("a", "b")."""
    level, words = split_name(target)
    return [] if level else [tuple(words[:count]) for count in range(1, len(words) + 1)]


def _distance(path: Path, other: Path) -> int:
    """The number of folders between two files."""
    return len(set(path.parents) ^ set(other.parents))


def _is_shared(folder: Path) -> bool:
    """Whether a folder holds unrelated things, like the home folder, and so is no project."""
    return folder == folder.parent or folder.name.lower() in ("tmp", "temp") or str(folder) == os.path.expanduser("~")
