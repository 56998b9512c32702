"""Reads definitions out of the modules in rules/snippets, to be written into a user's file."""

from __future__ import annotations

import ast
import importlib
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from npumigrate.engine.edits import Edit, Splice
from npumigrate.semantics.scopes import nodes_by_type
from npumigrate.semantics.tree import FileTree
from npumigrate.source.text import Source

_PACKAGE = "npumigrate.rules.snippets"


class Snippet(NamedTuple):
    """One function, class or constant of a module in rules/snippets."""

    file: str  # the module's name, such as "hccl"
    name: str
    # For a class, the members to keep, such as "rank" or "callbacks.Broadcast". None keeps all.
    members: Collection[str] | None = None
    # Lines that take the place of its `pass` statement.
    body: tuple[str, ...] = ()
    # Libraries to use in place of those that it imports, such as {"keras": "tensorflow.keras"}.
    libraries: Mapping[str, str] = {}


class LibraryName(NamedTuple):
    """What an import of a snippet module binds. `package` is None for `import name`."""

    package: str | None
    name: str
    bound: str

    @property
    def clause(self) -> str:
        return self.name if self.bound == self.name else f"{self.name} as {self.bound}"


class _File(NamedTuple):
    source: Source
    definitions: dict[str, ast.stmt]
    libraries: dict[str, LibraryName]
    borrowed: dict[str, str]  # for `from .hccl import init_hccl`, the other snippet module by the name


def snippet_text(file: str) -> str:
    folder = importlib.import_module(_PACKAGE).__path__[0]
    return Path(folder, f"{file}.py").read_text("utf-8")


@cache
def _file(name: str) -> _File:
    file = _File(Source(snippet_text(name)), {}, {}, {})
    for statement in file.source.tree.body:
        if isinstance(statement, ast.ImportFrom) and statement.level:
            file.borrowed.update((alias.name, statement.module or "") for alias in statement.names)
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            package = statement.module if isinstance(statement, ast.ImportFrom) else None
            for alias in statement.names:
                bound = alias.asname or alias.name
                file.libraries[bound] = LibraryName(package, alias.name, bound)
        elif defined := _defined_name(statement):
            file.definitions[defined] = statement
    return file


def _defined_name(statement: ast.stmt) -> str | None:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name
    if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
        return statement.targets[0].id
    return None


class Definition:
    """The code of one snippet, with its members chosen and its body filled in."""

    def __init__(self, snippet: Snippet) -> None:
        self.snippet = snippet
        self._file = _file(snippet.file)
        self.plain_lines = tuple(self._lines())  # with no name changed
        self._source = Source("\n".join(self.plain_lines))
        self.node = self._source.tree.body[0]
        self._names = _variables(self.node)
        self.used_names = dict.fromkeys(node.id for node in self._names).keys()

    @property
    def position(self) -> tuple[int, str, int]:
        """Sorts definitions as they stand in their modules, after those of the modules that they borrow from."""
        return _depth(self.snippet.file), self.snippet.file, self._file.definitions[self.snippet.name].lineno

    def needed_snippets(self) -> Iterator[Snippet]:
        for name in self.used_names:
            if name in self._file.definitions and name != self.snippet.name:
                yield Snippet(self.snippet.file, name, libraries=self.snippet.libraries)
            elif name in self._file.borrowed:
                yield Snippet(self._file.borrowed[name], name, libraries=self.snippet.libraries)

    def needed_libraries(self) -> list[LibraryName]:
        libraries = []
        for library in self._file.libraries.values():
            if library.bound in self.used_names:
                package, _, name = self.snippet.libraries.get(library.name, "").rpartition(".")
                libraries.append(LibraryName(package or None, name, library.bound) if name else library)
        return libraries

    def lines(self, names: Mapping[str, str], first_lines: Collection[str] = ()) -> list[str]:
        """The code with its global names renamed. `first_lines` go into a function, below its docstring."""
        source = self._source
        edits = [Edit(*source.span(node), names.get(node.id, node.id)) for node in self._names]
        if header := re.search(r"(?m)^(?:def|class) (\w+)", source.text):
            edits.append(Edit(*header.span(1), names.get(header[1], header[1])))
        if isinstance(self.node, ast.FunctionDef):
            first = self.node.body[1] if ast.get_docstring(self.node) else self.node.body[0]
            start = source.line_start(source.first_line(first))
            edits.append(Edit(start, start, "".join(f"    {line}\n" for line in first_lines)))
        return Splice(source.text, edits).text.split("\n")

    def _lines(self) -> Iterator[str]:
        source, node = self._file.source, self._file.definitions[self.snippet.name]
        dropped = set(self._dropped_lines(node, "")) if self.snippet.members is not None else set()
        for number in range(source.first_line(node), (node.end_lineno or 0) + 1):
            line = source.line(number)
            if self.snippet.body and line.strip() == "pass":
                yield from (source.indent(number) + text for text in self.snippet.body)
            elif number not in dropped:
                yield line

    def _dropped_lines(self, cls: ast.stmt, prefix: str) -> Iterator[int]:
        """The lines of the members that are not wanted, with the blank lines above them."""
        source, wanted = self._file.source, self.snippet.members or ()
        for member in getattr(cls, "body", ()):
            name = _defined_name(member)
            if name is None or prefix + name in wanted:
                continue
            if any(other.startswith(f"{prefix}{name}.") for other in wanted):
                yield from self._dropped_lines(member, f"{prefix}{name}.")
                continue
            first = source.first_line(member)
            while not isinstance(member, ast.Assign) and not source.line(first - 1).strip():
                first -= 1
            yield from range(first, member.end_lineno + 1)


