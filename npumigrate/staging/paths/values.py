"""What the walker knows about a value. An expression has a few of these, one for each way that it may turn out."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from npumigrate.semantics.module import Module

# Answers that depend only on a name or a literal are kept for all the scripts of a run.
CACHE_SIZE = 1 << 14
# Beyond these limits, values are merged into one that says less. See `_merged` and `text`.
MOST_VALUES = 16
_MOST_OBJECTS = 64
_MOST_PARTS = 40
_LONGEST_TEXT = 1000


class Mark(Enum):
    HOLE = "*"  # text that only the run knows, such as a time stamp
    ARGUMENT = "<argument>"  # a positional one, which cannot be picked out ahead of the script's own parser
    HERE = "."  # the entry script's folder
    HOME = "~"
    ROOT = ""  # no text: what comes before it had a name such as DATA_DIR


class OptionText(NamedTuple):
    """Text from the command line, or from an environment variable if the name has no dash."""

    names: tuple[str, ...]
    default: Parts | None
    is_expanded: bool = False  # it went through expanduser
    is_parent: bool = False  # it went through dirname


Part = str | Mark | OptionText
Parts = tuple[Part, ...]


class Text(NamedTuple):
    parts: Parts

    @property
    def literal(self) -> str | None:
        """The whole text, or None if a part of it is not known."""
        known = ""
        for part in self.parts:
            if type(part) is str:
                known += part
            elif part is not Mark.ROOT:
                return None
        return known


class Constant(NamedTuple):
    value: bool | None


class Foreign(NamedTuple):
    """A library's object by its canonical name. A name that starts with "?" belongs to something unknown."""

    name: str


class Items:
    """A list, tuple or set. Unless it `is_exact`, the items stand for any number, in any order."""

    __slots__ = ("is_exact", "items")

    def __init__(self, items: list[Values], is_exact: bool = True) -> None:
        self.items = items
        self.is_exact = is_exact


class Record:
    """A dict, a namespace, a class or an instance. An instance's one base is its class."""

    __slots__ = ("bases", "fields", "is_class")
    is_shared = True  # as for Frame

    def __init__(self, fields: dict[str, Values] | None = None, bases: Values = (), is_class: bool = False) -> None:
        self.fields = fields or {}
        self.bases = bases
        self.is_class = is_class


class Frame:
    """The names of a module, a class body or one call."""

    __slots__ = ("fields", "function", "global_names", "is_shared", "module", "outer", "results")

    def __init__(self, module: Module, outer: Frame | None = None, function: Closure | None = None) -> None:
        self.module = module
        self.outer = outer
        self.function = function
        self.fields: dict[str, Values] = {}
        self.global_names: tuple[str, ...] = ()
        self.results: list[Value] = []
        self.is_shared = outer is None  # whether other functions can read these names

    @property
    def top(self) -> Frame:
        frame = self
        while frame.outer:
            frame = frame.outer
        return frame


class CallValues(NamedTuple):
    """The values of a call's arguments."""

    positional: tuple[Values, ...] = ()
    named: tuple[tuple[str, Values], ...] = ()
    is_open: bool = False  # there may be more, which cannot be seen

    def get(self, position: int | None, *names: str) -> Values:
        for name, values in self.named:
            if name in names:
                return values
        if position is not None and position < len(self.positional):
            return self.positional[position]
        return ()

    def after(self, earlier: CallValues) -> CallValues:
        return CallValues(earlier.positional + self.positional, earlier.named + self.named, self.is_open)

    def flattened(self) -> Iterator[Value]:
        return flattened([*self.positional, *[values for _, values in self.named]])


NO_ARGUMENTS = CallValues()


class Closure(NamedTuple):
    """One of the user's functions, with the names that it can see."""

    node: ast.FunctionDef | ast.Lambda
    frame: Frame
    bound: CallValues = NO_ARGUMENTS
    owner: Record | None = None  # the class that defines it


Value = Text | Constant | Foreign | Items | Record | Frame | Closure
Values = tuple[Value, ...]

UNKNOWN: Values = (Foreign("?"),)
NONE: Values = (Constant(None),)
# Stands for the user's functions and objects that did not fit. A call of it, or of its members, cuts the walk short.
DROPPED = Foreign("?dropped")


def text(*parts: Part) -> Text:
    """Returns the parts as one text. The end of a very long one becomes a hole."""
    merged: list[Part] = []
    for part in parts:
        last = merged[-1] if merged else None
        if type(part) is str:
            if type(last) is str:
                part = last + part
                merged.pop()
            if len(part) > _LONGEST_TEXT:
                return Text((*merged, Mark.HOLE))
            if not part:
                continue
        elif part is last and type(part) is Mark:
            continue
        if len(merged) == _MOST_PARTS:
            return Text((*merged, Mark.HOLE))
        merged.append(part)
    return Text(tuple(merged))


