"""Writes the definitions of hccl_helpers.toml into a file: each once, above the code that needs it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import pairwise

from npumigrate.engine import placement, statements
from npumigrate.engine.edits import Order
from npumigrate.rule_api import Fix, Module
from npumigrate.semantics.scopes import FUNCTIONS, index_in, start_of
from npumigrate.tables import table

_PLACEHOLDER = r"\$(\w+)"


class Helpers:
    """`spell` gives code with its `$names` filled in, and `write` adds the definitions that those need."""

    def __init__(self, module: Module, fix: Fix, standalone_keras: bool = False) -> None:
        self._module = module
        self._fix = fix
        self._standalone_keras = standalone_keras
        self._templates: dict[str, str] = dict(table(__file__, "hccl_helpers")["helpers"])
        # By the function or module that gets them: the statement that they go above, and their names.
        self._anchors: dict[ast.AST, ast.stmt] = {}
        self._wanted: dict[ast.AST, set[str]] = {}
        self._last_lines: list[str] = []

    def define(self, name: str, template: str) -> None:
        self._templates[name] = template

    def spell(self, template: str, at: ast.AST) -> str:
        return re.sub(_PLACEHOLDER, lambda match: self._name(match[1], at), template)

    def _name(self, name: str, at: ast.AST) -> str:
        if name in self._templates:
            self._want(name, at)
            return self._module.free_name(name)
        if name == "keras":
            return self._fix.module("keras", at) if self._standalone_keras else f"{self._fix.tensorflow(at)}.keras"
        if name == "tf":
            return self._fix.tensorflow(at)
        return self._fix.module(name, at) if name in ("os", "atexit") else self._fix.npu(name, at)

    def _want(self, name: str, at: ast.AST) -> None:
        home, anchor = self._home(at)
        self._anchors[home] = min(self._anchors.get(home, anchor), anchor, key=start_of)
        wanted, pending = self._wanted.setdefault(home, set()), [name]
        for needed in pending:
            if needed in self._templates and needed not in wanted:
                wanted.add(needed)
                pending += re.findall(_PLACEHOLDER, self._templates[needed])

    def _home(self, at: ast.AST) -> tuple[ast.AST, ast.stmt]:
        """After the file's imports, unless TensorFlow is loaded only later or inside a function."""
        module = self._module
        chain = [node for node in (at, *module.ancestors(at)) if isinstance(node, ast.stmt)][::-1]
        place = placement.top_place(module)
        is_import = isinstance(at, ast.alias) and module.function(at) is None
        if (
            place
            and place.statement is not module.tree.body[-1]
            and (is_import or place.position <= start_of(chain[0]))
        ):
            following = module.tree.body[index_in(module.tree.body, place.statement) + 1]
            return module.tree, following
        for outer, inner in pairwise(chain):
            if isinstance(outer, FUNCTIONS):
                return outer, inner
        return module.tree, chain[0]

    def come_after(self, statement: ast.stmt) -> bool:
        """Whether a statement at the top level runs before the definitions."""
        anchor = self._anchors.get(self._module.tree)
        return anchor is not None and start_of(statement) < start_of(anchor)

    def follow_with(self, lines: list[str]) -> None:
        """Lines for the top level, just below the definitions."""
        self._last_lines += lines

    def _lines_for(self, home: ast.AST) -> Iterator[str]:
        gap = [""] * (2 if home is self._module.tree else 1)
        for name, template in self._templates.items():
            if name in self._wanted[home]:
                yield from self.spell(template, self._anchors[home]).splitlines()
                yield from gap
        if self._last_lines and home is self._module.tree:
            yield from (*self._last_lines, *gap)

    def write(self) -> None:
        module, source = self._module, self._module.source
        for home, anchor in list(self._anchors.items()):
            lines = list(self._lines_for(home))
            above = self._first_line_of_gap(anchor) if home is module.tree else None
            if above is None:
                self._fix.insert_before(anchor, lines)
                continue
            blank = next((count for count in (0, 1) if source.line(above + count).strip()), 2)
            text = statements.before(module, anchor, ["", "", *lines[: len(lines) - blank]], Order.REPLACEMENT).text
            self._fix.replace_span(source.line_start(above), source.line_start(above), text)

    def _first_line_of_gap(self, anchor: ast.stmt) -> int | None:
        """The line after the file's imports, so that the comments above `anchor` stay with it."""
        module, source = self._module, self._module.source
        place = placement.top_place(module)
        if (
            not place
            or place.position > start_of(anchor)
            or source.is_notebook
            or not statements.has_room_before(source, anchor)
        ):
            return None
        return (place.statement.end_lineno or 0) + 1
