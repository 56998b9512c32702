"""The divisions in a file, and where their operators stand."""

from __future__ import annotations

import ast

from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import end_of
from npumigrate.source.lexer import tokens

Division = ast.BinOp | ast.AugAssign


def divisions(module: Module) -> list[Division]:
    """Each `/`, `//`, `/=` and `//=`, in the order of the file."""
    nodes: list[Division] = [*module.nodes(ast.BinOp), *module.nodes(ast.AugAssign)]
    found = [node for node in nodes if isinstance(node.op, ast.Div | ast.FloorDiv)]
    return sorted(found, key=lambda node: end_of(operands(node)[0]))


def operands(node: Division) -> tuple[ast.expr, ast.expr]:
    return (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)


def operator_span(module: Module, node: Division) -> tuple[int, int]:
    """Brackets and comments may stand between the left side and the operator."""
    after_left = module.source.span(operands(node)[0])[1]
    operator = next(token for token in tokens(module.source.text, after_left) if token.text.startswith("/"))
    return operator.start, operator.end
