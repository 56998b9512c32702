"""The user's other files: which one an import names, and which ones import a given file.

Where these are looked for depends only on a file's place on disk, never on the command line, so a file gets the same
result alone and with its folder.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from npumigrate.errors import NpumigrateError
from npumigrate.semantics.libraries import Libraries
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.signatures import dotted, package_of
from npumigrate.source.document import Document, is_notebook, read_bytes
from npumigrate.source.text import Source

_ROOT_MARKS = (".git", ".hg", "pyproject.toml", "setup.py")
_LEVELS_UP = 4
# A character of source takes some 80 bytes once it is parsed and indexed.
_CACHED_CHARACTERS = 1_000_000
_MOST_CHARACTERS = 3_500_000
_IMPORT_LINE = re.compile(rb"(?:^|[\r;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]*(\([^)]*|[\w., \t]*)", re.M)


class Project:
    """Reads neighbouring modules on demand. `selected` holds the real paths of the files being migrated."""

    def __init__(self, libraries: Libraries, selected: Collection[str] = ()) -> None:
        self.libraries = libraries
        self.selected = selected
        self._modules: dict[Path, Module | None] = {}
        self._opened: dict[Path, tuple[Document, Module]] = {}
        self._cached_characters = self._characters_before = self._largest_need = 0
        self._listings: dict[Path, tuple[frozenset[str], frozenset[str]]] = {}
        self._mentions: dict[Path, dict[bytes, list[Path]]] = {}

    def trim(self) -> bool:
        """Between files, forget what was read if that has grown large. Says whether it did."""
        # A package whose files all import one another would otherwise be read again for each of them.
        self._largest_need = max(self._largest_need, self._cached_characters - self._characters_before)
        self._characters_before = self._cached_characters
        if self._cached_characters < min(_CACHED_CHARACTERS + self._largest_need, _MOST_CHARACTERS):
            return False
        for cache in (self._modules, self._opened, self._listings, self._mentions):
            cache.clear()
        self._cached_characters = self._characters_before = self._largest_need = 0
        return True

    def module_of(self, source: Source, path: Path | None) -> Module:
        """`path` is a real path, with no links in it."""
        self._cached_characters += len(source.text)
        return Module(source, path, self)

    def open(self, data: bytes, path: Path, on_disk: bool = True) -> tuple[Document, Module]:
        """Parse a file once, whether it is migrated first or read as a neighbour first."""
        real = Path(os.path.realpath(path)) if on_disk else None
        known = self._opened.get(real) if real else None
        if known and known[0].data == data:
            return known
        document = Document(data, is_notebook(path))
        opened = document, self.module_of(document.source, real)
        if real and not document.notebook and real not in self._opened:
            self._opened[real] = opened
        return opened

    def load(self, path: Path) -> Module | None:
        """A file or package folder, or None if it cannot be read or parsed."""
        if path in self._opened:
            return self._opened[path][1]
        if path not in self._modules:
            try:
                is_folder = os.path.isdir(path)
                module = self.module_of(Source(""), path) if is_folder else self.open(read_bytes(path), path)[1]
                self._modules[path] = module
            except NpumigrateError:
                self._modules[path] = None
        return self._modules[path]

    def find(self, importer: Module, name: str, level: int = 0) -> Module | None:
        """The user's module that `import name` means in a file; `level` counts the dots of a relative import."""
        key = ("find", name, level)
        if key not in importer.memo:
            path = self._locate(importer, name, level)
            importer.memo[key] = self.load(path) if path else None
        found: Module | None = importer.memo[key]
        return found

    def submodule(self, package: Module, name: str) -> Module | None:
        if package.path is None or (package.path.suffix == ".py" and package.path.name != "__init__.py"):
            return None
        path = self._below(package.path.parent if package.path.suffix == ".py" else package.path, [name])
        return self.load(path) if path else None

    def imports(self, importer: Module, before: tuple[int, int] | None = None) -> list[tuple[ast.alias, Module]]:
        """The user's modules that a file imports (above a position), each with the import that names it."""
        paths = [(alias, path) for alias, path in _import_paths(importer) if not before or start_of(alias) < before]
        return [(alias, found) for alias, path in paths if (found := self.load(path))]

    def reachable(self, importer: Module) -> list[tuple[ast.alias, Module]]:
        """The user's modules that a file imports, directly or not, nearest first, each with the import to blame."""
        if "reachable" not in importer.memo:
            seen = {str(importer.path)}
            found = importer.memo["reachable"] = []
            pending: list[tuple[ast.alias | None, Module]] = [(None, importer)]
            for first, module in pending:
                for name, (alias, imported) in _direct_imports(module).items():
                    if name not in seen:
                        seen.add(name)
                        found.append((first or alias, imported))
                        pending.append(found[-1])
        reached: list[tuple[ast.alias, Module]] = importer.memo["reachable"]
        return reached

    def imported_files(self, path: Path) -> list[Path]:
        """The files of the user's that a script imports, directly or not."""
        script = self.load(Path(os.path.realpath(path)))
        modules = self.reachable(script) if script else ()
        return [module.path for _, module in modules if module.path and module.path.suffix == ".py"]

    def importers(self, module: Module) -> list[Module]:
        """The files nearby that import a module: in its folder, the folders above it, and their subfolders."""
        if module.path is None or module.source.is_notebook:
            return []
        if "importers" not in module.memo:
            word = os.fsencode(module.path.parent.name if module.path.stem == "__init__" else module.path.stem)
            paths = [path for folder in self._nearby(module.path) for path in self._mentioning(folder).get(word, [])]
            module.memo["importers"] = [
                candidate
                for path in paths
                if path != module.path and (candidate := self.load(path))
                if any(target == module.path for _, target in _import_paths(candidate))
            ]
        found: list[Module] = module.memo["importers"]
        return found

    def _nearby(self, path: Path) -> Iterator[Path]:
        above = self._folders_above(path)
        yield from above
        for folder in above[:2]:
            subfolders = sorted(self._listing(folder)[1])
            # Many subfolders side by side are separate projects, or data.
            if len(subfolders) <= 24:
                yield from (folder / name for name in subfolders if folder / name not in above)

    def _mentioning(self, folder: Path) -> dict[bytes, list[Path]]:
        """For each word in the import lines of a folder's files, the files that have it."""
        if folder not in self._mentions:
            mentions = self._mentions[folder] = {}
            for name in sorted(self._listing(folder)[0]):
                try:
                    data = read_bytes(folder / name)
                except NpumigrateError:
                    continue
                lines = b" ".join(b" ".join(match) for match in _IMPORT_LINE.findall(data))
                for word in set(re.findall(rb"\w+", lines)):
                    mentions.setdefault(word, []).append(folder / name)
        return self._mentions[folder]

    def _listing(self, folder: Path) -> tuple[frozenset[str], frozenset[str]]:
        """The Python files and the subfolders in a folder."""
        if folder not in self._listings:
            try:
                with os.scandir(folder) as listing:
                    entries = [
                        (entry.name, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir())
                        for entry in listing
                    ]
            except OSError:
                entries = []
            self._listings[folder] = (
                frozenset(name for name, is_folder in entries if not is_folder and name.endswith(".py")),
                frozenset(name for name, is_folder in entries if is_folder and not name.startswith(".")),
            )
        return self._listings[folder]

    def _folders_above(self, path: Path) -> list[Path]:
        """The file's folder and those above it, up to the project's root."""
        folders: list[Path] = []
        levels = 0
        for folder in path.parents:
            folders.append(folder)
            levels += "__init__.py" not in self._listing(folder)[0]
            if levels >= _LEVELS_UP or any(os.path.exists(folder / mark) for mark in _ROOT_MARKS):
                break
        return folders

    def _locate(self, importer: Module, name: str, level: int) -> Path | None:
        if importer.path is None:
            return None
        parts = name.split(".") if name else []
        if level:
            parents = importer.path.parents
            return self._below(parents[level - 1], parts) if level <= len(parents) else None
        if package_of(name) in self.libraries.never_local:
            return None
        if "roots" not in importer.memo:
            above = self._folders_above(importer.path)
            importer.memo["roots"] = [above[0], *_added_to_sys_path(importer), *above[1:]]
        found = [path for root in importer.memo["roots"] if (path := self._below(root, parts))]
        # As in Python, a bare folder counts only where no module of its name is found.
        return next((path for path in found if path.suffix == ".py" and path != importer.path), None) or next(
            (path for path in found if path.suffix != ".py" and self._holds_code(path)), None
        )

    def _holds_code(self, folder: Path) -> bool:
        files, subfolders = self._listing(folder)
        return bool(files) or any(self._listing(folder / name)[0] for name in sorted(subfolders)[:24])

    def _below(self, folder: Path, parts: list[str]) -> Path | None:
        for index, part in enumerate(parts):
            files, subfolders = self._listing(folder)
            is_package = part in subfolders and "__init__.py" in self._listing(folder / part)[0]
            if index == len(parts) - 1 and f"{part}.py" in files and not is_package:
                return folder / f"{part}.py"
            if part not in subfolders:
                return None
            folder = folder / part
        return folder / "__init__.py" if "__init__.py" in self._listing(folder)[0] else folder

    def paths_of(self, importer: Module, alias: ast.alias) -> Iterator[Path]:
        """The user's files that one import runs: packages on the way, and the module itself."""
        target = importer.import_target(alias).removesuffix("*")
        level = len(target) - len(target.lstrip("."))
        parts = [part for part in target.split(".") if part]
        for count in range(0 if level else 1, len(parts) + 1):
            path = self._locate(importer, ".".join(parts[:count]), level)
            if path and path.suffix == ".py":
                yield path


