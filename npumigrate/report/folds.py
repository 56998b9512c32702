"""Folds the generated code in a preview into single lines, so that the edits to the user's own code stand out."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from npumigrate.engine.snippets import copies_in, is_from
from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.names import new_project
from npumigrate.semantics.module import Module
from npumigrate.source.text import Source, split_lines
from npumigrate.staging.block import find_block
from npumigrate.terminal import plural

# npu_options is not among them: its functions hold the user's options.
_FOLDED_SNIPPETS = ("estimator", "loss_scale", "hccl", "hccl_keras", "hccl_keras_handle", "hccl_tensorflow_handle")
_FEWEST_LINES = 3


class Row(NamedTuple):
    """A line of the preview, which is one line of the file or a fold of several."""

    text: str
    number: int  # of its first line, from 0
    label: str | None = None  # what a fold shows in place of its text


class _Fold(NamedTuple):
    first: int
    last: int
    what: str


def folded_rows(before: str, after: str) -> tuple[list[Row], list[Row]]:
    old, new = _parsed(before), _parsed(after)
    old_folds, new_folds = [], []
    if old and new:
        old_folds = list(_in_staging_block(old))
        new_folds = [*_in_staging_block(new), *_added_definitions(old, new), *_added_for_ranks(old, new)]
    return _rows(before, old_folds), _rows(after, new_folds)


def _parsed(text: str) -> Module | None:
    """The text may be one cell of a notebook, with magics."""
    for is_notebook in (False, True):
        try:
            return new_project().module_of(Source(text, is_notebook=is_notebook), None)
        except NpumigrateError:
            continue
    return None


def _in_staging_block(module: Module) -> Iterator[_Fold]:
    """The imports and definitions at the start of the block's function. The call below them stays visible."""
    block = find_block(module)
    if block is None or block.is_edited:
        return
    for function in block.statements:
        if not isinstance(function, ast.FunctionDef):
            continue
        nested = [statement for statement in function.body if is_from("obs", statement)]
        if nested:
            imports = [statement for statement in function.body if isinstance(statement, ast.Import | ast.ImportFrom)]
            first = min(module.source.first_line(statement) for statement in (*imports, *nested))
            yield _Fold(first, nested[-1].end_lineno or first, "functions that copy to and from OBS")


def _added_definitions(old: Module, new: Module) -> Iterator[_Fold]:
    for file in _FOLDED_SNIPPETS:
        had = {definition.name for definition in copies_in(old, file)}
        for definition in copies_in(new, file):
            if definition.name not in had:
                kind = "class" if isinstance(definition, ast.ClassDef) else "def"
                yield _Fold(new.source.first_line(definition), definition.end_lineno or 0, f"{kind} {definition.name}")


def _added_for_ranks(old: Module, new: Module) -> Iterator[_Fold]:
    """The snippets of `distribute` are so many that neighbours share one fold."""
    had = {definition.name for definition in copies_in(old, "distribute")}
    added = {definition for definition in copies_in(new, "distribute") if definition.name not in had}
    for is_added, group in groupby(new.tree.body, key=added.__contains__):
        if is_added:
            statements = list(group)
            first, last = new.source.first_line(statements[0]), statements[-1].end_lineno or 0
            yield _Fold(first, last, "functions for training on several devices")


def _rows(text: str, folds: list[_Fold]) -> list[Row]:
    lines = [line.rstrip("\r\n") for line in split_lines(text)]
    by_start = {fold.first - 1: fold for fold in folds if fold.last - fold.first + 1 >= _FEWEST_LINES}
    rows = []
    number = 0
    while number < len(lines):
        line = lines[number]
        if fold := by_start.get(number):
            indent = line.removesuffix(line.lstrip())
            label = fold_label(fold.what, fold.last - number)
            rows.append(Row("\n".join(lines[number : fold.last]), number, indent + label))
            number = fold.last
        else:
            rows.append(Row(line, number))
            number += 1
    return rows


def fold_label(what: str, lines: int) -> str:
    return f"[{what}: {plural(lines, 'line')} folded]"
