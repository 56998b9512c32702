"""Names a tensor the way its author would: `accuracy`, not `Mean_1:0`."""

from __future__ import annotations

import ast
import functools
import re
import tokenize
from typing import Any

from npumigrate.simulator.locations import frames_of, origin

_GIVEN_BY_TENSORFLOW = ("truediv", "add", "div", "value", "update_op", "read", "total_loss", "weighted_loss")
_FRAMEWORKS = re.compile(r"[/\\](keras[/\\](src[/\\])?engine[/\\]training|canned[/\\])")


@functools.lru_cache(maxsize=1024)
def label_of(tensor: Any) -> str:
    op = tensor.op
    parts = [re.sub(r"_\d+$", "", part) for part in op.name.split("/")]
    if parts[-1].lower() not in (op.type.lower(), *_GIVEN_BY_TENSORFLOW):
        return str(op.name.rpartition("/")[2])
    where = origin(op)
    made_by_framework = any(_FRAMEWORKS.search(frame.filename) for frame in frames_of(op))
    if where and not made_by_framework:
        assigned = _assigned_name(*where)
        if assigned:
            return assigned
    scopes = [part for part in parts[:-1] if part not in _GIVEN_BY_TENSORFLOW]
    return str(scopes[-1] if scopes else op.name)


def _assigned_name(file: str, line: int) -> str | None:
    """Return `accuracy` for a line such as `accuracy = tf.reduce_mean(correct)` or `self.accuracy = ...`."""
    before = [statement for statement in _statements(file) if statement.lineno <= line]
    statement = max(before, key=lambda node: node.lineno, default=None)
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    return getattr(target, "id", None) or getattr(target, "attr", None)


@functools.lru_cache(maxsize=16)
def _statements(file: str) -> list[ast.stmt]:
    try:
        with tokenize.open(file) as source:
            return [node for node in ast.walk(ast.parse(source.read())) if isinstance(node, ast.stmt)]
    except (OSError, SyntaxError, ValueError):
        return []