@per_module
def _import_paths(importer: Module) -> list[tuple[ast.alias, Path]]:
    aliases = importer.nodes(ast.alias)
    return [(alias, path) for alias in aliases for path in importer.project.paths_of(importer, alias)]


@per_module
def _direct_imports(importer: Module) -> dict[str, tuple[ast.alias, Module]]:
    """By path, each with the first import of it."""
    found: dict[str, tuple[ast.alias, Module]] = {}
    for alias, module in importer.project.imports(importer):
        found.setdefault(str(module.path), (alias, module))
    return found


def _added_to_sys_path(module: Module) -> Iterator[Path]:
    """A guess at the folders that a file adds, from the literal parts of the expression."""
    if module.path is None or "sys.path" not in module.source.text:
        return
    for call in (*module.calls_named("append"), *module.calls_named("insert")):
        if dotted(call.func) in ("sys.path.append", "sys.path.insert") and call.args:
            literals = [node for node in ast.walk(call.args[-1]) if isinstance(node, ast.Constant)]
            literals.sort(key=lambda node: (node.lineno, node.col_offset))
            parts = [node.value.replace("\\", "/").strip("/") for node in literals if isinstance(node.value, str)]
            if parts and "\0" not in "".join(parts):
                for base in module.path.parents[:2]:
                    yield Path(os.path.normpath(base.joinpath(*parts)))
