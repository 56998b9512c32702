"""Writes the snippets that fixes ask for into a file, or their imports: each once, above the code that needs it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from npumigrate.engine import imports, placement, sharing, statements
from npumigrate.engine.edits import Edit, Order
from npumigrate.engine.snippets import Definition, LibraryName, Snippet, definition_of, has_same_code, import_lines
from npumigrate.frameworks.helper_files import helper_imports
from npumigrate.frameworks.names import NPU_INIT
from npumigrate.semantics.bindings import always_precedes
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import FUNCTIONS, end_of, index_in, start_of

_LONGEST_IMPORT = 100


class Use(NamedTuple):
    """A place in the user's file that needs a snippet."""

    snippet: Snippet
    at: ast.AST


def local_name(module: Module, snippet: Snippet) -> str:
    """The name that an earlier run gave a snippet in this file, or else one that the file does not use."""
    if existing := _existing(module, definition_of(snippet)):
        return existing.name
    if aliases := _imports_of(module, snippet):
        return aliases[0].asname or aliases[0].name
    return module.free_name(snippet.name)


def _helper_of(module: Module, snippet: Snippet) -> str | None:
    """The helper file that a snippet is imported from. A definition that the file already has is used instead."""
    helper = sharing.helper_for(module, snippet.file, snippet.libraries)
    return helper if helper and not _existing(module, definition_of(snippet)) else None


def _imports_of(module: Module, snippet: Snippet) -> list[ast.alias]:
    helper = sharing.helper_name(snippet.file, snippet.libraries) or ""
    return [alias for alias in helper_imports(module).get(helper, ()) if alias.name == snippet.name]


def _existing(module: Module, definition: Definition) -> ast.FunctionDef | ast.ClassDef | None:
    for statement in module.tree.body:
        if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
            continue
        if statement.name.startswith(definition.snippet.name) and has_same_code(statement, definition.node):
            return statement
    return None


