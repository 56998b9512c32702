"""Passes one argument of a call through a function, wherever the call keeps it: in plain sight, or in `**kwargs`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import NamedTuple

from npumigrate.engine.fix import Fix
from npumigrate.semantics.arguments import Slot, visible_argument
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import FUNCTIONS
from npumigrate.semantics.signatures import dotted, last_name, may_hide


class Wrapping(NamedTuple):
    """`opening + value + closing` where the argument is given, and `absent` where it is not."""

    opening: str
    closing: str
    absent: str


def through(function: str) -> Wrapping:
    return Wrapping(f"{function}(", ")", f"{function}()")


def wrap_argument(module: Module, call: ast.Call, slot: Slot, wrapping: Callable[[Fix], Wrapping]) -> Fix | None:
    """None if `*args` or `**kwargs` hide the argument in a way that cannot be rewritten."""
    fix = Fix(module)
    opening, closing, absent = wrapping(fix)
    given = visible_argument(call, slot)
    if given:
        is_none = isinstance(given, ast.Constant) and given.value is None
        return fix.replace(given, absent) if is_none else fix.wrap(given, opening, closing)
    mappings = [item.value for item in call.keywords if item.arg is None and not _is_spelt_out(item.value)]
    if not mappings and not _args_may_reach(module, call, slot):
        return fix.add_argument(call, slot.keyword, absent)
    if len(mappings) > 1 or module.bindings("dict", call):
        return None
    key = f'"{slot.keyword}"'
    name = dotted(mappings[0]) if mappings else None
    value = f"{name}.get({key})" if name else "None"
    if _args_may_reach(module, call, slot):
        star = call.args[-1]
        is_only_star = sum(isinstance(item, ast.Starred) for item in call.args) == 1
        if not (slot.is_last and is_only_star and isinstance(star, ast.Starred) and _is_vararg(module, star.value)):
            return None
        args, index = dotted(star.value), (slot.position or 0) - len(call.args) + 1
        fix.wrap(star.value, "", f"[:{index}]")
        value = f"{args}[{index}] if len({args}) > {index} else {value}"
        if mappings and not name:
            return None
    if not mappings:
        return fix.add_argument(call, slot.keyword, opening + value + closing)
    if name:
        return fix.wrap(mappings[0], "dict(", f", {slot.keyword}={opening}{value}{closing})")
    # The expression must be evaluated once.
    once = module.free_name("options")
    update = f"dict({once}, {slot.keyword}={opening}{once}.get({key}){closing})"
    return fix.wrap(mappings[0], f"(lambda {once}: {update})(", ")")


def _args_may_reach(module: Module, call: ast.Call, slot: Slot) -> bool:
    """Whether `*args` could be long enough to hold the argument."""
    if slot.position is None or not any(isinstance(item, ast.Starred) for item in call.args):
        return False
    count = 0
    for item in call.args:
        origins = [value.node for value in module.values(item.value)] if isinstance(item, ast.Starred) else []
        tuples = [node.elts for node in origins if isinstance(node, ast.Tuple)]
        if len(tuples) < len(origins) or any(isinstance(part, ast.Starred) for parts in tuples for part in parts):
            return True
        count += max(map(len, tuples), default=1)
    return count > slot.position


def _is_vararg(module: Module, node: ast.expr) -> bool:
    def is_sequence(origin: ast.AST) -> bool:
        function = module.function(origin) if isinstance(origin, ast.arg) else None
        is_vararg = isinstance(function, FUNCTIONS) and function.args.vararg is origin
        return is_vararg or isinstance(origin, ast.Tuple | ast.List)

    return dotted(node) is not None and all(is_sequence(value.node) for value in module.values(node))


def _is_spelt_out(mapping: ast.expr) -> bool:
    """Whether all the keys of a dictionary can be read where it stands."""
    if isinstance(mapping, ast.Dict):
        return all(isinstance(key, ast.Constant) for key in mapping.keys)
    return (
        isinstance(mapping, ast.Call) and last_name(mapping.func) == "dict" and not (mapping.args or may_hide(mapping))
    )
