"""Adds a top-level function to a file, below its imports and above the first use."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable

from npumigrate.engine.fix import Fix
from npumigrate.engine.placement import top_place
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import index_in


def tensorflow_for_function(module: Module, fix: Fix, at: ast.AST) -> tuple[str, list[str]]:
    """The name of TensorFlow in a new function, and the import that it needs in a file that loads TensorFlow late."""
    return (fix.tensorflow(at), []) if top_place(module) else ("tf", ["    import tensorflow as tf"])


def define_function(module: Module, fix: Fix, first_use: ast.AST, lines: Callable[[ast.AST], Iterable[str]]) -> None:
    """`lines` is given the node at which to ask for the spellings of names."""
    source, body = module.source, module.tree.body
    user = module.top_statement(first_use)
    imports = (item for item in reversed(body[: index_in(body, user)]) if isinstance(item, ast.Import | ast.ImportFrom))
    last = next(imports, None)
    code = list(lines(user))
    if last is None or not source.ends_its_line(last):
        fix.insert_before(user, [*code, "", ""])
        return
    line = last.end_lineno or last.lineno
    start = source.line_start(line) + len(source.line(line))
    gap = next((count for count in range(2) if source.line(line + 1 + count).strip()), 2)
    indented = (source.indent_step * ((len(text) - len(text.lstrip())) // 4) + text.lstrip() for text in code)
    # Taking the line break makes a second function wait, and so see the blank lines of this one.
    text = source.newline(start).join(["", "", "", *indented, *[""] * (3 - gap)])
    fix.replace_span(start, source.line_start(line + 1), text)