@lru_cache(maxsize=CACHE_SIZE)
def literal_text(literal: str) -> Values:
    return (text(literal),)


def union(groups: Iterable[Iterable[Value]]) -> Values:
    found = tuple(dict.fromkeys(chain.from_iterable(groups)))
    if len(found) > MOST_VALUES:
        return _merged(found)
    return found or UNKNOWN


def _merged(values: Values) -> Values:
    """Returns fewer values that still cover all of these. What is given up becomes unknown."""
    texts: list[Text] = []
    lists: list[Items] = []
    foreign: list[Value] = []
    objects: list[Value] = []
    for value in values:
        if type(value) is Text:
            texts.append(value)
        elif type(value) is Items:
            lists.append(value)
        elif type(value) is Foreign:
            foreign.append(value)
        else:
            objects.append(value)
    if len(texts) > MOST_VALUES:
        texts = _common_starts(texts)
    if len(lists) > MOST_VALUES:
        distinct = dict.fromkeys(item for value in lists for item in value.items)
        lists = [Items(list(distinct), is_exact=False)]
    if len(foreign) > MOST_VALUES:
        unknown = DROPPED if any(is_dropped(value) for value in foreign) else UNKNOWN[0]
        foreign = [*foreign[: MOST_VALUES - 1], unknown]
    if len(objects) > _MOST_OBJECTS:
        objects = [*objects[:_MOST_OBJECTS], DROPPED]
    return tuple(dict.fromkeys([*texts, *lists, *objects, *foreign]))


def is_dropped(value: Value) -> bool:
    return type(value) is Foreign and value.name.startswith(DROPPED.name)


def _common_starts(texts: list[Text]) -> list[Text]:
    """Returns one text for each top folder: `logs/a` and `logs/b` become `logs/` and a hole."""
    by_folder: dict[Part, list[Text]] = {}
    for value in texts:
        first = value.parts[0] if value.parts else ""
        if isinstance(first, str):
            first = first.lstrip("./").partition("/")[0]
        by_folder.setdefault(first, []).append(value)
    if len(by_folder) > MOST_VALUES:
        return [_common_start(texts)]
    return [_common_start(group) for group in by_folder.values()]


def _common_start(texts: list[Text]) -> Text:
    if len(texts) == 1:
        return texts[0]
    shared: list[Part] = []
    for column in zip(*(value.parts for value in texts), strict=False):
        if len(set(column)) > 1:
            words = [part if isinstance(part, str) else "" for part in column]
            shared.append(os.path.commonprefix(words))  # noqa: RUF071 (a part of a name is wanted)
            break
        shared.append(column[0])
    return text(*shared, Mark.HOLE)


def either(groups: Iterable[Values]) -> Values:
    """Returns the outcomes of a choice. In `args.out or "runs"` the text becomes the option's default."""
    found = union(groups)
    if len(found) == 2 and type(found[0]) is Text and type(found[1]) is Text:
        first, second = found[0].parts, found[1].parts
        return _with_fallback(first, second) or _with_fallback(second, first) or found
    return found


def _with_fallback(parts: Parts, fallback: Parts) -> Values:
    """Returns nothing unless `parts` is one option that has no default."""
    if len(parts) != 1 or not isinstance(parts[0], OptionText) or parts[0].default:
        return ()
    if not fallback or fallback[0] is Mark.HOLE or isinstance(fallback[0], OptionText):
        return ()
    return (Text((parts[0]._replace(default=fallback),)),)


def unset_options(values: Values) -> Iterator[str]:
    """Yields the names of the values that are just an option with no default."""
    for value in values:
        if type(value) is Text and len(value.parts) == 1:
            part = value.parts[0]
            if type(part) is OptionText and not part.default and not part.is_parent:
                yield part.names[0]


def elements(values: Values) -> Values:
    """Returns what a loop over these gives."""
    groups: list[Values] = []
    for value in values:
        if type(value) is Items:
            groups += value.items or [UNKNOWN]
        elif value not in NONE:
            groups.append(UNKNOWN)
    return union(groups)


def flattened(groups: Sequence[Values]) -> Iterator[Value]:
    """Yields the values, with the items of a list in place of the list."""
    for values in groups:
        for value in values:
            if type(value) is Items:
                yield from chain.from_iterable(value.items)
            else:
                yield value


def literal_of(values: Values) -> str | None:
    if len(values) == 1 and type(values[0]) is Text:
        return values[0].literal
    return None


def truth_of(values: Values) -> bool | None:
    """Returns None unless the truth is the same on every run. Lists and dicts may have changed unseen."""
    if type(values[0]) is Foreign:
        return None
    truths = set()
    for value in values:
        if type(value) is Constant:
            truths.add(bool(value.value))
        elif type(value) is Text and value.literal is not None:
            truths.add(bool(value.parts))
        else:
            return None
    return truths.pop() if len(truths) == 1 else None
