"""Finds the staging block in a file, and reads back what it was asked to do.

Every release must understand the blocks of earlier ones, so this much is fixed:

- The block lies between a line that starts with BEGIN and one that starts with END.
- The first line says "(data only)" or "(output only)" if the other half was left to the user.
- The last line holds `fingerprint` of the code, in brackets. A block that does not match it was edited.
- `data_url` and `train_url` are assigned the URLs for the traced folders, as literals if they are written in.
- `inputs`, `checkpoints` and `outputs` are lists of (folder, URL). A row whose URL is a literal or `given.get(...)`
  came from LOCAL=URL.
"""

from __future__ import annotations

import ast
import re
import zlib
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from npumigrate.semantics.caching import per_module
from npumigrate.semantics.module import Module
from npumigrate.semantics.signatures import last_name
from npumigrate.source.lexer import tokens
from npumigrate.staging.requests import JOB, StagingRequest, StagingRequests

BEGIN = "# npumigrate: begin OBS staging"
END = "# npumigrate: end OBS staging"
DATA_ONLY, OUTPUT_ONLY = " (data only)", " (output only)"


class Block(NamedTuple):
    first_line: int
    last_line: int
    statements: tuple[ast.stmt, ...]
    fingerprint: str
    is_edited: bool
    data: StagingRequests = ()
    output: StagingRequests = ()
    names: frozenset[str] = frozenset()  # the variables that it assigns, which show what it copies


@per_module
def find_block(module: Module) -> Block | None:
    source = module.source
    # The markers are comments, which the tree lacks. This test only saves splitting each file into tokens.
    if BEGIN not in source.text and END not in source.text:
        return None
    comments = (token for token in tokens(source.text) if token.kind == "comment")
    marks = [token for token in comments if token.text.startswith((BEGIN, END))]
    if not marks:
        return None
    first, last = (source.position(mark.start)[0] for mark in (marks[0], marks[-1]))
    statements = tuple(statement for statement in module.tree.body if first < statement.lineno < last)
    actual = fingerprint(statements)
    stated = re.search(r"\((\w+)\)", marks[-1].text)
    if len(marks) != 2 or not stated or stated[1] != actual:
        return Block(first, last, statements, actual, is_edited=True)
    assigned = dict(_assignments(statements))
    data = () if OUTPUT_ONLY in marks[0].text else _requests(["inputs"], "data_url", assigned)
    output = () if DATA_ONLY in marks[0].text else _requests(["outputs", "checkpoints"], "train_url", assigned)
    return Block(first, last, statements, actual, False, data, output, frozenset(assigned))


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


def _assignments(statements: Iterable[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    for function in statements:
        if not isinstance(function, ast.FunctionDef):
            continue
        for statement in function.body:
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                yield statement.targets[0].id, statement.value


def _requests(tables: Iterable[str], variable: str, assigned: dict[str, ast.expr]) -> StagingRequests:
    found = [StagingRequest(None, _url(assigned[variable]))] if variable in assigned else []
    rows = [row for name in tables for row in _rows(assigned.get(name))]
    for folder, url in rows:
        if isinstance(url, ast.Constant) or (isinstance(url, ast.Call) and last_name(url.func) == "get"):
            literal = next(node.value for node in ast.walk(folder) if isinstance(node, ast.Constant))
            # A pattern's folder is listed again under `checkpoints`.
            if all(request.url != _url(url) for request in found) or variable == "data_url":
                found.append(StagingRequest(str(literal), _url(url)))
    return tuple(found) or (StagingRequest(None, JOB),)


def _rows(table: ast.expr | None) -> list[list[ast.expr]]:
    """Returns the pairs in `[(folder, url), ...]`, which may be followed by `if url else []`."""
    if isinstance(table, ast.IfExp):
        table = table.body
    if not isinstance(table, ast.List):
        return []
    return [row.elts for row in table.elts if isinstance(row, ast.Tuple)]


def _url(node: ast.expr) -> str:
    return str(node.value) if isinstance(node, ast.Constant) else JOB
