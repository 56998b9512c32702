"""Which of the user's files run together with a given file. Rules reach this as `module.program`."""

from __future__ import annotations

import ast
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from npumigrate.semantics.dynamic_imports import imports_by_name, places_imported
from npumigrate.semantics.entry import is_entry_script
from npumigrate.semantics.importers import Importers

if TYPE_CHECKING:
    from npumigrate.semantics.module import Module


class Answer(Enum):
    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"

    def __bool__(self) -> NoReturn:
        raise TypeError("compare an Answer with `is`, and decide what UNKNOWN means")


class Program:
    """The files around one module. Every list has the nearest files first, and none has a file twice.

    If train.py imports model.py and data.py, and model.py imports layers.py, then for model.py:

        imported    layers
        importers   train
        scripts     train
        related     model, layers, train
        files       model, layers, train, data

    Other files are seen as they are on disk, without this run's edits. The lists are shared: do not change them.
    """

    def __init__(self, module: Module) -> None:
        self._module = module

    # What the module imports

    @cached_property
    def direct_imports(self) -> list[tuple[ast.alias, Module]]:
        """Each import of one of the user's files, with that file. A file that is imported twice is listed twice."""
        project = self._module.project
        loaded = [(alias, project.load(path)) for alias, path in project.imported_paths(self._module)]
        return [(alias, other) for alias, other in loaded if other]

    @cached_property
    def imported_through(self) -> list[tuple[ast.alias, Module]]:
        """The files that the module imports, directly or not, each with the module's own import that leads to it."""
        found: list[tuple[ast.alias, Module]] = []
        seen = {self._module.path}
        pending = list(self.direct_imports)
        for alias, other in pending:
            if other.path not in seen:
                seen.add(other.path)
                found.append((alias, other))
                pending += [(alias, inner) for _, inner in other.program.direct_imports]
        return found

    @cached_property
    def imported(self) -> list[Module]:
        """The files that the module imports, directly or not."""
        return [other for _, other in self.imported_through]

    # What imports the module

    @cached_property
    def direct_importers(self) -> list[Module]:
        """The files that have an import of the module."""
        modules = map(self._module.project.load, self._search.paths)
        return [other for other in modules if other]

    @cached_property
    def _search(self) -> Importers:
        module = self._module
        if module.path is None or module.source.is_notebook:
            return Importers([], is_complete=True)
        return module.project.importer_search.importers_of(module.path)

    @cached_property
    def importers(self) -> list[Module]:
        """The files that import the module, directly or not."""
        found = [self._module]
        seen = {self._module.path}
        for current in found:
            for importer in current.program.direct_importers:
                if importer.path not in seen:
                    seen.add(importer.path)
                    found.append(importer)
        return found[1:]

    @cached_property
    def scripts(self) -> list[Module]:
        """The entry scripts that run the module. The module itself is the first, if it is one."""
        return [other for other in (self._module, *self.importers) if is_entry_script(other)]

    @cached_property
    def is_imported(self) -> Answer:
        """Whether another file imports the module. UNKNOWN if none was found, but the search could have missed one."""
        path = self._module.path
        if (path and path.name == "__init__.py") or self._search.paths:
            return Answer.YES
        return Answer.NO if self._search.is_complete else Answer.UNKNOWN

    @property
    def is_surely_imported(self) -> bool:
        """Ask this before leaving out an edit that a script needs."""
        return self.is_imported is Answer.YES

    @property
    def may_be_imported(self) -> bool:
        """Ask this before an edit that importers could notice, such as a new global name or a star import."""
        return self.is_imported is not Answer.NO

    # Both directions

    @cached_property
    def related(self) -> list[Module]:
        """The module, then what it imports, then what imports it."""
        return _each_once([self._module, *self.imported, *self.importers])

    @cached_property
    def files(self) -> list[Module]:
        """Every file that may share a process with the module: `related`, then all that its importers import."""
        found = list(self.related)
        seen = {other.path for other in found}
        for current in found:
            for _, other in current.program.direct_imports:
                if other.path not in seen:
                    seen.add(other.path)
                    found.append(other)
        return found

    @cached_property
    def is_complete(self) -> bool:
        """False if `files` may lack a file, so that finding nothing in them does not prove that there is nothing."""
        if not all(other.program._search.is_complete for other in (self._module, *self.importers)):
            return False
        return all(other.program._has_readable_imports for other in self.files)

    @cached_property
    def _has_readable_imports(self) -> bool:
        """False if the module imports a file that cannot be parsed, or may import one of the user's by name."""
        module = self._module
        if len(self.direct_imports) < len(module.project.imported_paths(module)):
            return False
        return not any(places_imported(module, imported) for imported in imports_by_name(module))

    def is_left_out(self, other: Module) -> bool:
        """Whether a file is one that this run does not write, because it was not named on the command line."""
        return other.path is not None and str(other.path) not in self._module.project.selected


def _each_once(modules: list[Module]) -> list[Module]:
    by_path: dict[Path | None, Module] = {}
    for module in modules:
        by_path.setdefault(module.path, module)
    return list(by_path.values())
