"""Python 2 rounds a division of integers down. This writes `//` where both sides are surely integers."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Code, Finding, Fix, Module, is_suppressed
from npumigrate.semantics.divisions import Division, divisions, operands, operator_span

from .evidence import has_future, has_python2_habits, runs_on_python2
from .numbers import is_float, is_integer, must_be_integer


def check(module: Module) -> Iterator[Finding]:
    found = [node for node in divisions(module) if isinstance(node.op, ast.Div)]
    if not found or has_future(module, "division") or not runs_on_python2(module):
        return
    unknown: list[Division] = []
    for node in found:
        if has_python2_habits(module) and _divides_integers(module, node):
            start, _ = operator_span(module, node)
            fix = Fix(module).replace_text(start, start, "/")
            message = "Python 2 rounds a division of integers down. `//` does that on both versions."
            yield Finding(node, message, fix, code=Code.PYTHON2_DIVISION)
        elif not any(is_float(module, side) for side in operands(node)):
            unknown.append(node)
    unknown = [node for node in unknown if not is_suppressed(module, "python-version", node)]
    if unknown:
        lines = ", ".join(map(str, sorted({_original_line(module, node) for node in unknown})))
        where = "" if module.source.is_notebook or len(unknown) == 1 else f" The lines are {lines}."
        message = (
            f"If `/` divides integers here, Python 2 rounds down and Python 3 does not.{where} "
            "`npumigrate verify` names each division where that matters."
        )
        yield Finding(unknown[0].lineno, message, advice=True, code=Code.PYTHON2_DIVISION)


def _divides_integers(module: Module, node: Division) -> bool:
    sides = operands(node)
    if all(is_integer(module, side) for side in sides):
        return True
    has_float = any(is_float(module, side) for side in sides)
    return isinstance(node, ast.BinOp) and not has_float and must_be_integer(module, node)


def _original_line(module: Module, node: Division) -> int:
    offset = module.to_original(operator_span(module, node)[0])
    return node.lineno if offset is None else module.original.source.position(offset)[0]
