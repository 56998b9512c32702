"""Finds a dimension that still varies once the last batch is dropped, so that dropping it would gain nothing."""

from __future__ import annotations

import ast

from npumigrate.rule_api import Module
from npumigrate.semantics.signatures import argument, last_name

# Steps that leave the shape of each sample as it is.
_KEEPS_SHAPES = frozenset(("shuffle", "repeat", "prefetch", "cache", "take", "skip", "shard", "filter"))
_PAD = "Give it a fixed size, such as the longest that you train on"


def open_dimension(module: Module, batching: ast.Call, source: ast.expr, size: ast.expr | None) -> str | None:
    """Returns two sentences: what varies, and what to do about it."""
    if size and any("placeholder" in name for name in module.names(size)):
        return "The batch size is a placeholder, so dimension 0 of the batch stays unknown. Make it a Python number"
    if last_name(batching.func) == "padded_batch":
        shapes = argument(batching, "padded_shapes", 1)
        if shapes and (found := _first_open(module, shapes)):
            return (
                f"{found} in padded_shapes has no fixed size, so each batch is padded to its own longest sample. {_PAD}"
            )
    elif last_name(batching.func) == "batch":
        shapes = _generator_shapes(module, source)
        if shapes and (found := _first_open(module, shapes)):
            return f"{found} in the generator's output_shapes has no fixed size. {_PAD}"
    return None


def _generator_shapes(module: Module, dataset: ast.expr) -> ast.expr | None:
    """Returns the `output_shapes` of the `from_generator` that a dataset's samples come from unchanged."""
    seen = set()
    while dataset not in seen:
        seen.add(dataset)
        values = module.values(dataset)
        call = values[0].node
        if len(values) > 1 or values[0].module is not module or not isinstance(call, ast.Call):
            return None
        if last_name(call.func) == "from_generator":
            return argument(call, "output_shapes", 2)
        if not isinstance(call.func, ast.Attribute) or call.func.attr not in _KEEPS_SHAPES:
            return None
        dataset = call.func.value
    return None


def _first_open(module: Module, shapes: ast.expr) -> str | None:
    """Returns words such as "Dimension 1 of the batch, written as [None, 80],"."""
    pending = [(module, shapes)]
    for file, node in pending:
        values = file.values(node)
        if len(values) > 1:
            continue
        file, shape = values[0].module, values[0].node
        items = _items(shape)
        for index, item in enumerate(items):
            if _is_open(file, item):
                return f"Dimension {index + 1} of the batch, written as {ast.unparse(shape)},"
        pending += [(file, item) for item in items if (file, item) not in pending]
    return None


def _items(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.List | ast.Tuple):
        return node.elts
    if isinstance(node, ast.Dict):
        return node.values
    if isinstance(node, ast.Call) and last_name(node.func) == "TensorShape":
        return node.args[:1] if node.args and isinstance(node.args[0], ast.List | ast.Tuple | ast.Name) else []
    return []


def _is_open(module: Module, size: ast.expr) -> bool:
    is_negative = isinstance(size, ast.UnaryOp) and isinstance(size.op, ast.USub)
    return is_negative or all(value.is_none for value in module.values(size, everywhere=True))
