"""One thing that an expression may be, and how a long list of those is shortened."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

from npumigrate.semantics.identity import original_node
from npumigrate.semantics.scopes import FUNCTIONS

if TYPE_CHECKING:
    from npumigrate.semantics.module import Module

# Each `if a: x = x.f()` doubles the names that `x` may have, so the number of values needs a bound.
MOST_VALUES = 32
_MOST_CALLABLES = 256


class Value(NamedTuple):
    """One thing that an expression may be.

    `node` is where it comes from: a literal, a call, a def, a class, the tree of one of the user's modules, or the
    point at which tracing stopped (such as a parameter that nothing passes).
    """

    module: Module
    node: ast.AST
    # For a library's object, its canonical name. Results of calls end in "()": "tensorflow.Graph().as_default".
    name: str | None = None
    # For an instance of one of the user's classes, that class.
    instance_of: Value | None = None
    # The name is one of several that star imports of libraries might have bound.
    is_guess: bool = False

    @property
    def is_none(self) -> bool:
        return isinstance(self.node, ast.Constant) and self.node.value is None

    @property
    def identity(self) -> ast.AST:
        """A key that is the same for this value in a file's edited copy and in the copy that its importers see."""
        return original_node(self.module, self.node)

    def called_names(self) -> list[str]:
        """The library names that a call of this value runs: its own, or the class whose `__init__` it inherits."""
        if self.name:
            return [self.name]
        if not isinstance(self.node, ast.ClassDef) or self.instance_of or not self.node.bases:
            return []
        return [value.name.removesuffix(".__init__") for value in self.module.member(self, "__init__") if value.name]


Values = tuple[Value, ...]


def shortened(values: Values, unknown: Value) -> Values:
    """Fewer values that support no conclusion which the whole list would not support.

    Values that differ only in unimportant ways are merged. If too many remain, `unknown` takes the place of the rest.
    One value is kept for each function, class and library object, since a call of any of them may need an edit.
    """
    merged: dict[Hashable, Value] = {}
    for value in values:
        merged.setdefault(_essence(value), value)
    kept = list(merged.values())
    if len(kept) <= MOST_VALUES:
        return tuple(kept)
    callables: dict[Hashable, Value] = {}
    for value in kept:
        if key := _callable_key(value):
            callables.setdefault(key, value)
    shortest_first = sorted(callables.values(), key=lambda value: len(value.name or ""))
    return tuple(dict.fromkeys((*kept[:MOST_VALUES], *shortest_first[:_MOST_CALLABLES], unknown)))


def _essence(value: Value) -> Hashable:
    """`tf.Session` is the same wherever it is written, and the middle of `range().map().batch()` does not matter."""
    if value.name is None:
        return value
    first_call, brackets, rest = value.name.partition("()")
    if not brackets:
        return value.name, value.is_guess
    return value.node, first_call, rest.rpartition(".")[2], value.is_guess


def _callable_key(value: Value) -> Hashable:
    """What decides the meaning of a call of this value or of its methods. None for literals and unknown values."""
    if value.name:
        return value.name if value.name.count("()") <= 1 else None
    if value.instance_of:
        return value.instance_of
    return value.node if isinstance(value.node, (*FUNCTIONS, ast.Lambda, ast.ClassDef, ast.Module)) else None
