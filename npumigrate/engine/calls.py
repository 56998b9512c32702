"""Edits to a call's argument list, made with libcst so that commas, comments and line breaks come out right.

libcst sees only a skeleton, in which the callee and each argument are a short name. That keeps it fast, lets it work
on Python 2 and on expressions too deep for it, and leaves the arguments free for other edits.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import libcst as cst

from npumigrate.engine.edits import Edit, Order, Unfixable
from npumigrate.semantics.scopes import start_of
from npumigrate.source.text import Source

_HOLE = "npumigrate_hole_{}_"
_HOLES = re.compile(r"npumigrate_hole_(\d+)_")
_TIGHT_EQUAL = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))

Whitespace = cst.BaseParenthesizableWhitespace


class _Skeleton(NamedTuple):
    """A call in which the callee and each argument are a numbered name, which we call a hole."""

    module: cst.Module
    call: cst.Call
    holes: list[tuple[int, int]]  # the span of the user's code that each stands for
    arguments: list[ast.expr]


def edit_arguments(
    source: Source,
    call: ast.Call,
    added: Sequence[tuple[str | None, str]],
    removed: Sequence[ast.expr],
    renamed: dict[ast.expr, str],
) -> list[Edit]:
    """Add (keyword, code) pairs, remove arguments by their value, and give others a keyword."""
    skeleton = _skeleton(source, call)
    node = skeleton.call
    arguments = list(node.args)
    for value, keyword in renamed.items():
        index = skeleton.arguments.index(value)
        arguments[index] = arguments[index].with_changes(keyword=cst.Name(keyword), equal=_equal_of(arguments[index]))
    node = node.with_changes(args=arguments)
    for index in sorted((skeleton.arguments.index(value) for value in removed), reverse=True):
        node = _without_argument(node, index)
    fillings = [source.text[start:end] for start, end in skeleton.holes]
    for new_keyword, code in added:
        hole = cst.Name(_HOLE.format(len(fillings)))
        fillings.append(code)
        new = cst.Arg(hole, cst.Name(new_keyword), _TIGHT_EQUAL) if new_keyword else cst.Arg(hole)
        node = _with_argument(node, new)
    return list(_edits(source, source.span(call), skeleton.holes, fillings, skeleton.module.code_for_node(node)))


def _equal_of(argument: cst.Arg) -> cst.AssignEqual:
    return argument.equal if isinstance(argument.equal, cst.AssignEqual) else _TIGHT_EQUAL


def _skeleton(source: Source, call: ast.Call) -> _Skeleton:
    positional = [item.value if isinstance(item, ast.Starred) else item for item in call.args]
    arguments = sorted([*positional, *(item.value for item in call.keywords)], key=start_of)
    start, end = source.span(call)
    holes = [source.span(node) for node in (call.func, *arguments)]
    pieces = []
    for number, (hole_start, hole_end) in enumerate(holes):
        pieces += [source.text[start:hole_start], _HOLE.format(number)]
        start = hole_end
    code = "".join([*pieces, source.text[start:end]])
    try:
        # The brackets let a call go on across lines, as it may inside outer ones.
        module = cst.parse_module(f"[{code}]", cst.PartialParserConfig(default_newline=source.newline(holes[0][1])))
        line = cst.ensure_type(module.body[0], cst.SimpleStatementLine)
        outer = cst.ensure_type(cst.ensure_type(line.body[0], cst.Expr).value, cst.List)
        node = outer.elements[0].value
    except (cst.ParserSyntaxError, cst.CSTValidationError, UnicodeError, RecursionError):
        raise Unfixable("its argument list has an unusual form") from None
    if not isinstance(node, cst.Call) or module.code_for_node(node) != code:
        raise Unfixable("its argument list has an unusual form")
    return _Skeleton(module, node, holes, arguments)


def _space_after(argument: cst.Arg) -> Whitespace:
    if isinstance(argument.comma, cst.Comma) and not argument.comma.whitespace_after.empty:
        return argument.comma.whitespace_after
    return argument.whitespace_after_arg


def _space_before(call: cst.Call, index: int) -> Whitespace:
    return _space_after(call.args[index - 1]) if index else call.whitespace_before_args


def _followed_by(argument: cst.Arg, space: Whitespace, comma: bool) -> cst.Arg:
    if not comma:
        return argument.with_changes(comma=cst.MaybeSentinel.DEFAULT, whitespace_after_arg=space)
    mark = argument.comma if isinstance(argument.comma, cst.Comma) else cst.Comma()
    return argument.with_changes(
        comma=mark.with_changes(whitespace_after=space), whitespace_after_arg=cst.SimpleWhitespace("")
    )


def _without_comments(space: Whitespace) -> Whitespace:
    if not isinstance(space, cst.ParenthesizedWhitespace):
        return space
    return space.with_changes(first_line=cst.TrailingWhitespace(newline=space.first_line.newline), empty_lines=())


def _has_comment(space: Whitespace) -> bool:
    if not isinstance(space, cst.ParenthesizedWhitespace):
        return False
    return bool(space.first_line.comment) or any(line.comment for line in space.empty_lines)


def _separator(call: cst.Call, index: int) -> Whitespace:
    """A line break if the argument at `index` starts a line, else a space."""
    space = _space_before(call, index)
    is_alone = len(call.args) == 1 and not isinstance(_space_after(call.args[0]), cst.ParenthesizedWhitespace)
    if isinstance(space, cst.ParenthesizedWhitespace) and not is_alone:
        return _without_comments(space)
    return cst.SimpleWhitespace(" ")


def _with_argument(call: cst.Call, new: cst.Arg) -> cst.Call:
    arguments = list(call.args)
    for index, other in enumerate(arguments):
        # Python 2 wants `**kwargs` last.
        if other.star == "**" or (other.keyword and not new.keyword):
            arguments.insert(index, _followed_by(new, _separator(call, index), comma=True))
            return call.with_changes(args=arguments)
    if not arguments:
        return call.with_changes(args=[new])
    last = arguments.pop()
    tail, separator = _space_after(last), _separator(call, len(arguments))
    # A comment stays behind the argument that it was about.
    if _has_comment(tail) and isinstance(separator, cst.ParenthesizedWhitespace):
        separator = tail.with_changes(last_line=separator.last_line)
    elif _has_comment(tail):
        separator = tail
    arguments.append(_followed_by(last, separator, comma=True))
    arguments.append(_followed_by(new, _without_comments(tail), comma=isinstance(last.comma, cst.Comma)))
    return call.with_changes(args=arguments)


def _without_argument(call: cst.Call, index: int) -> cst.Call:
    arguments = list(call.args)
    removed = arguments.pop(index)
    is_last = index == len(arguments)
    space = _merged_space(_space_before(call, index), _space_after(removed), is_first=index == 0, is_last=is_last)
    if index == 0:
        return call.with_changes(args=arguments, whitespace_before_args=space)
    comma = not is_last or isinstance(removed.comma, cst.Comma)
    arguments[index - 1] = _followed_by(arguments[index - 1], space, comma)
    return call.with_changes(args=arguments)


def _merged_space(before: Whitespace, after: Whitespace, is_first: bool, is_last: bool) -> Whitespace:
    """What is left of the spaces on both sides of a removed argument. Comments in either stay."""
    if isinstance(before, cst.ParenthesizedWhitespace) and _has_comment(before):
        if not isinstance(after, cst.ParenthesizedWhitespace):
            return before
        lines = list(before.empty_lines)
        if after.first_line.comment:
            lines.append(cst.EmptyLine(whitespace=before.last_line, comment=after.first_line.comment))
        return before.with_changes(empty_lines=[*lines, *after.empty_lines], last_line=after.last_line)
    if is_last or _has_comment(after):
        return after
    if isinstance(after, cst.ParenthesizedWhitespace) and not is_first:
        return after
    return before


def _edits(
    source: Source, span: tuple[int, int], holes: list[tuple[int, int]], fillings: list[str], code: str
) -> Iterator[Edit]:
    """Compare the text between the holes of the new code with the text between the user's own arguments."""
    start, text = span[0], ""
    for index, part in enumerate(_HOLES.split(code)):
        if index % 2 == 0:
            text += part
        elif int(part) < len(holes):
            yield from _trimmed(source, start, holes[int(part)][0], text)
            start, text = holes[int(part)][1], ""
        else:
            text += fillings[int(part)]
    yield from _trimmed(source, start, span[1], text)


def _trimmed(source: Source, start: int, end: int, new: str) -> Iterator[Edit]:
    """An edit of only the characters that differ, so that it overlaps as few others as it can."""
    old = source.text[start:end]
    if old != new:
        head = _shared_length(old, new)
        tail = _shared_length(old[head:][::-1], new[head:][::-1])
        yield Edit(start + head, end - tail, new[head : len(new) - tail], Order.ARGUMENT)


def _shared_length(first: str, second: str) -> int:
    """How many characters two texts start with in common."""
    length = 0
    while length < min(len(first), len(second)) and first[length] == second[length]:
        length += 1
    return length
