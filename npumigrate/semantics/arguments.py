"""Finds one argument of a call, also where it is passed through `**kwargs`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.signatures import argument, dotted, last_name


class Slot(NamedTuple):
    keyword: str
    position: int | None = None
    is_last: bool = False  # no parameter follows it


def visible_argument(call: ast.Call, slot: Slot) -> ast.expr | None:
    """Also one in `**dict(...)` or `**{...}` written in the call."""
    inline = (_dict_item(item.value, slot.keyword) for item in call.keywords if item.arg is None)
    return argument(call, slot.keyword, slot.position) or next(filter(None, inline), None)


def hidden_arguments(module: Module, call: ast.Call, slot: Slot) -> Iterator[tuple[Module, ast.expr]]:
    """What the dictionaries behind `**kwargs` are seen to hold for a slot."""
    for mapping in (item.value for item in call.keywords if item.arg is None):
        stores = [
            node
            for node in module.nodes(ast.Subscript)
            if isinstance(node.ctx, ast.Store)
            and _is_text(node.slice, slot.keyword)
            and dotted(node.value) == dotted(mapping)
            and module.function(node) is module.function(call)
            and start_of(node) < start_of(call)
        ]
        yield from ((module, value) for store in stores if (value := module.assigned_value(store)))
        for origin in () if stores else module.values(mapping):
            if item := _dict_item(origin.node, slot.keyword):
                yield origin.module, item


def _dict_item(node: ast.AST, key: str) -> ast.expr | None:
    if isinstance(node, ast.Dict):
        for name, value in reversed(list(zip(node.keys, node.values, strict=True))):
            if name is None or _is_text(name, key):
                return value if name else None
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Lambda):
        return _dict_item(node.func.body, key)
    elif isinstance(node, ast.Call) and last_name(node.func) == "dict":
        return argument(node, key)
    return None


def _is_text(node: ast.AST, text: str) -> bool:
    return isinstance(node, ast.Constant) and node.value == text
