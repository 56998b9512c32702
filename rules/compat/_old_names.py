"""Looks names up in old_names.toml, and tells which uses of them are guarded."""

from __future__ import annotations

import ast
import re
from functools import cache
from typing import Any, NamedTuple

from npumigrate.rule_api import Module
from npumigrate.semantics.signatures import last_name
from npumigrate.tables import table

_VERSION_TEST = re.compile(r"(?i)version|\bPY_?[23]|python_?[23]|hasattr|getattr|\bdir\(|is_py|\bsix\.")
_LOOKUP_ERRORS = ("ImportError", "ModuleNotFoundError", "AttributeError", "NameError")
# Spares a file that imports none of these from reading the table.
PACKAGES = frozenset(
    ("tensorflow", "scipy", "sklearn", "urllib", "urllib2", "urlparse", "httplib", "cPickle", "copy_reg", "Queue",
     "ConfigParser", "StringIO", "cStringIO", "Tkinter")
)  # fmt: skip


class OldName(NamedTuple):
    old: str
    new: str | None = None
    remedy: str = ""
    only: tuple[str, ...] | None = None
    keywords: dict[str, str] = {}  # noqa: RUF012
    most_positional: int | None = None
    python2: bool = True

    def advice(self, name: str) -> str:
        if self.remedy:
            return f"{short(name)} is gone. {self.remedy}"
        return f"{short(name)} is gone, and its successor {short(self.new or '')} differs. Check your calls against it."


@cache
def old_names() -> dict[str, OldName]:
    def moved(old: str, entry: dict[str, Any]) -> OldName:
        rest: dict[str, Any] = {
            key: tuple(value) if key == "only" else value for key, value in entry.items() if key != "to"
        }
        return OldName(old, entry["to"], **rest)

    data = table(__file__, "old_names")
    gone = {old: OldName(old, remedy=remedy) for old, remedy in data["gone"].items()}
    return gone | {old: moved(old, entry) for old, entry in data["moved"].items()}


def look_up(name: str) -> OldName | None:
    """The entry for a name, or for the nearest package above it."""
    entries = old_names()
    while name and name not in entries:
        name = name.rpartition(".")[0]
    return entries.get(name)


def short(name: str) -> str:
    return re.sub(r"^tensorflow\.(?!python|examples|models)", "tf.", name)


def is_guarded(module: Module, node: ast.AST) -> bool:
    """Whether the author has already allowed for the name being missing."""
    for outer in module.ancestors(node):
        if isinstance(outer, ast.If | ast.IfExp) and _VERSION_TEST.search(module.source.code(outer.test)):
            return True
        if isinstance(outer, ast.Try) and _catches_a_missing_name(outer, node):
            return True
    return False


def _catches_a_missing_name(block: ast.Try, node: ast.AST) -> bool:
    kinds = {
        last_name(kind) if kind else "BaseException"
        for handler in block.handlers
        for kind in (ast.walk(handler.type) if handler.type else [None])
    }
    # A catch-all around a whole training loop is there for other errors.
    is_a_probe = len(block.body) <= 2 or all(isinstance(item, ast.Assign) for item in block.body)
    if is_a_probe or isinstance(node, ast.alias):
        return not kinds.isdisjoint((*_LOOKUP_ERRORS, "Exception", "BaseException"))
    return "AttributeError" in kinds
