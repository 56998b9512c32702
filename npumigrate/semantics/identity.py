"""Tells whether two nodes are the same code, also across the copies of a file.

Each round of edits parses a file again, while the files that import it keep seeing the original. So one call in the
user's code can be two different `ast` nodes.
"""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from npumigrate.semantics.caching import per_module

if TYPE_CHECKING:
    from npumigrate.semantics.module import Module

# `a.b().c()` holds two calls that start at the same character. Only their last characters tell them apart.
_KNOWN_BY_THEIR_END = (ast.Call, ast.Attribute, ast.Subscript)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def original_node(module: Module, node: ast.AST) -> ast.AST:
    """The node as it is in the unedited file, or the node itself if an edit added it.

    Compare the results with `is`, or use them as keys. For a `Value` there is `value.identity`.
    """
    if module.original is module:
        return node
    if node is module.tree:
        return module.original.tree
    if not hasattr(node, "lineno"):
        return node
    start, end = module.source.span(node)
    by_start, by_end = _nodes_by_offset(module.original, type(node))
    same_start = by_start.get(module.to_original(start), [])
    same_end = by_end.get(module.to_original(end - 1), [])
    for candidate in same_start:
        if candidate in same_end:
            return candidate
    if isinstance(node, _KNOWN_BY_THEIR_END) and same_end:
        return same_end[0]
    if len(same_start) == 1 and not _starts_with_its_own_kind(node):
        return same_start[0]
    if isinstance(node, _DEFINITIONS):
        # An edit may have written the whole `def` line again.
        namesakes = _definitions_by_name(module.original).get(_qualified_name(module, node), [])
        if len(namesakes) == 1:
            return namesakes[0]
    return node


def _qualified_name(module: Module, definition: ast.AST) -> tuple[str, ...]:
    return tuple(node.name for node in (definition, *module.ancestors(definition)) if isinstance(node, _DEFINITIONS))


@per_module
def _definitions_by_name(module: Module) -> dict[tuple[str, ...], list[ast.AST]]:
    definitions: dict[tuple[str, ...], list[ast.AST]] = {}
    for kind in _DEFINITIONS:
        for node in module.nodes(kind):
            definitions.setdefault(_qualified_name(module, node), []).append(node)
    return definitions


def _starts_with_its_own_kind(node: ast.AST) -> bool:
    """True for the outer call of `a().b()`, whose start belongs to the inner one."""
    inner = node
    while isinstance(inner, _KNOWN_BY_THEIR_END):
        inner = inner.func if isinstance(inner, ast.Call) else inner.value
        if type(inner) is type(node):
            return True
    return False


_ByOffset = dict[int | None, list[ast.AST]]


@per_module
def _nodes_by_offset(module: Module, kind: type[ast.AST]) -> tuple[_ByOffset, _ByOffset]:
    """The nodes of one class by the offset of their first character, and by that of their last."""
    by_start: _ByOffset = {}
    by_end: _ByOffset = {}
    for node in module.nodes(kind):
        start, end = module.source.span(node)
        by_start.setdefault(start, []).append(node)
        by_end.setdefault(end - 1, []).append(node)
    return by_start, by_end
