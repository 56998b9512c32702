"""Finds uses of the private parts that FLAGS had before TensorFlow 1.5."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module, Snippet
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument, last_name

from ._flags import TENSORFLOW_FLAGS
from ._uses import item_of, member_read, uses_of

_FLAG_MEMBERS = frozenset(
    "value _value default default_as_str help name present serialize using_default_value flag_type parse".split()  # noqa: SIM905
)
_CHANGING_METHODS = ("update", "pop", "clear", "setdefault", "popitem")
_COPIERS = ("dict", "sorted", "list", "iteritems", "itervalues", "enumerate", "copy", "OrderedDict")


def is_flags(module: Module, node: ast.expr) -> bool:
    """Whether an expression may be TensorFlow's FLAGS, also as a parameter that another file fills."""
    return any(value.name in TENSORFLOW_FLAGS for value in module.values(node, everywhere=True))


def private_uses(module: Module) -> Iterator[Finding]:
    for call in module.calls_named("_parse_flags"):
        if isinstance(call.func, ast.Attribute) and is_flags(module, call.func.value):
            yield _parsing(module, call, call.func.value)
    for node, flags in _private_reads(module, "__parsed"):
        if isinstance(node.ctx, ast.Load):
            fix = Fix(module).replace(node, flags, ".is_parsed()")
            yield Finding(node, "FLAGS.__parsed is now FLAGS.is_parsed().", fix)
    for node, flags in _private_reads(module, "__flags"):
        # FLAGS.__flags still exists, with Flag objects as its values. FLAGS.__dict__ no longer has it.
        if isinstance(node, ast.Subscript) or _needs_plain_values(module, node):
            yield _dictionary(module, node, flags)


def _private_reads(module: Module, word: str) -> Iterator[tuple[ast.Attribute | ast.Subscript, ast.expr]]:
    """Yields `FLAGS.word`, `FLAGS.__dict__["word"]` and `vars(FLAGS)["word"]`, each with its FLAGS."""
    for read in reads_of(module, word):
        if isinstance(read, ast.Attribute) and is_flags(module, read.value):
            yield read, read.value
    owners: list[tuple[ast.expr, ast.expr]] = [(call, call.args[0]) for call in module.calls_named("vars") if call.args]
    owners += [(read, read.value) for read in reads_of(module, "__dict__") if isinstance(read, ast.Attribute)]
    for members, owner in owners:
        item = item_of(module, members)
        if item and isinstance(item.slice, ast.Constant) and item.slice.value == word and is_flags(module, owner):
            yield item, owner


def _parsing(module: Module, call: ast.Call, flags: ast.expr) -> Finding:
    """The old method ignored unknown arguments and returned them. Its lists had no program name."""
    fix = Fix(module)
    argv = f"{fix.module('sys', call)}.argv"
    given = argument(call, "args", 0)
    parts: list[str | ast.expr] = [argv]
    if given:
        parts = [f"{argv}[:1] + list(", given, f" or {argv}[1:])"]
    ending = "" if isinstance(module.parent(call), ast.Expr) else "[1:]"
    fix.replace(call, flags, "(", *parts, f", known_only=True){ending}")
    return Finding(call, "FLAGS._parse_flags() went with TensorFlow 1.5. Calling FLAGS parses the command line.", fix)


def _needs_plain_values(module: Module, dictionary: ast.expr) -> bool:
    """False for code that works on 1.15: it takes only the names, or treats the values as Flag objects."""
    if all(_takes_only_names(*place) for place in uses_of(module, dictionary)):
        return False
    parts = uses_of(module, dictionary, _parts)
    return not any(member_read(*place) in _FLAG_MEMBERS for place in parts)


def _takes_only_names(module: Module, node: ast.expr) -> bool:
    outer = module.parent(node)
    if isinstance(outer, ast.Call):
        return last_name(outer.func) in ("sorted", "list", "len", "set")
    if item := item_of(module, node):
        return isinstance(item.ctx, ast.Del)
    is_plain_assignment = isinstance(outer, ast.Assign) and isinstance(outer.targets[0], ast.Name)
    is_scan = isinstance(outer, ast.For | ast.comprehension | ast.Compare)
    return is_plain_assignment or is_scan or member_read(module, node) == "keys"


def _parts(module: Module, node: ast.expr) -> Iterator[ast.expr]:
    """Yields the copies and items of a collection, and the variables of a loop over it."""
    outer = module.parent(node)
    if item := item_of(module, node):
        yield item
    elif member_read(module, node) in ("items", "iteritems", "values", "itervalues", "get", "copy"):
        if call := module.call_of(outer):
            yield call
    elif isinstance(outer, ast.Call) and last_name(outer.func) in _COPIERS:
        yield outer
    elif isinstance(outer, ast.For | ast.comprehension) and outer.iter is node:
        yield from (name for name in ast.walk(outer.target) if isinstance(name, ast.Name))


def _dictionary(module: Module, node: ast.expr, flags: ast.expr) -> Finding:
    problem = "Since TensorFlow 1.5, __flags does not hold the values of the flags."
    fix = Fix(module)
    item, statement = item_of(module, node), module.statement(node)
    if item and isinstance(statement, ast.Assign) and statement.targets == [item]:
        name = fix.define(Snippet("old_flags", "set_flag"), node)
        key, value = module.source.code(item.slice), module.source.code(statement.value)
        is_simple = "\n" not in key + value and not isinstance(statement.value, ast.Tuple)
        if is_simple:
            return Finding(node, problem, fix.replace_statements([statement], [f"{name}({key}, {value})"]))
    if _is_stored(node) or any(_changes_it(*place) for place in uses_of(module, node)):
        return Finding(node, f"{problem} Change them with setattr(FLAGS, name, value).")
    fix.replace(node, fix.define(Snippet("old_flags", "flag_values"), node) + "(", flags, ")")
    return Finding(node, problem, fix)


def _is_stored(node: ast.expr) -> bool:
    return isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load)


def _changes_it(module: Module, dictionary: ast.expr) -> bool:
    item = item_of(module, dictionary)
    return (item is not None and _is_stored(item)) or member_read(module, dictionary) in _CHANGING_METHODS
