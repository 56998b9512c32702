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
from typing import NamedTuple

from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.signatures import last_name
from npumigrate.staging.requests import JOB, Request, Requests

BEGIN = "# npumigrate: begin OBS staging"
END = "# npumigrate: end OBS staging"
DATA_ONLY, OUTPUT_ONLY = " (data only)", " (output only)"


class Block(NamedTuple):
    first_line: int
    last_line: int
    statements: tuple[ast.stmt, ...]
    fingerprint: str
    is_edited: bool
    data: Requests = ()
    output: Requests = ()
    names: frozenset[str] = frozenset()  # that it assigns, which tell what it copies


@per_module
def find_block(module: Module) -> Block | None:
    source = module.source
    if BEGIN not in source.text and END not in source.text:
        return None
    from npumigrate.source.lexer import tokens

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
    """Blind to what formatters change (layout, quotes, the grouping of imports), and the same on every Python."""
    words = []
    pending: list[ast.AST] = list(statements)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            continue
        if isinstance(node, ast.stmt | ast.expr | ast.operator | ast.cmpop | ast.boolop):
            labels = (getattr(node, field, None) for field in ("id", "attr", "name"))
            words += [type(node).__name__, *filter(None, labels)]
        if isinstance(node, ast.Constant):
            words.append(ascii(node.value))
        pending += ast.iter_child_nodes(node)
    return f"{zlib.crc32(' '.join(words).encode()):08x}"


def _assignments(statements: Iterable[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    for function in statements:
        for statement in function.body if isinstance(function, ast.FunctionDef) else ():
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                yield statement.targets[0].id, statement.value


def _requests(tables: Iterable[str], variable: str, assigned: dict[str, ast.expr]) -> Requests:
    found = [Request(None, _url(assigned[variable]))] if variable in assigned else []
    lists = (getattr(assigned.get(name), "body", assigned.get(name)) for name in tables)
    rows = [row.elts for table in lists for row in getattr(table, "elts", ())]
    for folder, url in rows:
        if isinstance(url, ast.Constant) or (isinstance(url, ast.Call) and last_name(url.func) == "get"):
            literal = next(node.value for node in ast.walk(folder) if isinstance(node, ast.Constant))
            # A pattern's folder is listed again under `checkpoints`.
            if all(request.url != _url(url) for request in found) or variable == "data_url":
                found.append(Request(str(literal), _url(url)))
    return tuple(found) or (Request(None, JOB),)


def _url(node: ast.expr) -> str:
    return str(node.value) if isinstance(node, ast.Constant) else JOB
