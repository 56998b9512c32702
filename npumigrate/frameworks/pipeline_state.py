"""Finds the lookup tables and variables that a tf.data pipeline uses, which the device's own input cannot."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.datasets import in_pipeline, is_dataset
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.semantics.mentions import readers, reads_of
from npumigrate.semantics.module import Module
from npumigrate.semantics.signatures import last_name

_TABLES = ("tensorflow.lookup.", "tensorflow.contrib.lookup.", "tensorflow.python.ops.lookup_ops.")
_VARIABLES = frozenset(
    f"{home}keras.backend.{name}" for home in ("", "tensorflow.") for name in ("variable", "zeros", "ones")
) | {"tensorflow.Variable", "tensorflow.get_variable"}
# Methods of a dataset that take a size or a count, which may be a variable.
_SIZED_METHODS = ("batch", "padded_batch", "shuffle", "repeat", "take", "skip")


def table_in_pipeline(module: Module) -> ast.expr | None:
    """Returns the first `table.lookup` that runs inside an input pipeline."""
    for read in reads_of(module, "lookup"):
        if isinstance(read, ast.Attribute) and _may_be_table(module, read.value) and in_pipeline(module, read):
            return None if is_for_another_device(module, read) else read
    return None


def variables_in_pipeline(module: Module) -> Iterator[ast.expr]:
    """Yields the first such use of each variable."""
    if not _may_have_pipeline(module):
        return
    for variable in module.calls_to(_VARIABLES):
        use = next((use for use in _uses(module, variable) if _feeds_pipeline(module, use)), None)
        if use and not is_for_another_device(module, use):
            yield use


def _may_have_pipeline(module: Module) -> bool:
    return any(module.calls_named(name) for name in (*_SIZED_METHODS, "map", "map_and_batch"))


def _may_be_table(module: Module, node: ast.expr) -> bool:
    names = [value.name for value in module.values(node, everywhere=True) if value.name]
    return any(name.startswith(_TABLES) and name.endswith("()") for name in names)


def _uses(module: Module, variable: ast.Call) -> list[ast.expr]:
    """Returns the call that makes a variable, and the reads of the name that it is assigned to."""
    statement = module.parent(variable)
    if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
        target = statement.targets[0]
        return [variable, *readers(module, target.id, target)]
    return [variable]


def _feeds_pipeline(module: Module, use: ast.expr) -> bool:
    """Returns True for `dataset.batch(variable)`, and for a use in a function that `dataset.map` runs."""
    outer = module.parent(use)
    call = module.parent(outer) if isinstance(outer, ast.keyword) else outer
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and last_name(call.func) in _SIZED_METHODS:
        return is_dataset(module, call.func.value)
    return in_pipeline(module, use, traced=True)
