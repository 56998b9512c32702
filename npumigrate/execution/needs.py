"""Reads what a program imports: well-known packages, and its own packages in the folders above the script."""

from __future__ import annotations

import ast
import os
import re
import stat
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from npumigrate.errors import NpumigrateError
from npumigrate.execution.invocation import Invocation
from npumigrate.execution.runtime.known_packages import KnownPackage, known_packages, package_for_module
from npumigrate.execution.runtime.pins import project_requirements
from npumigrate.frameworks.names import new_project
from npumigrate.semantics.dynamic_imports import added_to_sys_path, imports_by_name, places_imported
from npumigrate.semantics.module import Module


class _Import(NamedTuple):
    module: Module
    name: str
    is_under_try: bool


class ProgramImports:
    def __init__(self, invocation: Invocation, *versions: Mapping[Path, bytes]) -> None:
        """Each of `versions` has files that run in place of those on disk. With none, the files on disk run."""
        self._project = new_project()
        self._args = invocation.args
        script = Path(os.path.realpath(invocation.script))
        # The folder that Python itself puts on the import path.
        self._first_folder = invocation.cwd if invocation.module else script.parent
        self.folders = self._project.paths.folders_above(script.parent)
        self._import_folders = self._project.paths.import_folders(script.parent)
        self._modules = self._read(versions or ({script: script.read_bytes()},))
        self._imports = [found for module in self._modules for found in _imports_of(module)]
        self.names = {found.name for found in self._imports}
        self.names.update(self._older_calls())

    def _older_calls(self) -> Iterator[str]:
        """The calls that need an older package. `keras.layers.merge` was a function, and is a module now."""
        for package in known_packages().values():
            for call in (name for name in package.older_imports if name.endswith("()")):
                if any(module.calls_to({call.removesuffix("()")}) for module in self._modules):
                    yield call

    def _read(self, versions: tuple[Mapping[Path, bytes], ...]) -> list[Module]:
        modules = []
        for files in versions:
            for path, content in files.items():
                try:
                    modules.append(self._project.open(content, path)[1])
                except (NpumigrateError, RecursionError):
                    continue  # Python reports it, if the file is ever imported.
        seen = {module.path for module in modules}
        for module in modules:
            for other in self._imported_by(module):
                if other.path not in seen:
                    seen.add(other.path)
                    modules.append(other)
        return modules

    def _imported_by(self, module: Module) -> list[Module]:
        literal = [imported for imported in imports_by_name(module) if not imported.is_computed]
        by_name = [self._project.load(path) for imported in literal for path in places_imported(module, imported)]
        return [*(other for _, other in module.program.direct_imports), *filter(None, by_name)]

    def packages(self) -> list[KnownPackage]:
        """The well-known packages that the program imports, or that its calls need."""
        needed = set()
        for found in self._imports:
            package = package_for_module(found.name)
            if package and not self._is_own(found):
                needed.add(package.name)
        imported = {_top_level(name) for name in self.names}
        for package in known_packages().values():
            for library, _, function in (call.partition(".") for call in package.calls):
                if library in imported and any(module.calls_named(function) for module in self._modules):
                    needed.add(package.name)
            for library, _, pattern in (text.partition(":") for text in package.texts):
                if library in imported and any(re.search(pattern, text) for text in self._texts):
                    needed.add(package.name)
        return [known_packages()[name] for name in sorted(needed)]

    def listed_packages(self) -> dict[str, str]:
        """For each imported module that is not well known, the requirement of that name in the project's own lists."""
        requirements = project_requirements(self.folders)
        listed = {}
        for found in self._imports:
            module = _top_level(found.name)
            name = canonicalize_name(module)
            if name in requirements and not (found.is_under_try or package_for_module(module) or self._is_own(found)):
                listed[module] = name + requirements[name]
        return listed

    @cached_property
    def _texts(self) -> list[str]:
        """The program's arguments, and its string literals."""
        constants = (node.value for module in self._modules for node in module.nodes(ast.Constant))
        return [*self._args, *(value for value in constants if isinstance(value, str))]

    def _is_own(self, found: _Import) -> bool:
        """Whether a file of the project has the name of a well-known package. A bare folder never hides a package."""
        name = _top_level(found.name)
        return self._is_on_path(name, found.module) or self.root_for(name) is not None

    def _is_on_path(self, name: str, importer: Module) -> bool:
        paths = (self._project.paths.below(folder, [name]) for folder in self._path_of(importer))
        return any(path and path.suffix == ".py" for path in paths)

    def _path_of(self, importer: Module) -> list[Path]:
        return [self._first_folder, *added_to_sys_path(self._modules[0]), *added_to_sys_path(importer)]

    def roots(self) -> dict[str, Path]:
        """For each imported name that only a folder above the script has, that folder."""
        roots = {}
        for found in self._imports:
            name = _top_level(found.name)
            # A script that works without a module must not get one by accident.
            if found.is_under_try or name in roots:
                continue
            folders = self._path_of(found.module)
            is_on_path = any(self._has_code(folder, name, found.module) for folder in folders)
            if not is_on_path and (root := self.root_for(name)):
                roots[name] = root
        return roots

    def root_for(self, name: str) -> Path | None:
        """The nearest of the script's folders that has the project's own module or package of this name."""
        if name in self._project.libraries.never_local or not self._modules:
            return None
        for folder in self._import_folders:
            if folder == self._first_folder or not self._has_code(folder, name, self._modules[0]):
                continue
            if _is_open_to_all(folder) and folder / name not in self.folders:
                continue
            # Tutorials name folders and files after the library that they show, as in gym/cartpole.py.
            if package_for_module(name) and not _has_content(folder / name / "__init__.py"):
                continue
            return folder
        return None

    def _has_code(self, folder: Path, name: str, importer: Module) -> bool:
        path = self._project.paths.below(folder, [name])
        if path is None or path.suffix == ".py":
            return path is not None
        return importer.path is not None and self._project.paths.locate(importer.path, name, [folder]) == path


def _imports_of(module: Module) -> list[_Import]:
    found = [
        _Import(module, name, any(isinstance(node, ast.Try) for node in module.ancestors(alias)))
        for alias, name in module.import_targets.items()
    ]
    found += [_Import(module, imported.name, False) for imported in imports_by_name(module)]
    return [one for one in found if _top_level(one.name)]


def _top_level(name: str) -> str:
    """Empty for a relative import."""
    return name.partition(".")[0]


def _is_open_to_all(folder: Path) -> bool:
    """True for a folder such as /tmp, whose files may be anyone's."""
    return bool(folder.stat().st_mode & stat.S_ISVTX)


def _has_content(file: Path) -> bool:
    return file.is_file() and file.stat().st_size > 0
