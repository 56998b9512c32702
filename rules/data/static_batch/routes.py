"""A way that input data takes through the user's functions, and what it is for."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from npumigrate.rule_api import Module
from npumigrate.semantics.mentions import imported_by_name, readers, reads_of
from npumigrate.semantics.scopes import Function
from npumigrate.semantics.signatures import argument, is_decorated, last_name


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


TRAINING_WORDS = word_set("train training")
EVALUATION_WORDS = word_set(
    "eval evaluate evaluation test testing val valid validate validation dev pred predict prediction infer inference"
)


class Purpose(Enum):
    TRAINING = "training"
    EVALUATION = "evaluation"  # or prediction
    REGROUPING = "regrouping"  # the batches are taken apart or batched again
    UNKNOWN = "unknown"


class Exit(NamedTuple):
    """A function that returns the data, and the place that names it."""

    function: Function
    module: Module
    reference: ast.expr

    @property
    def call(self) -> ast.Call | None:
        """The call that gives the function its arguments, which may be that of `functools.partial`."""
        outer = self.module.parent(self.reference)
        if not isinstance(outer, ast.Call):
            return None
        is_partial = last_name(outer.func) == "partial" and outer.args[:1] == [self.reference]
        return outer if outer.func is self.reference or is_partial else None


@dataclass(eq=False)
class Route:
    exits: tuple[Exit, ...] = ()
    words: set[str] = field(default_factory=set)  # of the names that hold the data
    reached: set[Purpose] = field(default_factory=set)
    starts: set[ast.AST] = field(default_factory=set)  # the calls that run its iterator's initialiser
    is_forked: bool = False
    is_lost: bool = False  # the trail ends, though the data goes on
    is_iterated: bool = False
    is_fed: bool = False  # a feed replaces the batch, or a tensor that takes its size from the batch

    @property
    def purpose(self) -> Purpose:
        if Purpose.REGROUPING in self.reached:
            return Purpose.REGROUPING
        if Purpose.EVALUATION in self.reached or self.words & EVALUATION_WORDS:
            return Purpose.EVALUATION
        # A second start is often an evaluation pass over the same iterator.
        if len(self.starts) > 1 or Purpose.UNKNOWN in self.reached:
            return Purpose.UNKNOWN
        is_named = self.is_lost and self.words & TRAINING_WORDS
        return Purpose.TRAINING if self.reached or is_named else Purpose.UNKNOWN


def references_to(module: Module, function: Function) -> Iterator[tuple[Module, ast.expr]]:
    """The places that may mean a function. A method is matched by its name."""
    if isinstance(module.parent(function), ast.ClassDef):
        yield from ((module, read) for read in reads_of(module, function.name) if isinstance(read, ast.Attribute))
    else:
        yield from ((module, read) for read in readers(module, function.name, function))
    if module.function(function) is None:
        yield from imported_by_name(module, function.name)


def passed_argument(module: Module, function: Function, call: ast.Call, parameter: ast.arg) -> ast.expr | None:
    """What a call of one of the user's functions, or a `functools.partial` of it, is seen to pass."""
    if parameter not in function.args.args:
        return argument(call, parameter.arg)
    is_method = isinstance(module.parent(function), ast.ClassDef) and not is_decorated(function, "staticmethod")
    position = function.args.args.index(parameter) - is_method + (last_name(call.func) == "partial")
    return argument(call, parameter.arg, position)
