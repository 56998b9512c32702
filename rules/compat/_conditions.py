"""Reads the conditions and `try` blocks that stand around a use of a name."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from npumigrate.rule_api import Module
from npumigrate.semantics.entry import is_main_guard
from npumigrate.semantics.signatures import last_name

_VERSION_TERM = r"(?i)version|^PY_?[23]|python_?[23]|hasattr|getattr|is_py|^six$"
_MISSING_NAME_ERRORS = frozenset(
    ("ImportError", "ModuleNotFoundError", "AttributeError", "NameError", "Exception", "BaseException")
)


def terms_of(expression: ast.expr) -> Iterator[str]:
    """Yields the names and strings in an expression: `args.chip == "tpu"` has chip, args and tpu."""
    for node in ast.walk(expression):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif name := last_name(node):
            yield name


def is_inside_an_if(module: Module, node: ast.AST) -> bool:
    """Whether an `if` other than the main guard stands around a node, or around its function.

    Unlike the call graph's `is_conditional`, this takes a lambda to run, as the one in a Keras `Lambda` layer does.
    """
    return not all(is_main_guard(branch) for branch, _ in module.branches(node))


def is_guarded(module: Module, node: ast.AST) -> bool:
    """Whether the author has allowed for a missing name, with a test of the version or with a `try`.

    if sys.version_info[0] == 2:
        import cPickle
    """
    for outer in module.ancestors(node):
        if isinstance(outer, ast.If | ast.IfExp) and _tests_the_version(outer.test):
            return True
        if isinstance(outer, ast.Try) and _catches_a_missing_name(outer, node):
            return True
    return False


def is_fallback(module: Module, node: ast.AST) -> bool:
    """Whether the code is written for old and new releases, and tries one form after the other."""
    return is_guarded(module, node) or any(isinstance(outer, ast.ExceptHandler) for outer in module.ancestors(node))


def _tests_the_version(test: ast.expr) -> bool:
    calls_dir = any(isinstance(node, ast.Call) and last_name(node.func) == "dir" for node in ast.walk(test))
    return calls_dir or any(re.search(_VERSION_TERM, term) for term in terms_of(test))


def _catches_a_missing_name(block: ast.Try, node: ast.AST) -> bool:
    caught: set[str] = set()
    for handler in block.handlers:
        caught.update(terms_of(handler.type) if handler.type else ["BaseException"])
    # A catch-all around a whole training loop is there for other errors.
    is_a_probe = len(block.body) <= 2 or all(isinstance(item, ast.Assign) for item in block.body)
    if is_a_probe or isinstance(node, ast.alias):
        return not caught.isdisjoint(_MISSING_NAME_ERRORS)
    return "AttributeError" in caught
