"""Recognises code whose author has already allowed for both versions of Python.

A training loop inside `try: ... except Exception:`, or under `if FLAGS.version == 2:`, is not such code.
"""

from __future__ import annotations

import ast
import re

from npumigrate.rule_api import Module
from npumigrate.semantics.signatures import last_name

_VERSION_NAME = re.compile(r"(?i)version_info|hexversion|python_?version|py_?ver|py(thon)?_?[23]|^hasattr$|^dir$")
_CATCH_ALL = frozenset(("Exception", "BaseException"))


def is_guarded(module: Module, node: ast.AST, trusts_catch_all: bool = True) -> bool:
    """Whether a test of the version, or a `try` for the error that Python 3 would raise, stands around a node."""
    for outer in module.ancestors(node):
        if isinstance(outer, ast.If | ast.IfExp) and _tests_the_version(module, outer.test):
            return True
        if isinstance(outer, ast.Try) and _is_a_probe(module, outer, node, trusts_catch_all):
            return True
    return False


def _tests_the_version(module: Module, test: ast.expr) -> bool:
    for node in ast.walk(test):
        name = last_name(node)
        if name and (_VERSION_NAME.search(name) or _holds_the_version(module, node)):
            return True
    return False


def _holds_the_version(module: Module, node: ast.AST) -> bool:
    """True for `sys.version`, and for `old` after `old = sys.version_info[0] == 2`."""
    if isinstance(node, ast.Attribute):
        return node.attr == "version" and module.resolve(node) == "sys.version"
    tests = [value.node for value in module.values(node) if isinstance(value.node, ast.Compare | ast.Subscript)]
    return any(last_name(part) == "version_info" for test in tests for part in ast.walk(test))


def _is_a_probe(module: Module, block: ast.Try, node: ast.AST, trusts_catch_all: bool) -> bool:
    caught: set[str | None] = set()
    for handler in block.handlers:
        caught.update(map(last_name, ast.walk(handler.type)) if handler.type else _CATCH_ALL)
    catches_all = not caught.isdisjoint(_CATCH_ALL)
    if isinstance(node, ast.alias):
        return catches_all or not caught.isdisjoint(("ImportError", "ModuleNotFoundError"))
    if any(hasattr(statement, "body") for statement in block.body):
        return False
    if not caught.isdisjoint(("NameError", "AttributeError", "ImportError", "TypeError", "UnicodeDecodeError")):
        return True
    # `xrange` alone, or `text = unicode`, can only be there to see whether the name exists.
    is_only_read = isinstance(node, ast.Name) and isinstance(module.parent(node), ast.Expr | ast.Assign)
    return catches_all and (is_only_read or trusts_catch_all)
