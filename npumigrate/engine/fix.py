"""A group of edits, and the imports that they need, applied together or not at all."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from npumigrate.engine import imports, statements
from npumigrate.engine.edits import Edit, Order, Unfixable
from npumigrate.semantics.module import Module

_LONG_BLOCK = 20


class _ArgumentChanges(NamedTuple):
    added: list[tuple[str | None, str]]
    removed: list[ast.expr]
    renamed: dict[ast.expr, str]


class Fix:
    """A rule describes its edits here. No method raises: a fix that cannot be made becomes a manual finding.

    Lines of code are written with four spaces a level, and take on the file's indentation and line endings.
    """

    def __init__(self, module: Module) -> None:
        self._module = module
        self._source = module.source
        self._steps: list[Callable[[], Edit]] = []
        self._calls: dict[ast.Call, _ArgumentChanges] = {}
        self._removed: set[ast.stmt] = set()
        self._claimed: set[ast.AST] = set()
        self._touched: list[ast.AST] = []
        self._problem: str | None = None
        self.imports: list[imports.Import] = []

    # Names: each returns the spelling that is valid at a node, and asks for an import if one is needed.

    def npu(self, name: str, at: ast.AST) -> str:
        """A name that `npu_bridge.npu_init` binds, such as `npu_config_proto`."""
        return self._spelling(lambda: imports.npu_name(self._module, name, at), name)

    def tensorflow(self, at: ast.AST) -> str:
        """The TensorFlow 1 namespace, usually `tf`."""
        return self._spelling(lambda: imports.tensorflow_name(self._module, at), "tf")

    def module(self, name: str, at: ast.AST) -> str:
        """A top-level module, such as `os`."""
        return self._spelling(lambda: imports.library_name(self._module, None, name, at), name)

    def member(self, package: str, name: str, at: ast.AST) -> str:
        """What `from package import name` gives."""
        return self._spelling(lambda: imports.library_name(self._module, package, name, at), name)

    def load_npu_bridge(self, at: ast.AST) -> Fix:
        """Import npu_bridge for its effect alone."""
        self.npu("npu_config_proto", at)
        return self

    def _spelling(self, find: Callable[[], tuple[str, imports.Import | None]], fallback: str) -> str:
        try:
            spelling, needed = find()
        except Unfixable as error:
            self._problem = str(error)
            return fallback
        self.imports += [needed] if needed else []
        return spelling

    # Expressions

    def replace(self, node: ast.AST, code: str) -> Fix:
        self._touched.append(node)
        return self.replace_span(*self._source.span(node), code)

    def replace_span(self, start: int, end: int, text: str) -> Fix:
        """Offsets are those of `Source`, and the text goes in as it is."""
        self._steps.append(lambda: Edit(start, end, text))
        return self

    def wrap(self, node: ast.AST, opening: str, closing: str = "") -> Fix:
        """Put text around a node, which stays free for other edits."""
        start, end = self._source.span(node)
        self._touched.append(node)
        self._steps.append(lambda: Edit(start, start, opening, Order.OPENER, start - end))
        self._steps.append(lambda: Edit(end, end, closing, Order.CLOSER, end - start))
        return self

    # Arguments

    def add_argument(self, call: ast.Call, keyword: str | None, code: str) -> Fix:
        self._changes(call).added.append((keyword, code))
        return self

    def remove_argument(self, call: ast.Call, value: ast.expr) -> Fix:
        self._changes(call).removed.append(value)
        return self

    def name_argument(self, call: ast.Call, value: ast.expr, keyword: str) -> Fix:
        """Change an argument's keyword, or give it one."""
        self._changes(call).renamed[value] = keyword
        return self

    def _changes(self, call: ast.Call) -> _ArgumentChanges:
        self._touched.append(call)
        return self._calls.setdefault(call, _ArgumentChanges([], [], {}))

    # Statements

    def insert_before(self, statement: ast.stmt, lines: Sequence[str]) -> Fix:
        self._steps.append(lambda: statements.before(self._module, statement, lines, Order.BEFORE_STATEMENT))
        return self

    def insert_after(self, statement: ast.stmt, lines: Sequence[str]) -> Fix:
        self._steps.append(lambda: statements.after(self._module, statement, lines, Order.AFTER_STATEMENT))
        return self

    def remove(self, statement: ast.stmt) -> Fix:
        self._removed.add(statement)
        self._steps.append(lambda: statements.removal(self._module, statement, self._removed))
        return self

    def remove_import(self, alias: ast.alias) -> Fix:
        """Take one name out of an import statement, or the statement if it has no other."""
        statement = self._module.statement(alias)
        self._claimed.add(statement)
        if len(getattr(statement, "names", ())) == 1:
            return self.remove(statement)
        self._steps.append(lambda: statements.removal_of_name(self._module, alias))
        return self

    # For the engine

    def edits(self) -> list[Edit]:
        """Raises `Unfixable`."""
        if self._problem:
            raise Unfixable(self._problem)
        edits = [step() for step in self._steps]
        if self._calls:
            from npumigrate.engine.calls import edit_arguments

            for call, changes in self._calls.items():
                edits += edit_arguments(self._source, call, *changes)
        if any(self._is_stuck_in_a_string(node, edits) for node in self._touched):
            raise Unfixable("it is inside an f-string")
        return [edit for edit in edits if edit.text or edit.end > edit.start]

    def claims(self) -> set[Hashable]:
        """What no other fix may edit in the same pass, though their spans differ."""
        # Two fixes that each remove a statement could leave a short block empty between them.
        blocks = (self._module.block_of(statement) for statement in self._removed)
        return {*self._calls, *self._claimed, *(block[0] for block in blocks if len(block) < _LONG_BLOCK)}

    def _is_stuck_in_a_string(self, node: ast.AST, edits: list[Edit]) -> bool:
        strings = [outer for outer in self._module.ancestors(node) if isinstance(outer, ast.JoinedStr)]
        if not strings:
            return False
        # Before Python 3.12, positions are right only in an f-string of one line, and quotes cannot nest.
        start, end = self._source.span(strings[-1])
        is_quoted = any(mark in edit.text for edit in edits if start <= edit.start <= end for mark in "'\"\\")
        return is_quoted or strings[-1].lineno != strings[-1].end_lineno
