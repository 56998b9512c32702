"""Which expressions are tf.data datasets, and which code runs inside an input pipeline."""

from __future__ import annotations

import ast

from npumigrate.frameworks.npu_settings import all_stores, constant
from npumigrate.semantics.mentions import imported_by_name, reads_of, relatives
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import FUNCTIONS
from npumigrate.semantics.signatures import argument, last_name
from npumigrate.semantics.values import Value

_HOMES = ("tensorflow.data.", "tensorflow.contrib.data.", "tensorflow.python.data.", "tensorflow_datasets.")
_MAPPERS = frozenset(
    ("map", "flat_map", "interleave", "filter", "map_and_batch", "parallel_interleave", "bucket_by_sequence_length")
)
# Steps after which a dataset without an end still has none.
_KEEPS_ENDLESS = frozenset(("map", "shuffle", "prefetch", "skip", "shard", "with_options", "enumerate"))
_QUEUES = frozenset(
    f"tensorflow.{name}"
    for name in """
    train.batch train.batch_join train.shuffle_batch train.shuffle_batch_join train.maybe_batch train.maybe_batch_join
    train.maybe_shuffle_batch train.maybe_shuffle_batch_join train.input_producer train.range_input_producer
    train.slice_input_producer train.string_input_producer train.QueueRunner train.queue_runner.QueueRunner
    contrib.training.bucket_by_sequence_length contrib.slim.dataset_data_provider.DatasetDataProvider
    """.split()  # noqa: SIM905
)
_MOST_STEPS = 200


def is_dataset(module: Module, node: ast.expr) -> bool:
    """Whether an expression is a dataset on every path."""
    pending, found = [(module, node)], False
    for owner, current in pending:
        for value in owner.values(current, everywhere=True):
            if value.name:
                if not value.name.startswith(_HOMES):
                    return False
                found = True
            elif not value.is_none:
                # A method of a parameter has no name until the parameter is traced to the importers.
                source = (value.module, receiver) if (receiver := _receiver(value)) else None
                if source is None or len(pending) > _MOST_STEPS:
                    return False
                pending += [source] * (source not in pending)
    return found


def _receiver(value: Value) -> ast.expr | None:
    node = value.node
    return node.func.value if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else None


def is_endless(module: Module, node: ast.expr) -> bool:
    """Whether a dataset repeats for ever on every path, and so has no last batch."""
    seen = list(module.values(node))
    for value in seen:
        call, receiver = value.node, _receiver(value)
        if not isinstance(call, ast.Call) or receiver is None or len(seen) > _MOST_STEPS:
            return False
        if last_name(call.func) in _KEEPS_ENDLESS:
            seen += [earlier for earlier in value.module.values(receiver) if earlier not in seen]
        elif last_name(call.func) != "repeat" or not _is_for_ever(value.module, call):
            return False
    return True


def _is_for_ever(module: Module, repeat: ast.Call) -> bool:
    count = argument(repeat, "count", 0)
    return module.source.code(count) in ("None", "-1") if count else not (repeat.args or repeat.keywords)


def in_pipeline(module: Module, node: ast.AST, traced: bool = False) -> bool:
    """Whether a node is in a function that `Dataset.map` or its like gets, or that such a function calls.

    Functions are matched by name alone, since they are often chosen from a table or wrapped. With `traced`, the
    `map` must be known to be a dataset's.
    """
    pending = [(module, node)]
    seen: set[ast.AST] = set()
    for owner, current in pending:
        inner = current
        for outer in owner.ancestors(current):
            if isinstance(outer, ast.Call) and inner is not outer.func and _is_mapper(outer):
                receiver = outer.func.value if isinstance(outer.func, ast.Attribute) else outer.func
                if not traced or is_dataset(owner, receiver) or is_dataset(owner, outer):
                    return True
            if isinstance(outer, FUNCTIONS) and outer not in seen and len(pending) < _MOST_STEPS:
                seen.add(outer)
                pending += [(owner, read) for read in reads_of(owner, outer.name)[:_MOST_STEPS]]
                pending += imported_by_name(owner, outer.name)
            elif isinstance(outer, ast.Assign) and _makes_function(outer.value) and outer not in seen:
                seen.add(outer)
                pending += [(owner, read) for read in reads_of(owner, last_name(outer.targets[0]) or "")[:_MOST_STEPS]]
            inner = outer
    return False


def _is_mapper(call: ast.Call) -> bool:
    name = last_name(call.func)
    return name in _MAPPERS and (isinstance(call.func, ast.Attribute) or name not in ("map", "filter"))


def _makes_function(node: ast.expr) -> bool:
    return isinstance(node, ast.Lambda) or (isinstance(node, ast.Call) and last_name(node.func) == "partial")


def queue_calls(module: Module) -> list[ast.Call]:
    """The calls that set up input through queue runners."""
    return module.calls_to(_QUEUES)


def mixes_computing(module: Module) -> bool:
    """Whether the program may let part of its graph stay on the host."""
    others = (other for other in relatives(module) if "mix_compile_mode" in other.source.text)
    return any(
        store.key == "mix_compile_mode" and constant(other, store.value) is not False
        for other in others
        for store in all_stores(other)
    )