def definition_of(snippet: Snippet) -> Definition:
    members = None if snippet.members is None else frozenset(snippet.members)
    return _definition(snippet.file, snippet.name, members, snippet.body, tuple(snippet.libraries.items()))


@lru_cache(maxsize=512)
def _definition(
    file: str, name: str, members: frozenset[str] | None, body: tuple[str, ...], libraries: tuple[tuple[str, str], ...]
) -> Definition:
    return Definition(Snippet(file, name, members, body, dict(libraries)))


def is_from(file: str, statement: ast.stmt) -> bool:
    """Whether a statement defines a name of a snippet module. The name may have a suffix, as in `init_hccl_2`."""
    return re.sub(r"_\d+$", "", _defined_name(statement) or "") in _file(file).definitions


def copies_in(tree: FileTree, file: str) -> list[ast.FunctionDef | ast.ClassDef]:
    """The functions and classes in a user's file that have the names of those in a snippet module."""
    definitions: list[ast.FunctionDef | ast.ClassDef] = [*tree.nodes(ast.FunctionDef), *tree.nodes(ast.ClassDef)]
    return [definition for definition in definitions if is_from(file, definition)]


def _variables(definition: ast.stmt) -> list[ast.Name]:
    """The names in a definition, except those that a class body assigns, which keep their spelling."""
    by_type = nodes_by_type(definition)
    assignments = [member for cls in by_type[ast.ClassDef] for member in cls.body if isinstance(member, ast.Assign)]
    members = {target for assignment in assignments for target in assignment.targets}
    return [name for name in by_type[ast.Name] if name not in members]


@cache
def _depth(file: str) -> int:
    return max((_depth(other) + 1 for other in _file(file).borrowed.values()), default=0)


def with_dependencies(snippet: Snippet, known: Collection[str] = ()) -> dict[str, Definition]:
    """A snippet and all that it needs, by name, except the `known` ones."""
    found: dict[str, Definition] = {}
    pending = [snippet]
    for current in pending:
        if current.name not in found and current.name not in known:
            found[current.name] = definition_of(current)
            pending += found[current.name].needed_snippets()
    return found


class NestedCode(NamedTuple):
    """Code for the body of one function. It is not indented yet."""

    imports: tuple[str, ...]
    definitions: tuple[Definition, ...]


@cache
def nested_code(file: str, names: frozenset[str]) -> NestedCode:
    """Some definitions of a snippet module, with all that they need, in the module's order."""
    found: dict[str, Definition] = {}
    for name in sorted(names):
        found.update(with_dependencies(Snippet(file, name), known=found))
    definitions = sorted(found.values(), key=lambda definition: definition.position)
    libraries = {library for definition in definitions for library in definition.needed_libraries()}
    imports = import_lines(sorted(libraries, key=lambda library: (library.package or "", library.name)))
    return NestedCode(tuple(imports), tuple(definitions))


def import_lines(libraries: Collection[LibraryName]) -> list[str]:
    lines = [f"import {library.clause}" for library in libraries if not library.package]
    for package in dict.fromkeys(library.package for library in libraries if library.package):
        clauses = [library.clause for library in libraries if library.package == package]
        lines.append(f"from {package} import {', '.join(clauses)}")
    return lines


def has_same_code(first: ast.AST, second: ast.AST) -> bool:
    """Whether two definitions differ at most in their names, docstrings and imports."""
    return list(_shape(first)) == list(_shape(second))


def _shape(node: ast.AST) -> Iterator[object]:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if is_docstring or isinstance(node, ast.Import | ast.ImportFrom):
        return
    yield type(node)
    if isinstance(node, ast.Attribute):
        yield node.attr
    elif isinstance(node, ast.Constant):
        yield node.value
    for child in ast.iter_child_nodes(node):
        yield from _shape(child)
