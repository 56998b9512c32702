"""What the walker knows about a value. An expression has a few of these, one for each way that it may turn out."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from npumigrate.semantics.module import Module

MOST_VALUES = 16
_MOST_PARTS = 40
_LONGEST_TEXT = 1000


class Mark(Enum):
    HOLE = "*"  # text that only the run knows, such as a time stamp
    ARGUMENT = "<argument>"  # a positional one, which cannot be picked out ahead of the script's own parser
    HERE = "."  # the entry script's folder
    HOME = "~"
    ROOT = ""  # no text: what comes before it had a name such as DATA_DIR


class Option(NamedTuple):
    """Text from the command line, or from an environment variable if the name has no dash."""

    names: tuple[str, ...]
    default: Parts | None
    is_expanded: bool = False  # it went through expanduser
    is_parent: bool = False  # it went through dirname


Part = str | Mark | Option
Parts = tuple[Part, ...]


@dataclass(frozen=True, slots=True)
class Text:
    parts: Parts

    @property
    def literal(self) -> str | None:
        pieces = [part for part in self.parts if isinstance(part, str)]
        return "".join(pieces) if len(pieces) + self.parts.count(Mark.ROOT) == len(self.parts) else None


@dataclass(frozen=True, slots=True)
class Constant:
    value: bool | None


@dataclass(frozen=True, slots=True)
class Foreign:
    """A library's object by its canonical name. A name that starts with "?" belongs to something unknown."""

    name: str


@dataclass(eq=False, slots=True)
class Items:
    """A list, tuple or set. Unless it `is_exact`, the items stand for any number, in any order."""

    items: list[Values]
    is_exact: bool = True


@dataclass(eq=False, slots=True)
class Record:
    """A dict, a namespace, a class or an instance. An instance's one base is its class."""

    fields: dict[str, Values] = field(default_factory=dict)
    bases: Values = ()
    is_class: bool = False


@dataclass(eq=False, slots=True)
class Frame:
    """The names of a module, a class body or one call."""

    module: Module
    outer: Frame | None = None
    fields: dict[str, Values] = field(default_factory=dict)
    global_names: tuple[str, ...] = ()
    results: list[Value] = field(default_factory=list)
    function: Function | None = None

    @property
    def top(self) -> Frame:
        frame = self
        while frame.outer:
            frame = frame.outer
        return frame


class Arguments(NamedTuple):
    positional: tuple[Values, ...] = ()
    named: tuple[tuple[str, Values], ...] = ()
    is_open: bool = False  # there may be more, which cannot be seen

    def get(self, position: int | None, *names: str) -> Values:
        for name, values in self.named:
            if name in names:
                return values
        return self.positional[position] if position is not None and position < len(self.positional) else ()

    def after(self, earlier: Arguments) -> Arguments:
        return Arguments(earlier.positional + self.positional, earlier.named + self.named, self.is_open)


@dataclass(frozen=True, slots=True)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    frame: Frame
    bound: Arguments = field(default_factory=Arguments)
    owner: Record | None = None  # the class that defines it


Value = Text | Constant | Foreign | Items | Record | Frame | Function
Values = tuple[Value, ...]

UNKNOWN: Values = (Foreign("?"),)
NONE: Values = (Constant(None),)


def text(*parts: Part) -> Text:
    merged: list[Part] = []
    for part in parts:
        if isinstance(part, str) and merged and isinstance(merged[-1], str):
            merged[-1] += part
        elif part != "" and not (isinstance(part, Mark) and merged and merged[-1] is part):
            merged.append(part)
    for index, part in enumerate(merged):
        if index == _MOST_PARTS or (isinstance(part, str) and len(part) > _LONGEST_TEXT):
            return Text((*merged[:index], Mark.HOLE))
    return Text(tuple(merged))


def union(groups: Iterable[Iterable[Value]]) -> Values:
    found = tuple(dict.fromkeys([value for group in groups for value in group]))
    return found[:MOST_VALUES] if found else UNKNOWN


def either(groups: Iterable[Values]) -> Values:
    """The outcomes of a choice. In `args.out or "runs"` the text is the option's real default."""
    found = union(groups)
    if len(found) == 2 and isinstance(found[0], Text) and isinstance(found[1], Text):
        for bare, other in ((found[0].parts, found[1].parts), (found[1].parts, found[0].parts)):
            option = bare[0] if len(bare) == 1 else None
            is_plain = bool(other) and other[0] is not Mark.HOLE and not isinstance(other[0], Option)
            if isinstance(option, Option) and not option.default and is_plain:
                return (Text((option._replace(default=other),)),)
    return found


def elements(values: Values) -> Values:
    """What a loop over these gives."""
    return union(
        union(value.items) if isinstance(value, Items) else UNKNOWN for value in values if value != Constant(None)
    )


def literal_of(values: Values) -> str | None:
    return values[0].literal if len(values) == 1 and isinstance(values[0], Text) else None


def truth_of(values: Values) -> bool | None:
    """None unless it is the same on every run. Lists and dicts may have changed unseen."""
    truths: set[bool | None] = set()
    for value in values:
        if isinstance(value, Constant):
            truths.add(bool(value.value))
        else:
            truths.add(bool(value.parts) if isinstance(value, Text) and value.literal is not None else None)
    return truths.pop() if len(truths) == 1 else None
