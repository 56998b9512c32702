"""One folder that a staging block copies, as it is read back from the block's code."""

from __future__ import annotations

import ast
import posixpath
from typing import NamedTuple

from npumigrate.semantics.signatures import last_name


class Route(NamedTuple):
    # The path when no option is given. The script's own folder is ".". None if it is not known, or there is none.
    folder: str | None
    url: str  # written in, or `requests.JOB`
    is_named: bool = False  # it came from LOCAL=URL, and was not traced


Routes = tuple[Route, ...]


def usual_path(node: ast.expr) -> str | None:
    """Returns "data/a" for `os.path.join(option("--root", "data"), "a")`."""
    try:
        return _value(node) or None
    except ValueError:
        return None


def _value(node: ast.expr) -> str:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.Name) and node.id == "__file__":
        return "./script.py"
    if isinstance(node, ast.BinOp):
        return _value(node.left) + _value(node.right)
    if isinstance(node, ast.Call) and node.args:
        name = last_name(node.func)
        if name == "join":
            return posixpath.join(*map(_value, node.args))
        if name == "dirname":
            return posixpath.dirname(_value(node.args[0]))
        if name in ("option", "get", "getenv", "abspath", "expanduser"):
            return _value(node.args[-1])
    raise ValueError("not a path that a block is written with")
