"""One folder that a staging block copies, as it is read back from the block's code."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Mapping
from typing import NamedTuple

from npumigrate.semantics.signatures import last_name


class Route(NamedTuple):
    # The path when no option is given. The script's own folder is ".". None if it is not known, or there is none.
    folder: str | None
    url: str  # written in, or `requests.JOB`
    is_named: bool = False  # it came from LOCAL=URL, and was not traced


Routes = tuple[Route, ...]


def usual_path(node: ast.expr, options: Mapping[str, str] | None = None) -> str | None:
    """Returns "data/a" for `os.path.join(option("--root", "data"), "a")`, unless `options` has "--root"."""
    try:
        return _value(node, options or {}) or None
    except ValueError:
        return None


def _value(node: ast.expr, options: Mapping[str, str]) -> str:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.Name) and node.id == "__file__":
        return "./script.py"
    if isinstance(node, ast.BinOp):
        return _value(node.left, options) + _value(node.right, options)
    if isinstance(node, ast.Call) and node.args:
        name = last_name(node.func)
        if name == "join":
            return posixpath.join(*(_value(part, options) for part in node.args))
        if name == "dirname":
            return posixpath.dirname(_value(node.args[0], options)) or "."
        if name == "option" and isinstance(node.args[0], ast.Constant) and node.args[0].value in options:
            return options[str(node.args[0].value)]
        if name in ("option", "get", "getenv", "abspath", "expanduser"):
            return _value(node.args[-1], options)
    raise ValueError("not a path that a block is written with")
