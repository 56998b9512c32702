"""Building and cutting text of which only some parts are known."""

from __future__ import annotations

import ast
import re
import string
from collections.abc import Callable, Sequence
from itertools import chain, product
from math import prod

from npumigrate.staging.paths.values import (
    MOST_VALUES,
    NONE,
    UNKNOWN,
    CallValues,
    Constant,
    Items,
    Mark,
    OptionText,
    Part,
    Parts,
    Record,
    Text,
    Value,
    Values,
    flattened,
    literal_of,
    literal_text,
    text,
    union,
)

_PERCENT = re.compile(r"%(?:\((\w*)\))?([-#0 +.\d*]*[a-zA-Z%])")
_HOLE: Parts = (Mark.HOLE,)
# What `os.name`, `sys.platform` and `platform.system()` give in a job.
_PLATFORMS = ("posix", "linux", "Linux")
_KEEPS_TEXT = frozenset(("strip", "encode", "decode", "resolve", "absolute", "as_posix"))


def parts_of(value: Value) -> Parts:
    return value.parts if type(value) is Text else _HOLE


def _combine(pieces: Sequence[Values], build: Callable[[Sequence[Parts]], Text]) -> Values:
    """Returns one text for each way that the pieces may turn out."""
    if prod(map(len, pieces)) == 1:
        return (build([parts_of(piece[0]) for piece in pieces]),)
    choices = [_choices(piece) for piece in pieces]
    if prod(map(len, choices)) <= MOST_VALUES:
        return union([map(build, product(*choices))])
    # One piece at a time, so that `union` can merge the texts before there are too many.
    found: Values = (text(),)
    for choice in choices:
        found = union([map(build, product(_choices(found), choice))])
    return found


def _choices(piece: Values) -> list[Parts]:
    """Returns the texts that a piece may be. None is left out, since the script cannot build a path from it."""
    return list(dict.fromkeys(parts_of(value) for value in piece if value not in NONE)) or [_HOLE]


def concatenate(pieces: Sequence[Values]) -> Values:
    return _combine(pieces, lambda chosen: text(*chain.from_iterable(chosen)))


def joined(pieces: Sequence[Values]) -> Values:
    """Returns what `os.path.join` gives."""
    return _combine(pieces, join)


def is_absolute(parts: Parts) -> bool:
    first = parts[0] if parts else ""
    if isinstance(first, OptionText):
        return is_absolute(first.default or ())
    return first.startswith("/") if isinstance(first, str) else first in (Mark.HERE, Mark.HOME)


def join(chosen: Sequence[Parts]) -> Text:
    path: Parts = ()
    for parts in chosen:
        if not path or is_absolute(parts):
            path = parts
        elif isinstance(path[-1], str) and path[-1].endswith("/"):
            path = (*path, *parts)
        else:
            path = (*path, "/", *parts)
    return text(*path)


def parent(parts: Parts) -> Text:
    """Returns what `os.path.dirname` gives."""
    if parts == (Mark.HERE,) or (parts and isinstance(parts[-1], str) and parts[-1].endswith("..")):
        return text(*parts, "/..")
    for index in reversed(range(len(parts))):
        part = parts[index]
        if isinstance(part, str) and "/" in part:
            head = part.rpartition("/")[0]
            return text(*parts[:index], head) if index else text(head or "/")
        if isinstance(part, OptionText) and not index and not part.is_parent:
            return text(part._replace(is_parent=True))
    return text() if all(isinstance(part, str) or part is Mark.ROOT for part in parts) else text(Mark.HOLE)


def expand_user(parts: Parts) -> Text:
    first = parts[0] if parts else ""
    if isinstance(first, OptionText):
        return text(first._replace(is_expanded=True), *parts[1:])
    if isinstance(first, str) and first.partition("/")[0] == "~":
        return text(Mark.HOME, first[1:], *parts[1:])
    return Text(parts)


def each(values: Values, change: Callable[[Parts], Text]) -> Values:
    return union((change(value.parts),) if isinstance(value, Text) else UNKNOWN for value in values)


def percent(template: Text, given: Values) -> Values:
    """Returns `template % given`. Only `%s` is filled in, and any other field is a hole."""
    first = given[0]
    fields = first.fields if isinstance(first, Record) else {}
    waiting = iter(first.items if isinstance(first, Items) and first.is_exact else [given])
    pieces: list[Values] = []
    for part in template.parts:
        if not isinstance(part, str):
            pieces.append((text(part),))
            continue
        start = 0
        for field in _PERCENT.finditer(part):
            pieces.append(literal_text(part[start : field.start()]))
            start = field.end()
            key, style = field.groups()
            if style == "%":
                pieces.append(literal_text("%"))
                continue
            value = fields.get(key, UNKNOWN) if key else next(waiting, UNKNOWN)
            pieces.append(value if style == "s" else UNKNOWN)
        pieces.append(literal_text(part[start:]))
    return concatenate(pieces)