class Definitions:
    """The edits and imports that some uses need. Raises `Unfixable`.

    Definitions go below the file's imports. Where the file loads TensorFlow late, they must not load it earlier: a
    function then does its own imports, and a class goes into the function that uses it. So does the import of a
    helper file.
    """

    def __init__(self, module: Module, uses: Iterable[Use], last_lines: Sequence[str] = ()) -> None:
        self._module = module
        self.edits: list[Edit] = []
        self.imports: list[imports.Import] = []
        # The helpers whose code is written into the file instead.
        self.inlined: set[str] = set()
        # The top-level statement that the definitions follow, if there is one.
        self.anchor: ast.stmt | None = None
        at_top: list[Use] = []
        late: dict[ast.AST, list[Use]] = {}
        for use in sorted(uses, key=lambda use: start_of(use.at)):
            if self._is_loaded(use):
                at_top.append(use)
            else:
                late.setdefault(module.parent(self._statement_in_function(use.at)), []).append(use)
        for group in late.values():
            if all(map(self._is_inline_function, self._missing(group))):
                at_top += group
            else:
                self._write_above_use(group)
        if self._missing(at_top) or (at_top and last_lines):
            self._write_at_top(sorted(at_top, key=lambda use: start_of(use.at)), last_lines)

    def _missing(self, uses: list[Use]) -> list[Definition]:
        """The definitions that the file does not have by the time that these uses run."""
        module = self._module
        missing: dict[str, Definition] = {}
        for use in uses:
            pending = [use.snippet]
            for snippet in pending:
                definition = definition_of(snippet)
                if not self._has(definition, use.at):
                    missing.setdefault(snippet.name, definition)
                if not _helper_of(module, snippet):
                    pending += [needed for needed in definition.needed_snippets() if needed not in pending]
        return sorted(missing.values(), key=lambda definition: definition.position)

    def _has(self, definition: Definition, at: ast.AST) -> bool:
        module = self._module
        if existing := _existing(module, definition):
            return bool(module.function(at)) or start_of(existing) < start_of(at)
        return any(
            always_precedes(module, alias, at)
            and (module.function(alias) is not module.function(at) or start_of(alias) < start_of(at))
            for alias in _imports_of(module, definition.snippet)
        )

    def _is_inline_function(self, definition: Definition) -> bool:
        return isinstance(definition.node, ast.FunctionDef) and not _helper_of(self._module, definition.snippet)

    def _is_loaded(self, use: Use) -> bool:
        """Whether the file loads TensorFlow with its imports, in time for a use."""
        module = self._module
        top = placement.top_place(module)
        is_import = isinstance(use.at, ast.alias) and module.function(use.at) is None
        return top is not None and (is_import or placement.place_for_tensorflow(module, use.at) == top)

    def _statement_in_function(self, node: ast.AST) -> ast.stmt:
        """The statement around a node in the body of the outermost function, or else of the file."""
        around = [item for item in (node, *self._module.ancestors(node)) if isinstance(item, ast.stmt)]
        for outer, inner in pairwise(reversed(around)):
            if isinstance(outer, FUNCTIONS):
                return inner
        return around[-1]

    def _write_above_use(self, uses: list[Use]) -> None:
        statement = self._statement_in_function(uses[0].at)
        gap = [""] if self._module.function(statement) else ["", ""]
        lines = [line for block in self._blocks(uses, statement) for line in (*block, *gap)]
        self.edits.append(statements.before(self._module, statement, lines, Order.DEFINITION))

    def _write_at_top(self, uses: list[Use], last_lines: Sequence[str]) -> None:
        module, body = self._module, self._module.tree.body
        user = module.top_statement(uses[0].at)
        is_loaded = all(self._is_loaded(use) for use in uses)
        earlier = [item for item in body[: index_in(body, user)] if isinstance(item, ast.Import | ast.ImportFrom)]
        candidates: list[ast.stmt] = [*earlier[-1:]]
        top = placement.top_place(module)
        if top and any(self._is_loaded(use) for use in uses):
            candidates.append(top.statement)
        self.anchor = max(candidates, key=end_of, default=None)
        following = body[min(index_in(body, self.anchor) + 1, len(body) - 1)] if self.anchor else user
        blocks = self._blocks(uses, following, functions_import=not is_loaded)
        if last_lines:
            blocks.append(list(last_lines))
        lines = [line for block in blocks for line in ("", "", *block)][2:]
        self.edits.append(statements.block_after(module, self.anchor, lines, Order.DEFINITION, or_before=user))

    def _blocks(self, uses: list[Use], at: ast.AST, functions_import: bool = False) -> list[list[str]]:
        """The imports from helper files, and then each definition that goes into the file itself."""
        module = self._module
        clauses: dict[str, list[str]] = {}
        blocks = []
        for definition in self._missing(uses):
            snippet = definition.snippet
            if helper := _helper_of(module, snippet):
                clauses.setdefault(helper, []).append(sharing.clause(snippet.name, local_name(module, snippet)))
                continue
            if shareable := sharing.helper_name(snippet.file, snippet.libraries):
                self.inlined.add(shareable)
            imports_itself = functions_import and isinstance(definition.node, ast.FunctionDef)
            blocks.append(self._lines(definition, None if imports_itself else at))
        if clauses:
            blocks.insert(0, self._helper_lines(clauses, at))
        return blocks

    def _helper_lines(self, clauses: dict[str, list[str]], at: ast.AST) -> list[str]:
        os_name, sys_name = (self._spelling(LibraryName(None, name, name), at) for name in ("os", "sys"))
        lines = [sharing.path_line(os_name, sys_name)]
        for helper, names in clauses.items():
            line = f"from {helper} import {', '.join(sorted(names))}"
            if len(line) <= _LONGEST_IMPORT:
                lines.append(line)
            else:
                lines += [f"from {helper} import (", *(f"    {name}," for name in sorted(names)), ")"]
        return lines

    def _lines(self, definition: Definition, at: ast.AST | None) -> list[str]:
        """Libraries are spelt as the file does at a node. With no node, the function imports them itself."""
        snippets = (definition.snippet, *definition.needed_snippets())
        names = {snippet.name: local_name(self._module, snippet) for snippet in snippets}
        libraries = definition.needed_libraries()
        if at is None:
            return definition.lines(names, first_lines=import_lines(libraries))
        names.update((library.bound, self._spelling(library, at)) for library in libraries)
        return definition.lines(names)

    def _spelling(self, library: LibraryName, at: ast.AST) -> str:
        module = self._module
        if library.package == NPU_INIT:
            spelling, needed = imports.npu_name(module, library.name, at)
        elif library.package == "tensorflow":
            spelling, needed = imports.tensorflow_name(module, at)
            spelling = f"{spelling}.{library.name}"
        elif library.name == "tensorflow":
            spelling, needed = imports.tensorflow_name(module, at)
        else:
            spelling, needed = imports.library_name(module, library.package, library.name, at)
        if needed:
            self.imports.append(needed)
        return spelling
