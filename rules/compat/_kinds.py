"""What kind of value an expression is sure to have: an integer, a list or a text."""

from __future__ import annotations

import ast
from collections.abc import Callable

from npumigrate.rule_api import Module, Value

_LIST_MAKERS = frozenset(
    ("builtins.list()", "builtins.tuple()", "builtins.sorted()", "tensorflow.split()", "tensorflow.unpack()",
     "tensorflow.unstack()")
)  # fmt: skip
_INTEGER_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)

Seen = frozenset[ast.AST]


def _holds_for_all(module: Module, node: ast.expr, test: Callable[[Value, Seen], bool], seen: Seen) -> bool:
    """`seen` has the operations that are being examined, since `n = n + 1` in a loop leads back to itself."""
    return all(value.node not in seen and test(value, seen | {value.node}) for value in module.values(node))


def is_integer(module: Module, node: ast.expr, seen: Seen = frozenset()) -> bool:
    """True for `1`, `-1`, `len(shape) - 1` and names that hold those."""
    return _holds_for_all(module, node, _is_integer_value, seen)


def _is_integer_value(value: Value, seen: Seen) -> bool:
    module, node = value.module, value.node
    if isinstance(node, ast.Constant):
        return type(node.value) is int
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return is_integer(module, node.operand, seen)
    if isinstance(node, ast.BinOp) and isinstance(node.op, _INTEGER_OPERATORS):
        return is_integer(module, node.left, seen) and is_integer(module, node.right, seen)
    is_rank = isinstance(node, ast.Attribute) and node.attr in ("ndims", "ndim")
    return is_rank or value.name in ("builtins.len()", "builtins.int()")


def is_list(module: Module, node: ast.expr, seen: Seen = frozenset()) -> bool:
    """True for a list or tuple: `[a, b]`, `[a] + rest`, `tf.unstack(x)` and names that hold those."""
    return _holds_for_all(module, node, _is_list_value, seen)


def _is_list_value(value: Value, seen: Seen) -> bool:
    module, node = value.module, value.node
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
        return is_list(module, node.left, seen) or is_list(module, node.right, seen)
    return isinstance(node, ast.List | ast.Tuple | ast.ListComp) or value.name in _LIST_MAKERS


def is_text(module: Module, node: ast.expr, seen: Seen = frozenset()) -> bool:
    """True for `"loss"`, `"loss_%d" % n` and names that hold those."""
    return _holds_for_all(module, node, _is_text_value, seen)


def _is_text_value(value: Value, seen: Seen) -> bool:
    module, node = value.module, value.node
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mod):
        return is_text(module, node.left, seen)
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))
