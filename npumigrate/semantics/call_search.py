"""Finds the calls of a function or class without resolving every call in the file.

A call of `tf.Session` is written with the word `Session`, unless the class was first passed on under another name:

    make = tf.Session
    from tensorflow import Session as make
    run(getattr(tf, "Session"))

So only the calls written with that word are resolved, unless the file or one that it imports passes the class on.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from npumigrate.semantics.caching import per_module
from npumigrate.semantics.scopes import FUNCTIONS, start_of
from npumigrate.semantics.signatures import is_decorated, last_name
from npumigrate.semantics.values import Value

if TYPE_CHECKING:
    from npumigrate.semantics.module import Module

_KEEP_THEIR_ARGUMENTS = ("super", "isinstance", "issubclass")


def possible_calls_to(module: Module, names: frozenset[str]) -> list[ast.Call]:
    def is_wanted(value: Value) -> bool:
        return value.name in names

    words = _last_words(names)
    calls = module.nodes(ast.Call) if words is None else _candidates(module, words, is_wanted)
    if not calls:
        return []
    return sorted((call for call in calls if any(map(is_wanted, module.values(call.func)))), key=start_of)


def subclass_calls(module: Module) -> list[ast.Call]:
    def is_subclass(value: Value) -> bool:
        return isinstance(value.node, ast.ClassDef) and bool(value.node.bases)

    words = frozenset().union(*map(_subclass_words, (module, *module.program.imported)))
    found = {
        call for call in _candidates(module, words, is_subclass) if any(map(is_subclass, module.values(call.func)))
    }
    return [call for call in module.nodes(ast.Call) if call in found] if found else []


@lru_cache(maxsize=256)
def _last_words(names: frozenset[str]) -> frozenset[str] | None:
    """None if a name is the result of a call, such as "functools.partial()". That can be stored under any word."""
    words = frozenset(name.rpartition(".")[2] for name in names)
    return None if any(word.endswith("()") for word in words) else words


@per_module
def _subclass_words(module: Module) -> set[str]:
    """The names of a file's subclasses, and the name (`cls`) by which their class methods know them."""
    words = set()
    for cls in module.nodes(ast.ClassDef):
        if not cls.bases:
            continue
        words.add(cls.name)
        for method in cls.body:
            if isinstance(method, FUNCTIONS) and is_decorated(method, "classmethod"):
                words.update(parameter.arg for parameter in (*method.args.posonlyargs, *method.args.args)[:1])
    return words


def _candidates(module: Module, words: frozenset[str], is_wanted: Callable[[Value], bool]) -> list[ast.Call]:
    """The calls that may be of a wanted value, whose own name is one of `words`."""
    for other in (module, *module.program.imported):
        for word in words & _words_in(other):
            if any(map(is_wanted, _passed_on(other, word))):
                return module.nodes(ast.Call)
    return [call for word in sorted(words & _words_in(module)) for call in module.calls_named(word)]


@per_module
def _words_in(module: Module) -> set[str]:
    return {*module.reads_by_word, *module.renamed_imports, *_getattr_calls(module)}


@per_module
def _passed_on(module: Module, word: str) -> list[Value]:
    """The values that a file reads under a word, and may then give another name."""
    nodes: list[ast.AST] = [read for read in module.reads_by_word.get(word, ()) if _is_passed_on(module, read)]
    nodes += module.renamed_imports.get(word, ())
    nodes += _getattr_calls(module).get(word, ())
    return [value for node in nodes for value in module.values(node)]


def _is_passed_on(module: Module, read: ast.expr) -> bool:
    """False for `X()`, `X.y`, `class Y(X)` and `isinstance(y, X)`."""
    parent = module.parent(read)
    if isinstance(parent, ast.Call):
        return parent.func is not read and last_name(parent.func) not in _KEEP_THEIR_ARGUMENTS
    return not isinstance(parent, ast.Attribute | ast.ClassDef)


@per_module
def _getattr_calls(module: Module) -> dict[str, list[ast.Call]]:
    """Each `getattr(owner, "word")`, by the word."""
    calls: dict[str, list[ast.Call]] = {}
    for call in module.calls_named("getattr"):
        if len(call.args) == 2 and isinstance(call.args[1], ast.Constant):
            calls.setdefault(str(call.args[1].value), []).append(call)
    return calls
