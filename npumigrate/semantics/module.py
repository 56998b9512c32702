"""One parsed file, and what its names and expressions mean. `FileTree` has the questions about syntax alone."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Hashable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from npumigrate.semantics import bindings, call_search, star_imports
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.program import Program
from npumigrate.semantics.scopes import Binding
from npumigrate.semantics.signatures import package_of
from npumigrate.semantics.tracer import Tracer, with_importers_arguments
from npumigrate.semantics.tree import FileTree
from npumigrate.semantics.values import Value, Values
from npumigrate.source.text import Source

if TYPE_CHECKING:
    from typing import Any

    from npumigrate.semantics.project import Project

__all__ = ["Module", "per_module"]


class Module(FileTree):
    def __init__(self, source: Source, path: Path | None, project: Project) -> None:
        super().__init__(source)
        self.path = path  # absolute; None for code that has no file, and so no neighbours
        self.project = project
        self.program = Program(self)
        self.original = self  # the file as it was before this run's edits
        # Takes an offset in this text to the one in the original's, or to None for text that an edit added.
        self.to_original: Callable[[int], int | None] = lambda offset: offset
        self.memo: dict[object, Any] = {}  # for `per_module` only
        self.traced: dict[Hashable, Values] = {}  # for the tracer only
        self._values: dict[ast.AST, Values] = {}

    def release(self) -> None:
        """Drop all but the path. The caches refer back to the module, and collecting such cycles is slow."""
        path = self.path
        vars(self).clear()
        self.path = path

    # Names

    def bindings(self, name: str, at: ast.AST) -> list[Binding]:
        """The bindings of a name that may hold at a node."""
        return bindings.reaching(self, name, at)

    def stores_reaching(self, use: ast.Attribute) -> list[ast.Attribute]:
        """The stores to `owner.name` that a use of `owner.name` in the same scope may see."""
        return bindings.stores_reaching(self, use)

    def meaning(self, name: str, at: ast.AST) -> list[Value]:
        """What a name would be if it were written at a node."""
        return Tracer().named(self, name, at)

    def bound_values(self, found: list[Binding]) -> list[Value]:
        """The values that some bindings give their name."""
        return Tracer().bound(self, found)

    @property
    def starred_libraries(self) -> list[str]:
        """The libraries that are star-imported here, or by the user's modules that are. They may bind any name."""
        return star_imports.starred_libraries(self)

    # Expressions

    def values(self, node: ast.AST, everywhere: bool = False) -> Values:
        """What an expression may be. There is at least one value, and one without a name is unknown.

        Parameters are followed to the calls in their own file, and with `everywhere` also to the files that import it.
        """
        found = self._values.get(node)
        if found is None:
            found = self._values[node] = Tracer().values(self, node) or (Value(self, node),)
        return with_importers_arguments(found) if everywhere else found

    def names(self, node: ast.AST) -> set[str]:
        """The canonical library names that an expression may have. One of the user's subclasses has none."""
        return {value.name for value in self.values(node) if value.name}

    def resolve(self, node: ast.AST) -> str | None:
        """The canonical library name that an expression is sure to have."""
        names = {value.name for value in self.values(node) if not value.is_none}
        return names.pop() if len(names) == 1 else None

    def is_surely(self, node: ast.AST, names: Collection[str]) -> bool:
        """Whether an expression is one of these library names on every path where it is not None."""
        is_found = False
        for value in self.values(node):
            if value.name in names:
                is_found = True
            elif not value.is_none and not self._is_harmless_guess(value):
                return False
        return is_found

    def _is_harmless_guess(self, value: Value) -> bool:
        """With star imports of both `keras.layers` and `keras.models`, `Model` is also guessed to be a layer."""
        return value.is_guess and package_of(value.name or "") in self.project.libraries.packages

    # Classes

    def library_bases(self, cls: Value) -> list[str]:
        """The library classes that a class is or inherits from."""
        return [base.name for base in Tracer().lineage(cls) if base.name]

    def member(self, owner: Value, name: str) -> list[Value]:
        """An attribute of one of the user's modules, classes or instances, inherited ones included."""
        return Tracer().member(owner, name)

    # Calls

    def calls_to(self, names: Collection[str]) -> list[ast.Call]:
        """The calls that are sure to be of these library names, in the order of the file."""
        return [call for call in self.possible_calls_to(names) if self.is_surely(call.func, names)]

    def possible_calls_to(self, names: Collection[str]) -> list[ast.Call]:
        """The calls that are of one of these library names on some path, in the order of the file."""
        return call_search.possible_calls_to(self, frozenset(names))

    @cached_property
    def class_calls(self) -> list[ast.Call]:
        """The calls that may make an instance of one of the user's own subclasses."""
        return call_search.subclass_calls(self)
