"""Building and cutting text of which only some parts are known."""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Sequence
from itertools import islice, product

from npumigrate.staging.paths.values import (
    MOST_VALUES,
    UNKNOWN,
    Arguments,
    Constant,
    Items,
    Mark,
    Option,
    Part,
    Parts,
    Record,
    Text,
    Value,
    Values,
    literal_of,
    text,
    union,
)

_PERCENT = re.compile(r"%(?:\((\w*)\))?([-#0 +.\d*]*[a-zA-Z%])")
_KEEPS_TEXT = frozenset(("strip", "encode", "decode", "resolve", "absolute", "as_posix"))


def parts_of(value: Value) -> Parts:
    return value.parts if isinstance(value, Text) else (Mark.HOLE,)


def combine(pieces: Sequence[Values], build: Callable[[Sequence[Parts]], Text]) -> Values:
    """One text for each way that the pieces may turn out. A piece that may be None is taken where it is not."""
    choices = [
        dict.fromkeys(parts_of(value) for value in piece if value != Constant(None)) or [(Mark.HOLE,)]
        for piece in pieces
    ]
    return union([map(build, islice(product(*choices), MOST_VALUES))])


def concatenate(pieces: Sequence[Values]) -> Values:
    return combine(pieces, lambda chosen: text(*(part for parts in chosen for part in parts)))


def is_absolute(parts: Parts) -> bool:
    first = parts[0] if parts else ""
    if isinstance(first, Option):
        return is_absolute(first.default or ())
    return first.startswith("/") if isinstance(first, str) else first in (Mark.HERE, Mark.HOME)


def join(chosen: Sequence[Parts]) -> Text:
    joined: Parts = ()
    for parts in chosen:
        if not joined or is_absolute(parts):
            joined = parts
        else:
            joined = (*joined, "" if isinstance(joined[-1], str) and joined[-1].endswith("/") else "/", *parts)
    return text(*joined)


def parent(parts: Parts) -> Text:
    if parts == (Mark.HERE,) or (parts and isinstance(parts[-1], str) and parts[-1].endswith("..")):
        return text(*parts, "/..")
    for index in reversed(range(len(parts))):
        part = parts[index]
        if isinstance(part, str) and "/" in part:
            return text(*parts[:index], part.rpartition("/")[0] or ("" if index else "/"))
        if isinstance(part, Option) and not index and not part.is_parent:
            return text(part._replace(is_parent=True))
    return text() if all(isinstance(part, str) or part is Mark.ROOT for part in parts) else text(Mark.HOLE)


def expand_user(parts: Parts) -> Text:
    first = parts[0] if parts else ""
    if isinstance(first, Option):
        return text(first._replace(is_expanded=True), *parts[1:])
    if isinstance(first, str) and first.partition("/")[0] == "~":
        return text(Mark.HOME, first[1:], *parts[1:])
    return Text(parts)


def each(values: Values, change: Callable[[Parts], Text]) -> Values:
    return union((change(value.parts),) if isinstance(value, Text) else UNKNOWN for value in values)


def percent(template: Text, given: Values) -> Values:
    first = given[0]
    fields = first.fields if isinstance(first, Record) else {}
    waiting = iter(first.items if isinstance(first, Items) and first.is_exact else [given])
    pieces: list[Values] = []
    for part in template.parts:
        split = _PERCENT.split(part) if isinstance(part, str) else [part]
        pieces.append((text(split[0]),))
        for key, style, rest in zip(split[1::3], split[2::3], split[3::3], strict=True):
            if style == "%":
                pieces.append((text("%"),))
            else:
                value = fields.get(str(key), UNKNOWN) if key else next(waiting, UNKNOWN)
                pieces.append(value if style == "s" else UNKNOWN)
            pieces.append((text(rest),))
    return concatenate(pieces)


def formatted(template: Text, given: Arguments) -> Values:
    pieces: list[Values] = []
    count = 0
    for part in template.parts:
        if not isinstance(part, str):
            pieces.append((text(part),))
            continue
        try:
            fields = list(string.Formatter().parse(part))
        except ValueError:
            return UNKNOWN
        for before, name, style, conversion in fields:
            pieces.append((text(before),))
            if name is not None:
                value = given.get(int(name) if name.isdecimal() else None if name else count, name)
                count += not name
                pieces.append(value if value and style in ("", "s") and conversion in (None, "s") else UNKNOWN)
    return concatenate(pieces)


def text_method(owner: Text, name: str, given: Arguments) -> Values:
    """A method of a string or of a pathlib path."""
    first = given.get(0)
    if name in _KEEPS_TEXT and not (name == "strip" and first):
        return (owner,)
    if name == "rstrip" and literal_of(first) in (None, "/"):
        last = owner.parts[-1] if owner.parts else ""
        return (text(*owner.parts[:-1], last.rstrip("/") if isinstance(last, str) and first else last),)
    if name == "format":
        return formatted(owner, given)
    if name == "expanduser":
        return (expand_user(owner.parts),)
    if name == "joinpath":
        return combine([(owner,), *given.positional], join)
    if name == "split" and literal_of(first) == ",":
        if owner.literal is None:
            return (Items([(owner,)], is_exact=False),)
        return (Items([(text(piece),) for piece in owner.literal.split(",")]),)
    if name == "join" and first and isinstance(first[0], Items) and first[0].is_exact:
        return concatenate([piece for item in first[0].items for piece in ((owner,), item)][1:])
    if name == "replace" and (old := literal_of(first)) and (new := literal_of(given.get(1))) is not None:
        changed: list[Part] = [part.replace(old, new) if isinstance(part, str) else part for part in owner.parts]
        return (text(*changed),)
    return UNKNOWN
