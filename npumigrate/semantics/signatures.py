"""Matching a call's arguments to parameters."""

from __future__ import annotations

import ast

from npumigrate.semantics.scopes import Function


def argument(call: ast.Call, keyword: str, position: int | None = None) -> ast.expr | None:
    """The argument given for a parameter, if it can be seen. See also `may_hide`."""
    for item in call.keywords:
        if item.arg == keyword:
            return item.value
    if position is None or not 0 <= position < len(call.args):
        return None
    if any(isinstance(item, ast.Starred) for item in call.args[: position + 1]):
        return None
    return call.args[position]


def may_hide(call: ast.Call, position: int | None = None) -> bool:
    """Whether `*args` or `**kwargs` could hold a parameter that `argument` does not see."""
    if any(item.arg is None for item in call.keywords):
        return True
    return position is not None and any(isinstance(item, ast.Starred) for item in call.args[: position + 1])


def position_of(function: Function | ast.Lambda, parameter: ast.arg) -> int | None:
    positional = [*function.args.posonlyargs, *function.args.args]
    return positional.index(parameter) if parameter in positional else None


def default_of(function: Function | ast.Lambda, parameter: ast.arg) -> ast.expr | None:
    signature = function.args
    if parameter in signature.kwonlyargs:
        return signature.kw_defaults[signature.kwonlyargs.index(parameter)]
    positional = [*signature.posonlyargs, *signature.args]
    return dict(zip(reversed(positional), reversed(signature.defaults), strict=False)).get(parameter)


def is_decorated(function: Function, name: str) -> bool:
    return any(isinstance(item, ast.Name) and item.id == name for item in function.decorator_list)


def last_name(node: ast.AST) -> str | None:
    """`c` for `a.b.c` and for `c`."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else None


def dotted(node: ast.AST) -> str | None:
    """`a.b.c` as it is written, or None for any other kind of expression."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


def package_of(name: str) -> str:
    """`a` for the dotted name `a.b.c`."""
    return name.partition(".")[0]
