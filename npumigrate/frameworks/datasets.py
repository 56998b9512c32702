"""Which expressions are tf.data datasets, and which code runs inside an input pipeline."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import NamedTuple

from npumigrate.frameworks.configs.options import all_stores, constant
from npumigrate.semantics import call_graph
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.reachability import Reachability
from npumigrate.semantics.scopes import FUNCTIONS
from npumigrate.semantics.signatures import argument, last_name

_DATASET_PACKAGES = ("tensorflow.data.", "tensorflow.contrib.data.", "tensorflow.python.data.", "tensorflow_datasets.")
_MAPPERS = frozenset(
    ("map", "flat_map", "interleave", "filter", "map_and_batch", "parallel_interleave", "bucket_by_sequence_length")
)
# Steps after which a dataset without an end still has none.
_KEEPS_ENDLESS = frozenset(("map", "shuffle", "prefetch", "skip", "shard", "with_options", "enumerate"))
_FUSED = frozenset(("tensorflow.data.experimental.map_and_batch", "tensorflow.contrib.data.map_and_batch"))
_QUEUES = frozenset(
    f"tensorflow.{name}"
    for name in """
    train.batch train.batch_join train.shuffle_batch train.shuffle_batch_join train.maybe_batch train.maybe_batch_join
    train.maybe_shuffle_batch train.maybe_shuffle_batch_join train.input_producer train.range_input_producer
    train.slice_input_producer train.string_input_producer train.QueueRunner train.queue_runner.QueueRunner
    contrib.training.bucket_by_sequence_length contrib.slim.dataset_data_provider.DatasetDataProvider
    """.split()  # noqa: SIM905
)


class _Place(NamedTuple):
    module: Module
    node: ast.AST


def is_dataset(module: Module, node: ast.expr) -> bool:
    """Returns whether an expression is a dataset on every path."""
    return _dataset_origins(module).facts_from(_Place(module, node)) == {True}


@per_module
def _dataset_origins(module: Module) -> Reachability[_Place, bool]:
    return Reachability(_origins)


def _origins(place: _Place) -> tuple[list[bool], list[_Place]]:
    """Returns whether each known value of an expression is a dataset, and the expressions that decide for the rest."""
    verdicts, earlier = [], []
    for value in place.module.values(place.node, everywhere=True):
        if value.name:
            verdicts.append(value.name.startswith(_DATASET_PACKAGES))
        elif receiver := _receiver(value.node):
            # `data.map(f)` has no name while `data` is a parameter that only other files pass.
            earlier.append(_Place(value.module, receiver))
        elif not value.is_none:
            verdicts.append(False)
    return verdicts, earlier


def _receiver(node: ast.AST) -> ast.expr | None:
    """Returns `data` for `data.method(...)`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.value
    return None


def is_endless(module: Module, node: ast.expr) -> bool:
    """Returns whether a dataset repeats for ever on every path, and so has no last batch: `data.repeat().map(f)`."""
    return _dataset_lengths(module).facts_from(_Place(module, node)) == {True}


@per_module
def _dataset_lengths(module: Module) -> Reachability[_Place, bool]:
    return Reachability(_lengths)


def _lengths(place: _Place) -> tuple[list[bool], list[_Place]]:
    """Returns whether each last step of a dataset makes it endless, and the datasets whose length it keeps."""
    verdicts, earlier = [], []
    for value in place.module.values(place.node):
        call, receiver = value.node, _receiver(value.node)
        if not isinstance(call, ast.Call) or receiver is None:
            verdicts.append(False)
        elif last_name(call.func) in _KEEPS_ENDLESS:
            earlier.append(_Place(value.module, receiver))
        else:
            verdicts.append(_repeats_for_ever(call))
    return verdicts, earlier


def _repeats_for_ever(call: ast.Call) -> bool:
    if last_name(call.func) != "repeat":
        return False
    count = argument(call, "count", 0)
    if count is None:
        return not (call.args or call.keywords)
    if isinstance(count, ast.UnaryOp) and isinstance(count.op, ast.USub):
        return isinstance(count.operand, ast.Constant) and count.operand.value == 1
    return isinstance(count, ast.Constant) and count.value is None


def in_pipeline(module: Module, node: ast.AST, traced: bool = False) -> bool:
    """Returns whether a node is in a function that is given to `Dataset.map` or a similar method, or called from one.

    Any mention of a function counts, since functions are often chosen from a table or wrapped. With `traced`, the
    `map` must be known to be a dataset's.
    """
    mappers = _mappers_around(module).facts_from(_Place(module, node))
    if not traced:
        return bool(mappers)
    return any(_maps_a_dataset(owner, call) for owner, call in mappers)


def _maps_a_dataset(module: Module, call: ast.Call) -> bool:
    return is_dataset(module, _receiver(call) or call.func) or is_dataset(module, call)


@per_module
def _mappers_around(module: Module) -> Reachability[_Place, tuple[Module, ast.Call]]:
    return Reachability(_step_outwards)


def _step_outwards(place: _Place) -> tuple[list[tuple[Module, ast.Call]], list[_Place]]:
    """Returns the `map` call that a node is an argument of, if any, and the code that may run the node."""
    module, node = place
    if node is module.tree:
        return [], []
    outer = module.parent(node)
    if isinstance(outer, ast.Call) and node is not outer.func and _is_mapper(outer):
        return [(module, outer)], [_Place(module, outer)]
    users = [_Place(module, outer)]
    if isinstance(node, FUNCTIONS):
        users += [_Place(reference.module, reference.node) for reference in call_graph.references(module, node)]
    elif isinstance(node, ast.Assign) and _may_be_a_function(node.value):
        users += [_Place(module, read) for read in reads_of(module, last_name(node.targets[0]) or "")]
    return [], users


def _is_mapper(call: ast.Call) -> bool:
    name = last_name(call.func)
    is_builtin = isinstance(call.func, ast.Name) and name in ("map", "filter")
    return name in _MAPPERS and not is_builtin


def _may_be_a_function(node: ast.expr) -> bool:
    if isinstance(node, ast.Call):
        return last_name(node.func) == "partial"
    return isinstance(node, ast.Lambda | ast.Name)


def batching_calls(module: Module) -> list[ast.Call]:
    """Returns each `data.batch(n)`, `data.padded_batch(n, shapes)` and `map_and_batch(f, n)`."""
    calls = []
    for call in (*module.calls_named("batch"), *module.calls_named("padded_batch")):
        source = _receiver(call)
        if source is None or not (call.args or call.keywords):
            continue
        if module.resolve(source) != "tensorflow.data.Dataset" and is_dataset(module, source):
            calls.append(call)
    return calls + [call for call in module.calls_named("map_and_batch") if module.is_surely(call.func, _FUSED)]


def queue_calls(module: Module) -> list[ast.Call]:
    """Returns the calls that set up input through queue runners."""
    return module.calls_to(_QUEUES)


def mixes_computing(module: Module, npu_options: Iterable[str] = ()) -> bool:
    """Returns whether the program may let part of its graph stay on the host.

    `npu_options` are this run's values of --npu-option, since other files are seen without this run's edits.
    """
    asked = (option.replace(" ", "").lower() for option in npu_options)
    return any(option in ("mix_compile_mode=true", "mix_compile_mode=1") for option in asked) or any(
        store.key == "mix_compile_mode" and constant(other, store.value) is not False
        for other in module.program.related
        for store in all_stores(other)
    )
