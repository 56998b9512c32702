"""Decides whether a script gets a snippet inline or imports it from a helper file, and spells that import."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from npumigrate.engine.helper_text import HelperState, helper_state
from npumigrate.frameworks.helper_files import HELPERS, helper_imports
from npumigrate.semantics.bindings import top_level
from npumigrate.semantics.module import Module, per_module


class HelperImport(NamedTuple):
    name: str  # the module, as the lines bind it
    lines: tuple[str, ...]


def helper_import(module: Module, snippet_file: str) -> HelperImport | None:
    """Three top-level lines that import the helper for a module of rules/snippets, or None if it must be inline.

    The engine writes the helper file for any script that ends up with this import.
    """
    name = helper_for(module, snippet_file)
    if name is None:
        return None
    os_name, sys_name = (_free_or_same(module, library) for library in ("os", "sys"))
    bound = _free_or_same(module, name)
    lines = (
        f"import {clause('os', os_name)}, {clause('sys', sys_name)}",
        path_line(os_name, sys_name),
        f"import {clause(name, bound)}",
    )
    return HelperImport(bound, lines)


def path_line(os_name: str, sys_name: str) -> str:
    """Python looks beside a file only if that file is started by its path, and not for `-m` or for a library."""
    return f"{sys_name}.path.append({os_name}.path.dirname({os_name}.path.realpath(__file__)))"


def clause(name: str, bound: str) -> str:
    return name if bound == name else f"{name} as {bound}"


def _free_or_same(module: Module, library: str) -> str:
    """A global name for a library that takes away none of the user's."""
    for name in (library, f"_{library}"):
        if all(value.name == library for value in module.bound_values(top_level(module, name))):
            return name
    return module.free_name(f"_{library}")


def helper_for(module: Module, snippet_file: str, libraries: Mapping[str, str] | None = None) -> str | None:
    """The helper from which a file gets a module of rules/snippets, or None if it gets the code inline."""
    name = helper_name(snippet_file, libraries)
    if name is None or name in helper_imports(module.original):
        return name
    if wants_helpers(module) and not names_taken(module, name):
        return name
    return None


def helper_name(snippet_file: str, libraries: Mapping[str, str] | None = None) -> str | None:
    """None for the snippets that differ from script to script."""
    names = [name for name, helper in HELPERS.items() if helper.snippet == snippet_file]
    if libraries and "keras" in libraries:
        names = [name for name in names if HELPERS[name].uses_tf_keras] or names
    return names[0] if names else None


def can_have_helpers(module: Module) -> bool:
    return module.project.writes_helpers and module.path is not None and not module.source.is_notebook


def wants_helpers(module: Module) -> bool:
    return can_have_helpers(module) and (module.project.prefers_helpers or bool(helper_imports(module.original)))


def names_taken(module: Module, name: str) -> list[str]:
    """Of a helper and those that it imports, the ones whose name belongs to a file of the user's."""
    return [item for item in with_needed([name]) if state_beside(module.original, item) is HelperState.USERS_FILE]


@per_module
def state_beside(module: Module, name: str) -> HelperState:
    return helper_state(module.path.parent, name) if module.path else HelperState.MISSING


def with_needed(names: Iterable[str]) -> list[str]:
    return sorted({item for name in names for item in (name, *HELPERS[name].needs)})
