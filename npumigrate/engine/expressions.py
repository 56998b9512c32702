"""Replaces an expression with a new one, built as libcst nodes, that may keep parts of the old one.

In the new expression each kept part is a short name, as in calls.py. So libcst never parses the user's code, which
may be Python 2, and other fixes can still edit inside those parts.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import NamedTuple

import libcst as cst

from npumigrate.engine.edits import Edit, Order, Unfixable
from npumigrate.engine.precedence import Precedence, bracketed, least_precedence, precedence_of
from npumigrate.semantics.module import Module
from npumigrate.source.lexer import tokens, with_depth
from npumigrate.source.text import Source

_OPERATIONS = (ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Await)
_CLOSING_BRACKET = re.compile(r"\s*\)")


class Replacement(NamedTuple):
    edits: list[Edit]
    comments: list[str]  # those in the text that the edits remove


def replace_expression(module: Module, node: ast.expr, parts: Sequence[str | ast.expr]) -> Replacement:
    """`parts` are pieces of new code and nodes of the user's, which together make one expression."""
    source = module.source
    prefix = "kept_"
    while any(isinstance(part, str) and prefix in part for part in parts):
        prefix += "_"
    kept: dict[str, ast.expr] = {}
    template = ""
    for part in parts:
        if isinstance(part, str):
            template += part
        else:
            name = f"{prefix}{len(kept)}"
            kept[name] = part
            template += name
    precedences = {name: _precedence_of_kept(source, part, is_moved=part is not node) for name, part in kept.items()}
    new = _with_inner_brackets(_parsed(template), precedences)
    if _needs_outer_brackets(module, node, _precedence(new, precedences)):
        new = bracketed(new)
    code = cst.Module([], default_newline=source.newline(source.span(node)[0])).code_for_node(new)
    if _shares_brackets_with_call(module, node):
        code = f"({code})"
    pieces = re.split(rf"({prefix}\d+)", code)
    return _edits(source, node, [kept.get(piece, piece) for piece in pieces])


def as_list(module: Module, node: ast.expr) -> Replacement:
    """`(a, b)` becomes `[a, b]`, a generator a list comprehension, and anything else `list(...)`."""
    source = module.source
    start, end = source.span(node)
    if _shares_brackets_with_call(module, node):
        return Replacement([Edit(start + 1, start + 1, "["), Edit(end - 1, end - 1, "]")], [])
    if isinstance(node, ast.GeneratorExp) or (isinstance(node, ast.Tuple) and not _is_bare_tuple(source, node)):
        ending = ",)" if source.text.endswith(",)", start, end) else ")"
        return Replacement([Edit(start, start + 1, "["), Edit(end - len(ending), end, "]")], [])
    return replace_expression(module, node, ["list(", node, ")"])


def _parsed(code: str) -> cst.BaseExpression:
    try:
        return cst.parse_expression(code)
    except (cst.ParserSyntaxError, cst.CSTValidationError, UnicodeError, RecursionError):
        raise Unfixable("the expression has an unusual form") from None


def _precedence(node: cst.BaseExpression, precedences: dict[str, Precedence]) -> Precedence:
    if isinstance(node, cst.Name) and not node.lpar:
        return precedences.get(node.value, Precedence.ATOM)
    return precedence_of(node)


class _InnerBrackets(cst.CSTTransformer):
    def __init__(self, precedences: dict[str, Precedence]) -> None:
        self._precedences = precedences
        self._parents: list[cst.CSTNode] = []

    def on_visit(self, node: cst.CSTNode) -> bool:
        self._parents.append(node)
        return True

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        self._parents.pop()
        if not (isinstance(updated_node, cst.Name) and self._parents):
            return updated_node
        if _precedence(updated_node, self._precedences) >= least_precedence(self._parents[-1], original_node):
            return updated_node
        return cst.ensure_type(bracketed(updated_node), type(original_node))


def _with_inner_brackets(new: cst.BaseExpression, precedences: dict[str, Precedence]) -> cst.BaseExpression:
    if all(precedence is Precedence.ATOM for precedence in precedences.values()):
        return new
    return cst.ensure_type(new.visit(_InnerBrackets(precedences)), type(new))


