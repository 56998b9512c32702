"""The places where only an integer works: a slice, a range or a shape."""

from __future__ import annotations

import ast

from npumigrate.rule_api import Module
from npumigrate.semantics.signatures import argument, dotted

_KEEP_INTEGERS = (ast.Add, ast.Sub, ast.Mult)
# For each function, the name and position of the parameter that refuses a float.
_COUNT_PARAMETERS = {
    "numpy.zeros": ("shape", 0),
    "numpy.ones": ("shape", 0),
    "numpy.empty": ("shape", 0),
    "numpy.reshape": ("newshape", 1),
    "numpy.random.choice": ("size", 1),
    "numpy.random.randint": ("size", 2),
    "numpy.random.normal": ("size", 2),
    "numpy.random.uniform": ("size", 2),
    "tensorflow.zeros": ("shape", 0),
    "tensorflow.ones": ("shape", 0),
    "tensorflow.reshape": ("shape", 1),
    "tensorflow.random_normal": ("shape", 0),
    "tensorflow.random_uniform": ("shape", 0),
    "tensorflow.truncated_normal": ("shape", 0),
}


def is_count(module: Module, node: ast.expr) -> bool:
    """Whether a float would fail at this very place."""
    outer = module.parent(node)
    if isinstance(outer, ast.Slice):
        return True
    if isinstance(outer, ast.List | ast.Tuple):
        node, outer = outer, module.parent(outer)
    if isinstance(outer, ast.keyword):
        outer = module.parent(outer)
    if not isinstance(outer, ast.Call):
        return False
    if parameter := _COUNT_PARAMETERS.get(module.resolve(outer.func) or ""):
        return argument(outer, *parameter) is node
    # In `x.reshape([rows, 2])` the list is the only argument. In `K.reshape([a, b], shape)` it is the data.
    if isinstance(outer.func, ast.Attribute) and outer.func.attr == "reshape":
        return isinstance(node, ast.List | ast.Tuple) and outer.args == [node]
    return dotted(outer.func) in ("range", "xrange") and node in outer.args


def arithmetic_around(module: Module, node: ast.expr) -> list[ast.expr]:
    """The sum, difference or product that has this operand, if there is one. A float operand makes it a float."""
    outer = module.parent(node)
    return [outer] if isinstance(outer, ast.BinOp) and isinstance(outer.op, _KEEP_INTEGERS) else []
