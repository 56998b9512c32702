"""Branches that choose between an NPU and another device."""

from __future__ import annotations

import ast
import re

from npumigrate.frameworks.configs import _DEVICE_WORDS, _NPU_WORDS, _OTHER_DEVICE_WORDS, _words, has_npu_code
from npumigrate.semantics.module import Module
from npumigrate.semantics.signatures import dotted


def is_for_another_device(module: Module, node: ast.AST) -> bool:
    """Whether a migrated file reaches a node only when it is told to use a GPU or CPU instead of the NPU."""
    if not has_npu_code(module):
        return False
    for branch, side in module.branches(node):
        words = _words(branch.test)
        holds = side != _is_negated(branch.test)
        if words & _NPU_WORDS:
            if not holds:
                return True
        elif words & _DEVICE_WORDS:
            other = branch.orelse if side else branch.body
            if _holds_npu_code(module, other if isinstance(other, list) else [other]):
                return True
            if holds and words & _OTHER_DEVICE_WORDS and _chooses_npu_elsewhere(module, branch.test):
                return True
    return False


def _holds_npu_code(module: Module, nodes: list[ast.stmt] | list[ast.expr]) -> bool:
    return any(re.search(r"(?i)(?<![a-z])npu", module.source.code(node)) for node in nodes)


def _chooses_npu_elsewhere(module: Module, test: ast.expr) -> bool:
    """`if chip == "gpu"`, in a file that also asks `if chip == "npu"`."""
    subject = dotted(test.left) if isinstance(test, ast.Compare) else None
    return subject is not None and any(
        dotted(other.left) == subject and _words(other) & _NPU_WORDS for other in module.nodes(ast.Compare)
    )


def _is_negated(test: ast.expr) -> bool:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return not _is_negated(test.operand)
    if not isinstance(test, ast.Compare):
        return False
    right = test.comparators[0]
    is_false = isinstance(right, ast.Constant) and right.value in (False, None, "False", "false", "0")
    return isinstance(test.ops[0], ast.NotEq | ast.NotIn | ast.IsNot) != is_false
