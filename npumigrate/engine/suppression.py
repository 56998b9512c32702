"""Reads `# npumigrate: ignore[rule]` and `# npumigrate: ignore-file` comments."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from npumigrate.semantics.module import Module, per_module
from npumigrate.source.lexer import tokens

_COMMENT = re.compile(r"#\s*npumigrate\s*:\s*ignore(-file)?(?:\s*\[([^\]]*)\]?)?(?![\w-])")


class Suppression(NamedTuple):
    line: int
    rules: tuple[str, ...]  # empty for all
    whole_file: bool
    own_line: bool

    def covers(self, rule: str) -> bool:
        return not self.rules or rule in self.rules


@per_module
def suppressions(module: Module) -> dict[int, list[Suppression]]:
    """By line. Those for the whole file are under 0."""
    source = module.source
    found: dict[int, list[Suppression]] = {}
    if not _COMMENT.search(source.text):
        return found
    for token in tokens(source.text):
        if token.kind != "comment":
            continue
        for match in _COMMENT.finditer(token.text):
            line, column = source.position(token.start)
            rules = tuple(re.findall(r"[^\s,]+", match[2] or ""))
            code_before = source.line(line)[: column - 1].strip()
            item = Suppression(line, rules, whole_file=bool(match[1]), own_line=not code_before)
            found.setdefault(0 if item.whole_file else line, []).append(item)
    return found


def is_file_suppressed(module: Module, rule: str) -> bool:
    comments = suppressions(module)
    return 0 in comments and any(item.covers(rule) for item in comments[0])


def is_suppressed(module: Module, rule: str, at: ast.AST | int) -> bool:
    """By a comment on a line of the statement (of its header, if it has a body), or alone on a line just above."""
    comments = suppressions(module)
    if not comments:
        return False
    first, last = (at, at) if isinstance(at, int) else _header_lines(module, module.statement(at))
    while any(item.own_line for item in comments.get(first - 1, ()) if not item.whole_file):
        first -= 1
    return any(item.covers(rule) for line in (0, *range(first, last + 1)) for item in comments.get(line, ()))


def _header_lines(module: Module, statement: ast.stmt) -> tuple[int, int]:
    source = module.source
    body = getattr(statement, "body", None)
    if not body:
        return statement.lineno, statement.end_lineno or statement.lineno
    last = source.first_line(body[0])
    if source.starts_its_line(body[0]):
        last -= 1
    while last > statement.lineno and source.line(last).strip()[:1] in ("", "#"):
        last -= 1
    return source.first_line(statement), last
