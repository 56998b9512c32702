"""Report variables and lookup tables that a tf.data pipeline uses.

The pipeline runs on the host, while variables and tables are initialised on the NPU, so it finds them empty: the run
stops with "Table not initialized" or an uninitialised variable. Tables are not reported in a program that sets
`mix_compile_mode`, which keeps them on the host.
"""

# Source: https://github.com/hicann/tensorflow, docs/zh/tfadapter_1/migration/faq/resource_operator_preprocess_fix.md
# and tf-variable_preprocess_error.md

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.datasets import in_pipeline, is_dataset, mixes_computing
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.mentions import readers, reads_of
from npumigrate.semantics.signatures import last_name

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf

vocabulary = tf.contrib.lookup.index_table_from_file("words.txt")
dataset = tf.data.TextLineDataset("text.txt").map(lambda word: vocabulary.lookup(word))
"""

_TABLES = ("tensorflow.lookup.", "tensorflow.contrib.lookup.", "tensorflow.python.ops.lookup_ops.")
_VARIABLES = frozenset(
    f"{home}keras.backend.{name}" for home in ("", "tensorflow.") for name in ("variable", "zeros", "ones")
) | {"tensorflow.Variable", "tensorflow.get_variable"}
# Methods of a dataset that take a size or a count, which may be a variable.
_SIZED_METHODS = ("batch", "padded_batch", "shuffle", "repeat", "take", "skip")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    lookup = next(_lookups(module), None)
    if lookup and not is_for_another_device(module, lookup) and not mixes_computing(module):
        yield Finding(
            lookup,
            'This input pipeline runs on the host and its table is filled on the NPU: "Table not initialized". '
            "Keep both on the host with --npu-option mix_compile_mode=true.",
        )
    if not _may_have_pipeline(module):
        return
    for variable in module.calls_to(_VARIABLES):
        use = next((use for use in _uses(module, variable) if _feeds_pipeline(module, use)), None)
        if use and not is_for_another_device(module, use):
            yield Finding(
                use,
                "This input pipeline runs on the host and reads a variable that is initialised on the NPU. "
                "Use a constant, such as tf.constant or tf.zeros.",
            )


def _may_have_pipeline(module: Module) -> bool:
    return any(module.calls_named(name) for name in (*_SIZED_METHODS, "map", "map_and_batch"))


def _lookups(module: Module) -> Iterator[ast.expr]:
    """Yields each `table.lookup` that runs inside an input pipeline."""
    for read in reads_of(module, "lookup"):
        if isinstance(read, ast.Attribute) and _may_be_table(module, read.value) and in_pipeline(module, read):
            yield read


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
