"""A group of edits, with the imports and definitions that they need, applied together or not at all."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple, ParamSpec

from npumigrate.engine import imports, statements
from npumigrate.engine.definitions import Definitions, Use, local_name
from npumigrate.engine.edits import Edit, Order, Unfixable
from npumigrate.engine.snippets import Snippet
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import Function, start_of

# Fixes that remove statements from a block shorter than this take turns, since together they could empty it.
_LONG_BLOCK = 20

Arguments = ParamSpec("Arguments")


class _ArgumentChanges(NamedTuple):
    added: list[tuple[str | None, str]]
    removed: list[ast.expr]
    renamed: dict[ast.expr, str]


class Fix:
    """A rule describes its edits here. No method raises: a fix that cannot be made becomes a manual finding.

    Brackets are added where precedence needs them. Lines of code are written with four spaces a level, and take on the
    file's indentation and line endings. Most methods return the fix, so calls can be chained.
    """

    def __init__(self, module: Module) -> None:
        self.file = module
        self.imports: list[imports.Import] = []
        self.snippet_uses: list[Use] = []
        self.lines_after_definitions: list[str] = []
        self.writes_block = False
        self._source = module.source
        self._steps: list[Callable[[], Edit]] = []
        self._expressions: list[tuple[ast.expr, Sequence[str | ast.expr] | None]] = []
        self._calls: dict[ast.Call, _ArgumentChanges] = {}
        self._removed: set[ast.stmt] = set()
        self._claimed: set[ast.AST] = set()
        self._problem: str | None = None

    # Names: each returns the spelling that is valid at a node, and asks for an import if one is needed.

    def npu(self, name: str, at: ast.AST) -> str:
        """A name that `npu_bridge.npu_init` binds, such as `npu_config_proto`."""
        return self._spelling(lambda: imports.npu_name(self.file, name, at), name)

    def tensorflow(self, at: ast.AST) -> str:
        """The TensorFlow 1 namespace, usually `tf`."""
        return self._spelling(lambda: imports.tensorflow_name(self.file, at), "tf")

    def module(self, name: str, at: ast.AST) -> str:
        """A top-level module, such as `os`."""
        return self._spelling(lambda: imports.library_name(self.file, None, name, at), name)

    def member(self, package: str, name: str, at: ast.AST) -> str:
        """What `from package import name` gives."""
        return self._spelling(lambda: imports.library_name(self.file, package, name, at), name)

    def load_npu_bridge(self, at: ast.AST) -> Fix:
        """Import npu_bridge for its effect alone."""
        self.npu("npu_config_proto", at)
        return self

    def _spelling(self, find: Callable[[], imports.Spelling], fallback: str) -> str:
        try:
            spelling, needed = find()
        except Unfixable as error:
            self._problem = str(error)
            return fallback
        if needed:
            self.imports.append(needed)
        return spelling

    # Definitions

    def define(self, snippet: Snippet, at: ast.AST) -> str:
        """Write a snippet, and those that it needs, above a node that uses it. Returns its name in this file.

        It is written once, however many fixes ask for it, and not at all if an earlier run wrote it. If the user has
        something else of that name, it gets a suffix, as in `init_hccl_2`. A script in the shared form
        imports it from a helper file instead.
        """
        self.snippet_uses.append(Use(snippet, at))
        return local_name(self.file, snippet)

    def undefine(self, definition: ast.stmt) -> Fix:
        """Remove a top-level function or class, with the blank lines that set it off."""
        return self._later(statements.removal_of_definition, self._source, definition)

    def insert_after_definitions(self, lines: Sequence[str]) -> Fix:
        """Add top-level lines just below what `define` writes."""
        self.lines_after_definitions += lines
        return self

    def runs_before_definitions(self, statement: ast.stmt) -> bool:
        """Whether a statement stands above the place where `define` writes at the top level."""
        try:
            anchor = Definitions(self.file, self.snippet_uses).anchor
        except Unfixable:
            return False
        return anchor is not None and start_of(self.file.top_statement(statement)) <= start_of(anchor)

    def add_parameter(self, function: Function, name: str, default: str) -> Fix:
        """Add a last positional parameter."""
        return self._later(statements.addition_of_parameter, self._source, function, f"{name}={default}")

    # Expressions

    def replace(self, node: ast.expr, *parts: str | ast.expr) -> Fix:
        """The parts are pieces of code and the user's own nodes, as in `replace(call, "1.0 - ", call.args[0])`.

        A comment in the text that goes away moves above the statement.
        """
        self._expressions.append((node, parts))
        return self

    def wrap(self, node: ast.expr, opening: str, closing: str = "") -> Fix:
        """Put code around a node, which stays free for other edits."""
        return self.replace(node, opening, node, closing)

    def unwrap(self, outer: ast.expr, inner: ast.expr) -> Fix:
        """Keep only one part of an expression: `f(x)` becomes `x`."""
        return self.replace(outer, inner)

    def rename_attribute(self, node: ast.Attribute, name: str) -> Fix:
        return self.replace(node, node.value, f".{name}")

    def as_list(self, node: ast.expr) -> Fix:
        """Make a list of a tuple, a generator or any other iterable."""
        self._expressions.append((node, None))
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
        return self._calls.setdefault(call, _ArgumentChanges([], [], {}))

    # Statements

    def insert_before(self, statement: ast.stmt, lines: Sequence[str]) -> Fix:
        return self._later(statements.before, self.file, statement, lines, Order.BEFORE_STATEMENT)

    def insert_above_comments(self, statement: ast.stmt, lines: Sequence[str]) -> Fix:
        """Like `insert_before`, but a comment right above the statement stays with it."""
        return self._later(statements.above_comments, self.file, statement, lines)

    def insert_after(self, statement: ast.stmt, lines: Sequence[str]) -> Fix:
        return self._later(statements.after, self.file, statement, lines, Order.AFTER_STATEMENT)

    def replace_statements(self, old: Sequence[ast.stmt], lines: Sequence[str]) -> Fix:
        """Replace one statement, or several that follow one another."""
        return self._later(statements.replacement, self.file, old, lines)

    def remove(self, statement: ast.stmt) -> Fix:
        self._removed.add(statement)
        return self._later(statements.removal, self.file, statement, self._removed)

    def replace_import(self, alias: ast.alias, clause: str) -> Fix:
        """Replace one name in an import statement with a clause such as `pickle as cPickle`."""
        return self._later(Edit, *self._source.span(alias), clause)

    def remove_import(self, alias: ast.alias) -> Fix:
        """Take one name out of an import statement, or the statement if it has no other."""
        statement = self.file.statement(alias)
        self._claimed.add(statement)
        if len(getattr(statement, "names", ())) == 1:
            return self.remove(statement)
        return self._later(statements.removal_of_name, self.file, alias)

    def replace_text(self, start: int, end: int, text: str) -> Fix:
        """Replace the text between two offsets. Only for what has no node, such as an operator or Python 2 syntax."""
        return self._later(Edit, start, end, text)

    # Top-level blocks, which may start and end with comment lines

    def insert_block(self, after: ast.stmt | None, lines: Sequence[str]) -> Fix:
        """Add lines, set off by blank ones, below a top-level statement, or with None above the first."""
        first = self.file.tree.body[0]
        self.writes_block = True
        return self._later(statements.block_after, self.file, after, lines, Order.DEFINITION, first)

    def replace_block(self, first_line: int, last_line: int, lines: Sequence[str]) -> Fix:
        self.writes_block = True
        return self._later(statements.replacement_of_lines, self._source, first_line, last_line, lines)

    def remove_block(self, first_line: int, last_line: int) -> Fix:
        return self._later(statements.removal_of_lines, self._source, first_line, last_line)

    def _later(self, step: Callable[Arguments, Edit], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Fix:
        # A lambda would refer back to the fix, and that cycle would keep the file's syntax tree in memory.
        self._steps.append(partial(step, *args, **kwargs))
        return self

    # For the engine

    def edits(self) -> list[Edit]:
        """All but the imports and definitions, which the engine merges for all fixes. Raises `Unfixable`."""
        if self._problem:
            raise Unfixable(self._problem)
        edits = [step() for step in self._steps]
        if self._expressions or self._calls:
            edits += self._libcst_edits()
        nodes = [*self._calls, *(node for node, _ in self._expressions)]
        if any(self._breaks_an_f_string(node, edits) for node in nodes):
            raise Unfixable("it is inside an f-string")
        Definitions(self.file, self.snippet_uses)  # raises if they have no place
        return [edit for edit in edits if edit.text or edit.end > edit.start]

    def _libcst_edits(self) -> list[Edit]:
        # Importing libcst takes longer than checking a small file, so it waits until there is an edit to make.
        from npumigrate.engine import calls, expressions

        edits = []
        for node, parts in self._expressions:
            if parts is None:
                replacement = expressions.as_list(self.file, node)
            else:
                replacement = expressions.replace_expression(self.file, node, parts)
            edits += replacement.edits
            if replacement.comments:
                edits.append(self._moved_comments(node, replacement.comments))
        for call, changes in self._calls.items():
            edits += calls.edit_arguments(self._source, call, *changes)
        return edits

    def _moved_comments(self, node: ast.expr, comments: list[str]) -> Edit:
        statement = self.file.statement(node)
        if not statements.has_room_before(self._source, statement):
            raise Unfixable("a comment would be lost")
        return statements.before(self.file, statement, comments, Order.BEFORE_STATEMENT)

    def claims(self) -> set[Hashable]:
        """What no other fix may edit in the same pass, even where the spans of the edits differ."""
        blocks = [self.file.block_of(statement) for statement in self._removed]
        return {*self._calls, *self._claimed, *(block[0] for block in blocks if len(block) < _LONG_BLOCK)}

    def _breaks_an_f_string(self, node: ast.AST, edits: list[Edit]) -> bool:
        strings = [outer for outer in self.file.ancestors(node) if isinstance(outer, ast.JoinedStr)]
        if not strings:
            return False
        # Before Python 3.12, positions are right only in an f-string of one line, and quotes cannot nest.
        start, end = self._source.span(strings[-1])
        inner_text = "".join(edit.text for edit in edits if start <= edit.start <= end)
        return any(mark in inner_text for mark in "'\"\\") or strings[-1].lineno != strings[-1].end_lineno
