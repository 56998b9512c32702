"""Finds the tf.data sources that each rank can read a shard of, before any shuffle."""

from __future__ import annotations

import ast

from npumigrate.frameworks.datasets import is_dataset
from npumigrate.rule_api import Module, per_module
from npumigrate.semantics.call_graph import references
from npumigrate.semantics.mentions import mentions
from npumigrate.semantics.signatures import argument, last_name

from .edits import Edit, is_shard_step
from .trainers import Style

_READERS = frozenset(
    f"tensorflow.data.{name}"
    for name in ("TFRecordDataset", "TextLineDataset", "FixedLengthRecordDataset", "experimental.CsvDataset")
)
_IN_MEMORY = frozenset(f"tensorflow.data.Dataset.{name}" for name in ("from_tensor_slices", "range", "from_generator"))
_FILE_STEPS = ("interleave", "parallel_interleave", "flat_map")
# After these, the shards have different lengths or hold other samples than before. A cache file would be shared.
_UNEVEN_STEPS = (
    "filter", "skip", "take", "shard", "window", "unbatch", "enumerate", "ignore_errors", "group_by_window",
    "bucket_by_sequence_length", "rejection_resample", "take_while", "unique", "scan", "sample_from_datasets",
)  # fmt: skip


@per_module
def sources_in(module: Module) -> list[ast.expr]:
    """Returns the calls that start a pipeline, and the reader classes that are passed to `interleave`."""
    passed = [node for node, _ in mentions(module, _READERS) if _is_given_to_a_file_step(module, node)]
    return [*module.calls_to(_READERS | _IN_MEMORY), *passed]


def _is_given_to_a_file_step(module: Module, node: ast.AST) -> bool:
    outer = module.parent(node)
    if isinstance(outer, ast.keyword):
        outer = module.parent(outer)
    return isinstance(outer, ast.Call) and outer.func is not node and last_name(outer.func) in _FILE_STEPS


def shard_edits(files: list[Module], style: Style) -> list[Edit]:
    """Returns no edits where a shard could be wrong. Rank 0 then reads for all ranks, which is always right."""
    if any(_has_uneven_step(file) for file in files):
        return []
    sources = [(file, node) for file in files for node in sources_in(file)]
    if any(file.calls_named(step) for file in files for step in _FILE_STEPS):
        # The first dataset holds file names, and there may be fewer of those than ranks.
        sources = [(file, node) for file, node in sources if _is_reader(file, node)]
    if any(_reads_a_dataset_of_names(file, node) for file, node in sources):
        return []
    if style is Style.ESTIMATOR:
        return [Edit(file, node, "shard_in_training") for file, node in sources]
    training = _training_sources(files, sources)
    return [Edit(file, node, "shard") for file, node in training]


def _training_sources(files: list[Module], sources: list[tuple[Module, ast.expr]]) -> list[tuple[Module, ast.expr]]:
    """Returns the only source of a program, unless it may also carry other data than the training set."""
    if len(sources) != 1:
        return []
    module, node = sources[0]
    inside = [inner for inner in ast.walk(node) if isinstance(inner, ast.Name | ast.Attribute)]
    is_fed = any("placeholder" in name for inner in inside for name in module.names(inner))
    is_in_a_function = module.function(node) is not None and _has_several_callers(module, node)
    evaluates = any(file.calls_named(name) for file in files for name in ("evaluate", "predict"))
    return [] if is_fed or is_in_a_function or evaluates else sources


def _has_several_callers(module: Module, node: ast.AST) -> bool:
    pending = [(module, node)]
    for file, place in pending:
        function = file.function(place)
        found = references(file, function) if function else []
        if len(found) > 1 or (function and not found and function.name != "main"):
            return True
        pending += [(it.module, it.node) for it in found if (it.module, it.node) not in pending]
    return False


def _is_reader(module: Module, node: ast.expr) -> bool:
    return module.is_surely(node.func if isinstance(node, ast.Call) else node, _READERS)


def _reads_a_dataset_of_names(module: Module, node: ast.expr) -> bool:
    """Recognises `TFRecordDataset(Dataset.list_files(...))`, where each rank would read the files in another order."""
    names = argument(node, "filenames", 0) if isinstance(node, ast.Call) and _is_reader(module, node) else None
    return names is not None and is_dataset(module, names)


def _has_uneven_step(module: Module) -> bool:
    calls = [call for step in _UNEVEN_STEPS for call in module.calls_named(step)]
    calls += [call for call in module.calls_named("cache") if call.args or call.keywords]
    calls += [call for step in _FILE_STEPS for call in module.calls_named(step) if not _opens_files(module, call)]
    return any(_may_be_a_dataset_step(module, call) for call in calls)


def _may_be_a_dataset_step(module: Module, call: ast.Call) -> bool:
    if not isinstance(call.func, ast.Attribute):
        return any(".data." in name for name in module.names(call.func))
    names = module.names(call.func)
    return not names or any(name.startswith("tensorflow.") and ".data." in name for name in names)


def _opens_files(module: Module, step: ast.Call) -> bool:
    """Recognises `interleave(TFRecordDataset)` and `interleave(lambda name: TFRecordDataset(name))`."""
    function = argument(step, "map_func", 0)
    if isinstance(function, ast.Lambda):
        function = function.body
        if isinstance(function, ast.Call) and is_shard_step(function) and isinstance(function.func, ast.Attribute):
            function = function.func.value
    return function is not None and _is_reader(module, function)
