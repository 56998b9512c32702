"""The routes that a dataset takes through the user's functions, and what each of them is for.

One input function often serves training and evaluation, so each use of a function that returns the data is a route of
its own. What a route reaches decides its purpose: `Estimator.train`, `Model.evaluate`, an optimizer. A name such as
`test_data` always shows that a route evaluates. `train_data` shows that it trains only if the data cannot be followed
any further.
"""

from __future__ import annotations

import ast
from enum import Enum
from typing import NamedTuple

from npumigrate.rule_api import Module
from npumigrate.semantics.call_graph import Reference

from .consumers import Clue, Fork, Position, facts_from

_NAME_CLUES = frozenset((Clue.TRAINING_NAME, Clue.EVALUATION_NAME))


class Purpose(Enum):
    TRAINING = "training"
    EVALUATION = "evaluation"  # or prediction
    REGROUPING = "regrouping"  # the batches are taken apart or batched again
    UNKNOWN = "unknown"


class Route(NamedTuple):
    purpose: Purpose
    # For each function around the dataset that returns it, innermost first: the use of it that this route takes.
    exits: tuple[Reference, ...] = ()
    starts: frozenset[ast.AST] = frozenset()  # the calls that run its iterator's initialiser
    is_fed: bool = False  # a feed replaces the batch, or a tensor that takes its size from the batch


class _Stretch(NamedTuple):
    """A part of a route, from one fork to the next, with what was learnt on the way to it."""

    start: Position
    exits: tuple[Reference, ...] = ()
    clues: frozenset[Clue] = frozenset()


def routes_of(module: Module, dataset: ast.expr) -> list[Route]:
    """Returns the routes of a dataset, of which there is at least one."""
    around = set(module.ancestors(dataset))
    routes = []
    pending = [_Stretch(Position(module, dataset))]
    seen = set(pending)
    while pending:
        stretch = pending.pop()
        facts = facts_from(module, stretch.start)
        clues = stretch.clues | {fact for fact in facts if isinstance(fact, Clue)}
        forks = [fact for fact in facts if isinstance(fact, Fork)]
        if not forks or clues - _NAME_CLUES:
            starts = frozenset(fact for fact in facts if isinstance(fact, ast.AST))
            routes.append(Route(_purpose(clues, starts), stretch.exits, starts, Clue.FED in clues))
        for fork in forks:
            exits = stretch.exits
            if fork.exit and fork.exit.function in around:
                if any(earlier.function is fork.exit.function for earlier in exits):
                    routes.append(Route(Purpose.UNKNOWN, exits))  # the function is recursive
                    continue
                exits += (fork.exit,)
            following = _Stretch(fork.start, exits, clues & _NAME_CLUES)
            if following not in seen:
                seen.add(following)
                pending.append(following)
    return routes or [Route(Purpose.UNKNOWN)]


def _purpose(clues: frozenset[Clue], starts: frozenset[ast.AST]) -> Purpose:
    if Clue.REGROUPED in clues:
        return Purpose.REGROUPING
    if Clue.EVALUATES in clues or Clue.EVALUATION_NAME in clues:
        return Purpose.EVALUATION
    # A second start is often an evaluation pass over the same iterator.
    if len(starts) > 1 or Clue.UNKNOWN_USE in clues:
        return Purpose.UNKNOWN
    if Clue.TRAINS in clues or {Clue.LOST, Clue.TRAINING_NAME} <= clues:
        return Purpose.TRAINING
    return Purpose.UNKNOWN
