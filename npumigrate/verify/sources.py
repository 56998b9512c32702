"""Parses versions of the user's files that may not be on disk, and answers small questions about them."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path

from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.names import new_project
from npumigrate.semantics.module import Module

Files = dict[Path, bytes]


def parse(content: bytes) -> Module | None:
    """Parse one file on its own, without the files that it imports. Return None if it is not valid Python."""
    try:
        _, module = new_project().open(content, Path("script.py"), on_disk=False)
    except (NpumigrateError, RecursionError):
        return None
    return module


def parse_all(files: Mapping[Path, bytes]) -> dict[Path, Module]:
    """Files that cannot be parsed are left out."""
    return {file: module for file, content in files.items() if (module := parse(content))}


def names_in(tree: ast.AST) -> Iterator[tuple[str, int]]:
    """Each variable and attribute name in a tree, with its line."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            yield node.id, node.lineno
        elif isinstance(node, ast.Attribute):
            yield node.attr, node.lineno


def strings_in(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