def _outline(node: ast.expr, marked: ast.expr | None = None) -> cst.BaseExpression:
    """The outermost operation of the user's expression: `f(x) + g(y)` gives `marked + other` for `f(x)`."""

    def shortened(field: object) -> object:
        if isinstance(field, list):
            return [shortened(item) for item in field]
        if isinstance(field, ast.expr):
            return ast.Name("marked" if field is marked else "other")
        return field

    fields = {name: shortened(field) for name, field in ast.iter_fields(node)}
    return _parsed(ast.unparse(type(node)(**fields)))  # type: ignore[arg-type]


def _precedence_of_kept(source: Source, node: ast.expr, is_moved: bool) -> Precedence:
    if isinstance(node, ast.Yield | ast.YieldFrom | ast.NamedExpr) or _is_bare_tuple(source, node):
        return Precedence.ALWAYS_BRACKETED
    # The brackets that made a line break legal may be among the removed text.
    if is_moved and node.lineno != node.end_lineno and "newline" in _outside_brackets(source, node).values():
        return Precedence.ALWAYS_BRACKETED
    if isinstance(node, ast.Lambda):
        return Precedence.LAMBDA
    return precedence_of(_outline(node)) if isinstance(node, _OPERATIONS) else Precedence.ATOM


def _is_bare_tuple(source: Source, node: ast.expr) -> bool:
    return isinstance(node, ast.Tuple) and "," in _outside_brackets(source, node)


def _outside_brackets(source: Source, node: ast.expr) -> dict[str, str]:
    """The kind of each token of a node that no bracket encloses, by its text."""
    return {token.text: token.kind for token, depth in with_depth(list(tokens(source.code(node)))) if not depth}


def _needs_outer_brackets(module: Module, node: ast.expr, precedence: Precedence) -> bool:
    if precedence is Precedence.ALWAYS_BRACKETED:
        return True
    return precedence < _least_precedence_at(module, node) and not _stands_in_brackets(module.source, node)


def _least_precedence_at(module: Module, node: ast.expr) -> int:
    parent = module.parent(node)
    if isinstance(parent, _OPERATIONS):
        outline = _outline(parent, node)
        marked = (child for child in outline.children if isinstance(child, cst.Name) and child.value == "marked")
        return least_precedence(outline, next(marked, outline))
    if isinstance(parent, ast.Attribute | ast.Subscript) and node is parent.value:
        return Precedence.ATOM
    if isinstance(parent, ast.Call) and node is parent.func:
        return Precedence.ATOM
    if isinstance(parent, ast.Starred | ast.Dict | ast.comprehension | ast.FormattedValue):
        return Precedence.BIT_OR
    return Precedence.LAMBDA


def _stands_in_brackets(source: Source, node: ast.expr) -> bool:
    start, end = source.span(node)
    before = source.text[source.line_start(node.lineno) : start]
    return before.rstrip().endswith("(") and _CLOSING_BRACKET.match(source.text, end) is not None


def _shares_brackets_with_call(module: Module, node: ast.expr) -> bool:
    """True for the generator in `sum(x for x in xs)`, whose span includes the call's brackets."""
    call, source = module.parent(node), module.source
    return (
        isinstance(node, ast.GeneratorExp)
        and isinstance(call, ast.Call)
        and source.span(call)[1] == source.span(node)[1]
    )


def _edits(source: Source, node: ast.expr, parts: list[str | ast.expr]) -> Replacement:
    """A kept node stays where it is if it can. One from elsewhere, or out of order, is copied."""
    start, end = source.span(node)
    gaps: list[Edit] = []
    position, text = start, ""
    for part in parts:
        if isinstance(part, str):
            text += part
            continue
        part_start, part_end = source.span(part)
        if position <= part_start and part_end <= end:
            gaps.append(Edit(position, part_start, text))
            position, text = part_end, ""
        else:
            text += source.code(part)
    gaps.append(Edit(position, end, text))
    edits, comments = [], []
    for gap in gaps:
        old = source.text[gap.start : gap.end]
        if old == gap.text:
            continue
        comments += [token.text for token in tokens(old) if token.kind == "comment" and token.text not in gap.text]
        if gap.end == start:
            edits.append(gap._replace(order=Order.OPENER, nesting=start - end))
        elif gap.start == end:
            edits.append(gap._replace(order=Order.CLOSER, nesting=end - start))
        else:
            edits.append(gap)
    return Replacement(edits, comments)
