"""Lets old code run in a workspace on Python 3.7 and TensorFlow 1.15, with the division of Python 2."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from npumigrate.engine.batch import migrate_contents
from npumigrate.engine.edits import Edit, Order, Splice
from npumigrate.engine.files import FileResult
from npumigrate.engine.finding import Code
from npumigrate.engine.registry import Phase, rules
from npumigrate.execution.workspace import Workspace
from npumigrate.frameworks.names import new_project
from npumigrate.semantics.divisions import divisions, operator_span
from npumigrate.semantics.module import Module
from npumigrate.settings import Settings
from npumigrate.source.document import Document


def convert_old_code(workspace: Workspace, files: dict[Path, bytes]) -> dict[Path, FileResult]:
    """Make the edits that old code needs, and return the files that changed. The run needs the probe "division".

    No edit is for the NPU. This is done in the workspace, because only there is each file beside its own modules.
    """
    names = tuple(rule.name for rule in rules() if rule.family == "compat" and rule.phase < Phase.MAIN)

    def convert(contents: dict[Path, bytes]) -> dict[Path, FileResult]:
        views = {workspace.view(file): content for file, content in contents.items()}
        # After these come the results of any shared helpers that the files import.
        results = migrate_contents(views, Settings(select=names))[: len(contents)]
        return dict(zip(contents, results, strict=True))

    results = convert(files)
    changed = {file: result for file, result in results.items() if result.status == "changed"}
    if divided := _with_python2_division(files, list(results.values())):
        results = convert(divided)
    workspace.write({file: result.migrated for file, result in results.items() if result.migrated != files[file]})
    return changed


def _with_python2_division(files: dict[Path, bytes], conversions: Sequence[FileResult]) -> dict[Path, bytes] | None:
    """The original's files with calls of the division probe in them, or None if no file divides as Python 2 does.

    `conversions` has the result of the rule python-version for each file, in the same order.
    """
    result = dict(files)
    for number, (file, conversion) in enumerate(zip(files, conversions, strict=True)):
        if any(note.code is Code.PYTHON2_DIVISION for note in conversion.findings):
            _, module = new_project().open(files[file], file, on_disk=False)
            text = Splice(module.source.text, _edits(module, number)).text
            result[file] = Document(files[file]).with_text(text)
    return None if result == files else result


def _edits(module: Module, file_number: int) -> Iterator[Edit]:
    """No edit adds a line."""
    for number, node in enumerate(divisions(module)):
        if not isinstance(node.op, ast.Div):
            continue
        site = f"({file_number}, {number})"
        if isinstance(node, ast.BinOp):
            yield from _around(module, node, "__python2_divide__(", f", {site})")
            yield Edit(*operator_span(module, node), ",")
        elif isinstance(node.target, ast.Name):
            yield Edit(*operator_span(module, node), f"= __python2_divide__({node.target.id}, (")
            yield from _around(module, node, "", f"), {site}, True)")
        else:
            yield from _around(module, node.target.value, "__python2_owner__(", f", {site})")
    for call in module.calls_to({"math.floor", "math.ceil"}):
        yield from _around(module, call, "__python2_float__(", ")")


def _around(module: Module, node: ast.AST, opening: str, closing: str) -> Iterator[Edit]:
    start, end = module.source.span(node)
    # In `return-a/b` the call must not touch the keyword.
    space = " " if opening and module.source.text[start - 1 : start].isalpha() else ""
    yield Edit(start, start, space + opening, Order.OPENER, nesting=start - end)
    yield Edit(end, end, closing, Order.CLOSER, nesting=end - start)
