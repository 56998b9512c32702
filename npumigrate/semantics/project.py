"""The user's files in one run. Each is parsed when it is first needed, and kept while there is room."""

from __future__ import annotations

import ast
import os
from collections.abc import Collection
from pathlib import Path

from npumigrate.errors import NpumigrateError
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.dynamic_imports import added_to_sys_path
from npumigrate.semantics.import_paths import ImportPaths
from npumigrate.semantics.importers import ImporterSearch
from npumigrate.semantics.libraries import Libraries
from npumigrate.semantics.module import Module
from npumigrate.source.document import Document, is_notebook, read_bytes
from npumigrate.source.text import Source

# These bound memory and change no result. A character of source takes some 80 bytes once it is parsed and indexed.
_USUAL_CACHE_CHARACTERS = 1_000_000
_LARGEST_CACHE_CHARACTERS = 3_500_000


class Project:
    """`selected` holds the real paths of the files being migrated. Make one with `frameworks.names.new_project`."""

    def __init__(self, libraries: Libraries, selected: Collection[str] = ()) -> None:
        self.libraries = libraries
        self.selected = selected
        # Whether this run can put helper files beside scripts, and whether it does so for scripts that have none yet.
        self.writes_helpers = self.prefers_helpers = False
        self.paths = ImportPaths(libraries.never_local)
        self.importer_search = ImporterSearch(self)
        self._modules: dict[Path, Module | None] = {}
        self._opened: dict[Path, tuple[Document, Module]] = {}
        self._cached_characters = self._characters_before = self._largest_need = 0
        # Edited copies and notebooks, which no other file can import.
        self._temporary: list[Module] = []

    def trim(self) -> bool:
        """Between files, forget the parsed files if they have grown large. Returns whether it did."""
        for module in self._temporary:
            if module.path and self._modules.get(module.path) is module:
                del self._modules[module.path]  # a notebook that `load` has read
            module.release()
        self._temporary.clear()
        # A package whose files all import one another would otherwise be read again for each of them.
        self._largest_need = max(self._largest_need, self._cached_characters - self._characters_before)
        self._characters_before = self._cached_characters
        if self._cached_characters < min(_USUAL_CACHE_CHARACTERS + self._largest_need, _LARGEST_CACHE_CHARACTERS):
            return False
        for _, module in self._opened.values():
            module.release()
        self._modules.clear()
        self._opened.clear()
        self._cached_characters = self._characters_before = self._largest_need = 0
        return True

    def module_of(self, source: Source, path: Path | None) -> Module:
        """A module that lives until the next `trim`. `path` is a real path, with no links in it."""
        self._temporary.append(Module(source, path, self))
        return self._temporary[-1]

    def open(self, data: bytes, path: Path, on_disk: bool = True) -> tuple[Document, Module]:
        """Parse a file once, whether it is migrated first or read as a neighbour first."""
        real = Path(os.path.realpath(path)) if on_disk else None
        known = self._opened.get(real) if real else None
        if known and known[0].data == data:
            return known
        document = Document(data, is_notebook(path))
        if real is None or document.notebook or known:
            return document, self.module_of(document.source, real)
        self._cached_characters += len(document.source.text)
        self._opened[real] = document, Module(document.source, real, self)
        return self._opened[real]

    def load(self, path: Path) -> Module | None:
        """A file or package folder, or None if it cannot be read or parsed."""
        if path in self._opened:
            return self._opened[path][1]
        if path not in self._modules:
            try:
                if os.path.isdir(path):
                    self._modules[path] = Module(Source(""), path, self)
                else:
                    self._modules[path] = self.open(read_bytes(path), path)[1]
            except NpumigrateError:
                self._modules[path] = None
        return self._modules[path]

    def find(self, importer: Module, name: str, level: int = 0) -> Module | None:
        """The user's module that `import name` means in a file. `level` counts the dots of a relative import."""
        return _find(importer, "." * level + name)

    def submodule(self, package: Module, name: str) -> Module | None:
        """The module of this name in a package."""
        folder = package.path
        if folder and folder.name == "__init__.py":
            folder = folder.parent
        if folder is None or folder.suffix == ".py":
            return None
        path = self.paths.below(folder, [name])
        return self.load(path) if path else None

    def imported_paths(self, importer: Module) -> list[tuple[ast.alias, Path]]:
        """The user's files that the imports of a module run, each with its import. They are not parsed for this."""
        return _imported_paths(importer)


@per_module
def _find(importer: Module, name: str) -> Module | None:
    if importer.path is None:
        return None
    path = importer.project.paths.locate(importer.path, name, added_to_sys_path(importer))
    return importer.project.load(path) if path else None


@per_module
def _imported_paths(importer: Module) -> list[tuple[ast.alias, Path]]:
    if importer.path is None:
        return []
    paths, added = importer.project.paths, added_to_sys_path(importer)
    return [
        (alias, path)
        for alias, target in importer.import_targets.items()
        for path in paths.files_run_by(importer.path, target, added)
    ]
