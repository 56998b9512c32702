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
    module: cst.Module
    call: cst.Call
    holes: list[tuple[int, int]]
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
    arguments = [
        argument.with_changes(keyword=cst.Name(renamed[value]), equal=_equal_of(argument))
        if value in renamed
        else argument
        for argument, value in zip(node.args, skeleton.arguments, strict=True)
    ]
    node = node.with_changes(args=arguments)
    for index in sorted((skeleton.arguments.index(value) for value in removed), reverse=True):
        node = _without(node, index)
    fillings = [source.text[start:end] for start, end in skeleton.holes]
    for keyword, code in added:
        name = cst.Name(_HOLE.format(len(fillings)))
        fillings.append(code)
        node = _with(node, cst.Arg(name, cst.Name(keyword), _TIGHT_EQUAL) if keyword else cst.Arg(name))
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


def _with(call: cst.Call, new: cst.Arg) -> cst.Call:
    arguments = list(call.args)
    # Python 2 wants `**kwargs` last.
    later = (at for at, item in enumerate(arguments) if item.star == "**" or (item.keyword and not new.keyword))
    index = next(later, len(arguments))
    if index < len(arguments):
        arguments.insert(index, _followed_by(new, _separator(call, index), comma=True))
    elif arguments:
        last = arguments[-1]
        tail, separator = _space_after(last), _separator(call, index - 1)
        if _has_comment(tail):
            own_line = isinstance(separator, cst.ParenthesizedWhitespace)
            separator = tail.with_changes(last_line=getattr(separator, "last_line", None)) if own_line else tail
        arguments[-1:] = [
            _followed_by(last, separator, comma=True),
            _followed_by(new, _without_comments(tail), comma=isinstance(last.comma, cst.Comma)),
        ]
    else:
        arguments = [new]
    return call.with_changes(args=arguments)


def _without(call: cst.Call, index: int) -> cst.Call:
    arguments = list(call.args)
    gone = arguments.pop(index)
    before, after = _space_before(call, index), _space_after(gone)
    is_last = index == len(arguments)
    space = after if is_last or isinstance(after, cst.ParenthesizedWhitespace) else before
    if isinstance(before, cst.ParenthesizedWhitespace) and _has_comment(before):
        space = before
        if isinstance(after, cst.ParenthesizedWhitespace):
            own_line = [cst.EmptyLine(whitespace=before.last_line, comment=after.first_line.comment)]
            lines = [*before.empty_lines, *(own_line if after.first_line.comment else ()), *after.empty_lines]
            space = before.with_changes(empty_lines=lines, last_line=after.last_line)
    elif not index and not is_last and not _has_comment(after):
        space = before
    if not index:
        return call.with_changes(args=arguments, whitespace_before_args=space)
    comma = not is_last or isinstance(gone.comma, cst.Comma)
    arguments[index - 1] = _followed_by(arguments[index - 1], space, comma)
    return call.with_changes(args=arguments)


def _edits(
    source: Source, span: tuple[int, int], holes: list[tuple[int, int]], fillings: list[str], code: str
) -> Iterator[Edit]:
    """What changed between the holes."""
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
    old = source.text[start:end]
    if old != new:
        head = _shared_length(old, new)
        tail = _shared_length(old[head:][::-1], new[head:][::-1])
        yield Edit(start + head, end - tail, new[head : len(new) - tail], Order.ARGUMENT)


def _shared_length(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (ours, theirs) in pairs if ours != theirs), min(len(first), len(second)))
