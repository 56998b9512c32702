"""What `from x import *` brings into a file."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from npumigrate.semantics.caching import per_module
from npumigrate.semantics.signatures import package_of

if TYPE_CHECKING:
    from npumigrate.semantics.module import Module


def star_source(module: Module, star: ast.alias) -> Module | None:
    """The user's module that a star import reads, or None for a library."""
    statement = module.parent(star)
    assert isinstance(statement, ast.ImportFrom)
    return module.project.find(module, statement.module or "", statement.level)


@per_module
def star_names(module: Module, star: ast.alias) -> frozenset[str]:
    """The names that a star import is known to bind."""
    names: set[str] = set()
    pending = [(module, star)]
    seen = {module.path}
    for importer, alias in pending:
        source = star_source(importer, alias)
        if source is None:
            names.update(module.project.libraries.star_names.get(_starred_name(importer, alias), ()))
        elif source.path not in seen:
            seen.add(source.path)
            listed = _listed_in_all(source)
            if listed is None:
                names.update(name for name in source.index.top.bindings if not name.startswith("_"))
                pending += [(source, inner) for inner in source.index.star_imports]
            else:
                names.update(listed)
    return frozenset(names)


@per_module
def starred_libraries(module: Module) -> list[str]:
    """The libraries that an otherwise unbound name may come from. General ones count only if there is no other."""
    found: dict[str, None] = {}
    pending = [module]
    seen = {module.path}
    for importer in pending:
        for star in importer.index.star_imports:
            source = star_source(importer, star)
            if source is None:
                found[_starred_name(importer, star)] = None
            elif source.path not in seen:
                seen.add(source.path)
                pending.append(source)
    libraries = module.project.libraries
    names = [name for name in found if name not in libraries.star_names]
    return [name for name in names if package_of(name) not in libraries.general] or names


def _starred_name(module: Module, star: ast.alias) -> str:
    return module.import_target(star).removesuffix(".*")


def _listed_in_all(module: Module) -> list[str] | None:
    values = [module.assigned_value(binding.node) for binding in module.index.top.bindings.get("__all__", [])]
    if len(values) != 1 or not isinstance(values[0], ast.List | ast.Tuple):
        return None
    return [str(item.value) for item in values[0].elts if isinstance(item, ast.Constant)]
