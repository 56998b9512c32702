"""Finds one argument of a call, also where it is passed through `**kwargs`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.signatures import argument, dotted, last_name


class Slot(NamedTuple):
    """One parameter of a library function."""

    keyword: str
    position: int | None = None
    is_last: bool = False  # no parameter follows it


def visible_argument(call: ast.Call, slot: Slot) -> ast.expr | None:
    """The argument that is written in a call, also inside `**dict(...)` or `**{...}`."""
    given = argument(call, slot.keyword, slot.position)
    for mapping in _mappings(call):
        given = given or _dict_item(mapping, slot.keyword)
    return given


def hidden_arguments(module: Module, call: ast.Call, slot: Slot) -> Iterator[tuple[Module, ast.expr]]:
    """What the dictionaries behind `**kwargs` are seen to hold for a slot, each with its file.

    options = {"config": config}    or    options["config"] = config
    tf.Session(**options)
    """
    for mapping in _mappings(call):
        stores = [
            node
            for node in module.nodes(ast.Subscript)
            if isinstance(node.ctx, ast.Store)
            and _is_text(node.slice, slot.keyword)
            and dotted(node.value) == dotted(mapping)
            and module.function(node) is module.function(call)
            and start_of(node) < start_of(call)
        ]
        for store in stores:
            if value := module.assigned_value(store):
                yield module, value
        if not stores:
            for origin in module.values(mapping):
                if item := _dict_item(origin.node, slot.keyword):
                    yield origin.module, item


def _mappings(call: ast.Call) -> list[ast.expr]:
    """What follows each `**` in a call."""
    return [item.value for item in call.keywords if item.arg is None]


def _dict_item(node: ast.AST, key: str) -> ast.expr | None:
    if isinstance(node, ast.Dict):
        for name, value in zip(reversed(node.keys), reversed(node.values), strict=True):
            if name is None:
                return None  # `**more` may replace any item before it
            if _is_text(name, key):
                return value
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Lambda):
        return _dict_item(node.func.body, key)
    elif isinstance(node, ast.Call) and last_name(node.func) == "dict":
        return argument(node, key)
    return None


def _is_text(node: ast.AST, text: str) -> bool:
    return isinstance(node, ast.Constant) and node.value == text
