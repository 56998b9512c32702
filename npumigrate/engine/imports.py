"""How a fix spells a library's name, and the import statements that make those spellings valid."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from npumigrate.engine import placement, statements
from npumigrate.engine.edits import Edit, Order, Unfixable
from npumigrate.engine.placement import Place
from npumigrate.frameworks.imports import npu_imports
from npumigrate.frameworks.names import NPU_INIT, NPU_PACKAGES, TENSORFLOW_PACKAGES, canonical, package_of
from npumigrate.semantics.bindings import always_precedes, top_level
from npumigrate.semantics.call_graph import is_conditional
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import FUNCTIONS, end_of, index_in, start_of
from npumigrate.semantics.values import Value
from npumigrate.staging.block import find_block


class Import(NamedTuple):
    place: Place
    package: str | None  # None for `import name`
    name: str
    alias: str | None = None


Spelling = tuple[str, Import | None]


def npu_name(module: Module, name: str, at: ast.AST) -> Spelling:
    """A name of `npu_bridge.npu_init`. An entry script gets the star import, and other files the name alone."""
    target = canonical(f"{NPU_INIT}.{name}")
    own = npu_imports(module)
    loaded = [alias for alias in own if _has_run(module, alias, at)]
    if loaded and (spelling := _bound_spelling(module, target, name, at)):
        return spelling, None
    if not loaded and any(_is_optional(module, alias) for alias in own):
        raise Unfixable("this file imports npu_bridge only on some runs")
    if loaded and all(_is_optional(module, alias) for alias in loaded):
        place = Place(module.statement(loaded[-1]))
    else:
        place = placement.place_for_tensorflow(module, at)
    star = placement.star_place(module) if place == placement.top_place(module) else None
    if star and all(value.name == target for value in _meanings(module, name, at)):
        return name, Import(star, NPU_INIT, "*")
    return _new_import(module, Import(place, _npu_package(module), name), target, at)


def _npu_package(module: Module) -> str:
    """Code that runs on npu_device's version 1 layer has its own npu_init, and no npu_bridge to import."""
    for alias in npu_imports(module):
        if _package(module, alias).endswith(".npu_init"):
            return _package(module, alias)
    return NPU_INIT


def tensorflow_name(module: Module, at: ast.AST) -> Spelling:
    spelling = _bound_spelling(module, "tensorflow", "tf", at, own_only=False)
    if spelling:
        return spelling, None
    alias = module.free_name("tf", "tensorflow", "tf1")
    place = placement.place_for_tensorflow(module, at)
    return alias, Import(place, None, "tensorflow", None if alias == "tensorflow" else alias)


def library_name(module: Module, package: str | None, name: str, at: ast.AST) -> Spelling:
    """The name that `from package import name` gives, or `import name` with no package."""
    target = canonical(f"{package}.{name}" if package else name)
    if spelling := _bound_spelling(module, target, name, at):
        return spelling, None
    if package_of(package or name) in TENSORFLOW_PACKAGES | NPU_PACKAGES | {"hccl"}:
        place = placement.place_for_tensorflow(module, at)
    else:
        place = placement.place_for_library(module, at)
    return _new_import(module, Import(place, package, name), target, at)


def _new_import(module: Module, wanted: Import, target: str, at: ast.AST) -> Spelling:
    """The import gets an alias if its name means something else in the file."""
    name = wanted.name
    meanings = _meanings(module, name, at)
    # An import inside a function makes the name local, also for the lines above it.
    hides_global = bool(meanings) and module.function(wanted.place.statement) is not None
    if not hides_global and all(value.name == target for value in meanings):
        return name, wanted
    alias = module.free_name(f"{name}_" if name.lower().startswith("npu") else f"npu_{name}")
    return alias, wanted._replace(alias=alias)


def _meanings(module: Module, name: str, at: ast.AST) -> list[Value]:
    """Every value that a name has as a global, or where a node can see it."""
    values = list(module.meaning(name, at)) if module.bindings(name, at) else []
    return values + module.bound_values(top_level(module, name))


def _bound_spelling(module: Module, target: str, usual: str, at: ast.AST, own_only: bool = True) -> str | None:
    """A name that already means the target at a node.

    With `own_only`, names from a star import of the user's other files do not count, since this run may change those.
    """
    renamed = (alias.asname for alias in module.nodes(ast.alias) if alias.asname)
    for name in dict.fromkeys([usual, target.rpartition(".")[2], *renamed]):
        bindings = module.bindings(name, at)
        if not bindings or any(value.name != target for value in module.meaning(name, at)):
            continue
        for binding in bindings:
            is_borrowed = isinstance(binding.node, ast.alias) and binding.node.name == "*"
            if own_only and is_borrowed and binding.node not in npu_imports(module):
                continue
            if _is_in_staging_block(module, binding.node):
                continue
            if _has_run(module, binding.node, at) or (not own_only and len(bindings) > 1):
                return name
    return None


def _is_in_staging_block(module: Module, node: ast.AST) -> bool:
    """A later run may remove or move that block, with its imports."""
    block = find_block(module)
    return block is not None and block.first_line <= start_of(node)[0] <= block.last_line


def _has_run(module: Module, binding: ast.AST, use: ast.AST) -> bool:
    is_later = end_of(binding) > start_of(use) and module.function(use) is module.function(binding)
    return not is_later and always_precedes(module, binding, use)


def _is_optional(module: Module, alias: ast.alias) -> bool:
    """Whether an import runs only under a condition, or is allowed to fail."""
    around = list(module.ancestors(alias))
    scopes = [node for node in around if isinstance(node, FUNCTIONS)]
    return any(isinstance(node, ast.Try) for node in around) or any(
        is_conditional(module, node) for node in (alias, *scopes)
    )


def _package(module: Module, alias: ast.alias) -> str:
    return module.import_target(alias).rpartition(".")[0]


def import_edits(module: Module, needed: Iterable[Import]) -> Iterator[tuple[Edit, bool]]:
    """The edits that add these imports, and for each whether it imports npu_bridge."""
    groups: dict[tuple[Place, str | None], list[str]] = {}
    for item in dict.fromkeys(needed):
        clause = f"{item.name} as {item.alias}" if item.alias else item.name
        groups.setdefault((item.place, item.package), []).append(clause)
    for (place, package), clauses in sorted(groups.items(), key=lambda group: group[0][1] or ""):
        named = sorted(set(clauses) - {"*"})
        lines = [f"from {package} import *"] if "*" in clauses else []
        is_npu = package_of(package or "") in NPU_PACKAGES
        if package is None:
            lines += [f"import {clause}" for clause in named]
        elif named and (last := _extendable(module, place, package)):
            end = module.source.span(last)[1]
            yield Edit(end, end, "".join(f", {clause}" for clause in named), Order.ARGUMENT), False
        elif named:
            lines.append(f"from {package} import {', '.join(named)}")
        if lines:
            yield _insertion(module, place, lines), is_npu


def _insertion(module: Module, place: Place, lines: list[str]) -> Edit:
    if place.after:
        return statements.after(module, place.statement, lines, Order.IMPORT)
    return statements.before(module, place.statement, lines, Order.IMPORT)


def _extendable(module: Module, place: Place, package: str) -> ast.alias | None:
    """The last name of an import from the same package, among the imports that end at a place."""
    block = module.block_of(place.statement)
    end = index_in(block, place.statement)
    if place.after:
        end += 1
    for statement in reversed(block[:end]):
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            break
        last = statement.names[-1]
        if isinstance(statement, ast.ImportFrom) and _package(module, last) == package and last.name != "*":
            return last
    return None
