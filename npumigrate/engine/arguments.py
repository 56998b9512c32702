"""Wraps one argument of a call, also where the call passes it in `*args` or `**kwargs`."""

from __future__ import annotations

import ast
from typing import NamedTuple

from npumigrate.engine.fix import Fix
from npumigrate.semantics.arguments import Slot, visible_argument
from npumigrate.semantics.module import Module
from npumigrate.semantics.signatures import dotted, last_name, may_hide


class Wrapping(NamedTuple):
    """The argument becomes `opening + value + closing` where the call gives it, and `absent` where it does not."""

    opening: str
    closing: str
    absent: str


def through(function: str) -> Wrapping:
    return Wrapping(f"{function}(", ")", f"{function}()")


def wrap_argument(fix: Fix, call: ast.Call, slot: Slot, wrapping: Wrapping) -> Fix | None:
    """Adds the edit to a fix. Returns None if unpacking hides the argument in a way that cannot be rewritten."""
    module = fix.file
    given = visible_argument(call, slot)
    if isinstance(given, ast.Constant) and given.value is None:
        return fix.replace(given, wrapping.absent)
    if given:
        return fix.wrap(given, wrapping.opening, wrapping.closing)
    mappings = [item.value for item in call.keywords if item.arg is None and not _shows_its_keys(item.value)]
    may_be_in_args = _args_may_reach(module, call, slot)
    if not mappings and not may_be_in_args:
        return fix.add_argument(call, slot.keyword, wrapping.absent)
    if len(mappings) > 1 or module.bindings("dict", call):
        return None
    mapping = mappings[0] if mappings else None
    if mapping and not dotted(mapping):
        return None if may_be_in_args else _wrap_in_computed_mapping(fix, mapping, slot, wrapping)
    value = f'{dotted(mapping)}.get("{slot.keyword}")' if mapping else "None"
    if may_be_in_args:
        from_args = _take_from_args(fix, call, slot, value)
        if from_args is None:
            return None
        value = from_args
    code = wrapping.opening + value + wrapping.closing
    if mapping:
        return fix.wrap(mapping, "dict(", f", {slot.keyword}={code})")
    return fix.add_argument(call, slot.keyword, code)


def _wrap_in_computed_mapping(fix: Fix, mapping: ast.expr, slot: Slot, wrapping: Wrapping) -> Fix:
    """For `**options()`. A lambda makes sure that the expression is evaluated only once."""
    name = fix.file.free_name("options")
    value = f'{wrapping.opening}{name}.get("{slot.keyword}"){wrapping.closing}'
    return fix.wrap(mapping, f"(lambda {name}: dict({name}, {slot.keyword}={value}))(", ")")


def _take_from_args(fix: Fix, call: ast.Call, slot: Slot, otherwise: str) -> str | None:
    """Cut `*args` off before the argument, and return the code that gives its value."""
    stars = [item for item in call.args if isinstance(item, ast.Starred)]
    if not (slot.is_last and stars == [call.args[-1]] and _is_sequence(fix.file, stars[0].value)):
        return None
    args = dotted(stars[0].value)
    index = (slot.position or 0) - len(call.args) + 1
    fix.wrap(stars[0].value, "", f"[:{index}]")
    return f"{args}[{index}] if len({args}) > {index} else {otherwise}"


def _args_may_reach(module: Module, call: ast.Call, slot: Slot) -> bool:
    """Whether `*args` could be long enough to hold the argument."""
    if slot.position is None or not any(isinstance(item, ast.Starred) for item in call.args):
        return False
    count = 0
    for item in call.args:
        if not isinstance(item, ast.Starred):
            count += 1
            continue
        lengths = []
        for value in module.values(item.value):
            if not isinstance(value.node, ast.Tuple) or any(isinstance(part, ast.Starred) for part in value.node.elts):
                return True
            lengths.append(len(value.node.elts))
        count += max(lengths)
    return count > slot.position


def _is_sequence(module: Module, node: ast.expr) -> bool:
    """Whether a name is sure to hold a tuple or a list, which can be sliced."""
    if dotted(node) is None:
        return False
    for value in module.values(node):
        function = value.module.function(value.node) if isinstance(value.node, ast.arg) else None
        is_vararg = function is not None and function.args.vararg is value.node
        if not (is_vararg or isinstance(value.node, ast.Tuple | ast.List)):
            return False
    return True


def _shows_its_keys(mapping: ast.expr) -> bool:
    """True for `{"a": 1}` and `dict(a=1)`."""
    if isinstance(mapping, ast.Dict):
        return all(isinstance(key, ast.Constant) for key in mapping.keys)
    if isinstance(mapping, ast.Call) and last_name(mapping.func) == "dict":
        return not mapping.args and not may_hide(mapping)
    return False
