"""Tells whether a program uses a flag where only an integer works."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Module
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import last_name

from ._flag_internals import is_flags
from ._kinds import INTEGER_OPERATORS
from ._uses import uses_of

# The arguments of these are counts or shapes, and a float raises an exception.
_TAKE_COUNTS = frozenset(("range", "xrange", "next_batch", "reshape", "zeros", "ones", "empty", "rand", "randn"))
_COUNT_KEYWORDS = frozenset(("batch_size", "size", "epochs"))


def needs_integer(module: Module, flag: str) -> bool:
    for file in module.program.files:
        for read in reads_of(file, flag):
            is_the_flag = isinstance(read, ast.Attribute) and is_flags(file, read.value)
            if is_the_flag and any(_is_count(*place) for place in uses_of(file, read, _enclosing_arithmetic)):
                return True
    return False


def _enclosing_arithmetic(module: Module, node: ast.expr) -> Iterator[ast.expr]:
    outer = module.parent(node)
    if isinstance(outer, ast.BinOp) and isinstance(outer.op, INTEGER_OPERATORS):
        yield outer


def _is_count(module: Module, node: ast.expr) -> bool:
    outer = module.parent(node)
    if isinstance(outer, ast.List | ast.Tuple):
        outer = module.parent(outer)
    if isinstance(outer, ast.keyword):
        call = module.parent(outer)
        # A function of the user's own may convert its argument, and is followed instead.
        return outer.arg in _COUNT_KEYWORDS and isinstance(call, ast.Call) and bool(module.names(call.func))
    if isinstance(outer, ast.Call):
        return last_name(outer.func) in _TAKE_COUNTS
    return isinstance(outer, ast.Slice)
