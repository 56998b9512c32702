"""Reads the blocks of the first release, which have no format number. Nothing here may change.

- The last line holds `fingerprint` of the code, in brackets.
- `data_url` and `train_url` are assigned the URLs for the traced folders, as literals if they are written in.
- `inputs`, `checkpoints` and `outputs` are lists of (folder, URL). A row whose URL is a literal or `given.get(...)`
  came from LOCAL=URL.
"""

from __future__ import annotations

import ast
import zlib
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from npumigrate.semantics.signatures import last_name
from npumigrate.staging.requests import JOB
from npumigrate.staging.routes import Route, Routes, usual_path


def routes(statements: Iterable[ast.stmt]) -> tuple[Routes, Routes]:
    """Returns the downloads and the uploads."""
    assigned = dict(_assignments(statements))
    return _routes(["inputs"], "data_url", assigned), _routes(["outputs", "checkpoints"], "train_url", assigned)


def _routes(tables: Iterable[str], variable: str, assigned: dict[str, ast.expr]) -> Routes:
    found: list[Route] = []
    for folder, url in (row for name in tables for row in _rows(assigned.get(name))):
        if isinstance(url, ast.Constant) or (isinstance(url, ast.Call) and last_name(url.func) == "get"):
            # A pattern's folder is listed again under `checkpoints`.
            if variable == "data_url" or all(route.url != _url(url) for route in found):
                found.append(Route(usual_path(folder), _url(url), is_named=True))
        elif variable in assigned:
            found.append(Route(usual_path(folder), _url(assigned[variable])))
    return tuple(dict.fromkeys(found))


def _url(node: ast.expr) -> str:
    return str(node.value) if isinstance(node, ast.Constant) else JOB


def _assignments(statements: Iterable[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    for function in statements:
        if not isinstance(function, ast.FunctionDef):
            continue
        for statement in function.body:
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                yield statement.targets[0].id, statement.value


def _rows(table: ast.expr | None) -> list[list[ast.expr]]:
    """Returns the pairs in `[(folder, url), ...]`, which may be followed by `if url else []`."""
    if isinstance(table, ast.IfExp):
        table = table.body
    if not isinstance(table, ast.List):
        return []
    return [row.elts for row in table.elts if isinstance(row, ast.Tuple) and len(row.elts) == 2]


def fingerprint(statements: Iterable[ast.stmt]) -> str:
    """Returns a checksum that is the same on every Python, and ignores layout, quotes and the grouping of imports."""
    words: list[str] = []
    pending: list[object] = list(statements)
    while pending:
        node = pending.pop()
        if type(node) is ast.Name:
            words += ("Name", node.id)
        elif type(node) is ast.Constant:
            words += ("Constant", ascii(node.value))
        elif type(node) is list:
            pending += node
        elif isinstance(node, ast.AST) and type(node) is not ast.Import:
            kind, label, children = _fingerprint_fields(type(node).__name__)
            if kind:
                words.append(kind)
            if label:
                words.append(getattr(node, label))
            for field in children:
                pending.append(getattr(node, field))
    return f"{zlib.crc32(' '.join(words).encode()):08x}"


class _Fields(NamedTuple):
    kind: str | None  # the name of the node's class, if it counts
    label: str | None  # the field with a name that counts
    children: list[str]


@cache
def _fingerprint_fields(class_name: str) -> _Fields:
    kind = getattr(ast, class_name)
    children = [field for field in kind._fields if field not in ("ctx", "attr", "name")]
    if not issubclass(kind, ast.stmt | ast.expr | ast.operator | ast.cmpop | ast.boolop):
        return _Fields(None, None, children)
    if kind is ast.Attribute:
        return _Fields("Attribute", "attr", children)
    is_definition = kind in (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    return _Fields(class_name, "name" if is_definition else None, children)