def _formatted(template: Text, given: CallValues) -> Values:
    """Returns `template.format(...)`. A field with a format of its own is a hole."""
    pieces: list[Values] = []
    next_position = 0
    for part in template.parts:
        if not isinstance(part, str):
            pieces.append((text(part),))
            continue
        try:
            fields = list(string.Formatter().parse(part))
        except ValueError:
            return UNKNOWN
        for before, name, style, conversion in fields:
            pieces.append(literal_text(before))
            if name is None:
                continue
            if not name:
                value = given.get(next_position)
                next_position += 1
            elif name.isdecimal():
                value = given.get(int(name))
            else:
                value = given.get(None, name)
            is_plain = style in ("", "s") and conversion in (None, "s")
            pieces.append(value if value and is_plain else UNKNOWN)
    return concatenate(pieces)


def text_method(owner: Text, name: str, given: CallValues) -> Values:
    """Returns the result of a method of a string or of a pathlib path."""
    first = given.get(0)
    if name in _KEEPS_TEXT and not (name == "strip" and first):
        return (owner,)
    if name in ("lower", "startswith") and owner.literal in _PLATFORMS:
        return _platform_method(owner.literal or "", name, first)
    if name == "rstrip" and literal_of(first) in (None, "/"):
        return (_without_last_slash(owner) if first else owner,)
    if name == "format":
        return _formatted(owner, given)
    if name == "expanduser":
        return (expand_user(owner.parts),)
    if name == "joinpath":
        return joined([(owner,), *given.positional])
    if name == "split" and literal_of(first) == ",":
        if owner.literal is None:
            return (Items([(owner,)], is_exact=False),)
        return (Items([(text(piece),) for piece in owner.literal.split(",")]),)
    if name == "join" and first and isinstance(first[0], Items) and first[0].is_exact:
        return _separated(first[0].items, owner)
    if name == "replace":
        return _replaced(owner, literal_of(first), literal_of(given.get(1)))
    return UNKNOWN


def _without_last_slash(value: Text) -> Text:
    if value.parts and isinstance(value.parts[-1], str):
        return text(*value.parts[:-1], value.parts[-1].rstrip("/"))
    return value


def _separated(items: list[Values], separator: Text) -> Values:
    pieces: list[Values] = []
    for item in items:
        if pieces:
            pieces.append((separator,))
        pieces.append(item)
    return concatenate(pieces)


def _replaced(value: Text, old: str | None, new: str | None) -> Values:
    if not old or new is None:
        return UNKNOWN
    changed: list[Part] = [part.replace(old, new) if isinstance(part, str) else part for part in value.parts]
    return (text(*changed),)


# Tests of the platform


def _platform_method(platform: str, name: str, argument: Values) -> Values:
    if name == "lower":
        return literal_text(platform.lower())
    starts = _literals(argument)
    return UNKNOWN if starts is None else (Constant(platform.startswith(starts)),)


def platform_is_in(left: Values, right: Values) -> bool | None:
    """Decides `"win" in sys.platform` and `os.name in ("nt", "ce")`. Returns None for any other test."""
    word, whole = literal_of(left), literal_of(right)
    if word is not None and whole is not None:
        return word in whole if whole in _PLATFORMS else None
    if word not in _PLATFORMS or len(right) > 1 or not (isinstance(right[0], Items) and right[0].is_exact):
        return None
    choices = _literals(right)
    return None if choices is None else word in choices


def start_of_platform(owner: Text, index: ast.Slice) -> Values:
    """Returns the value of `sys.platform[:3]`, and an unknown one for any other slice."""
    platform, end = owner.literal or "", index.upper
    if platform in _PLATFORMS and not index.lower and not index.step and isinstance(end, ast.Constant):
        return literal_text(platform[: end.value]) if isinstance(end.value, int) else UNKNOWN
    return UNKNOWN


def _literals(values: Values) -> tuple[str, ...] | None:
    """Returns a text, or those in a tuple. Returns None if one is not known."""
    found = [literal_of((value,)) for value in flattened([values])]
    return tuple(word for word in found if word is not None) if found and None not in found else None
