"""Which train ops a `Session.run` fetches."""

from __future__ import annotations

import ast
from typing import NamedTuple

from npumigrate.frameworks.training import train_ops
from npumigrate.rule_api import Module, Value, per_module
from npumigrate.semantics.signatures import argument

_GROUPING = ("tensorflow.group()", "tensorflow.tuple()", "builtins.dict()", "builtins.list()")


class TrainingRun(NamedTuple):
    call: ast.Call
    fetches: ast.expr


@per_module
def training_runs(module: Module) -> list[TrainingRun]:
    """Returns each `sess.run([train_op, loss])` and `train_op.run()`."""
    runs = []
    for call in module.calls_named("run"):
        if not isinstance(call.func, ast.Attribute):
            continue
        for fetches in (argument(call, "fetches", 0), call.func.value):
            if fetches and train_ops_in(module, fetches):
                runs.append(TrainingRun(call, fetches))
                break
    return runs


def train_ops_in(module: Module, fetches: ast.expr) -> list[Value]:
    """Returns the calls, in any file, that make the train ops which some fetches may hold."""
    found = []
    pending = list(module.values(fetches, everywhere=True))
    for value in pending:
        if _is_train_op(value) or value.identity in _results_of_own_optimizers(module):
            found.append(value)
            continue
        for part in parts_of(value):
            pending += [inner for inner in value.module.values(part, everywhere=True) if inner not in pending]
    return found


def _is_train_op(value: Value) -> bool:
    return isinstance(value.node, ast.Call) and any(op.call is value.node for op in train_ops(value.module))


@per_module
def _results_of_own_optimizers(module: Module) -> set[ast.AST]:
    """The tracer follows a call into the `apply_gradients` of the user's own class, and gives what that returns."""
    calls = [(file, op.call) for file in module.program.related for op in train_ops(file)]
    results = [value for file, call in calls for value in file.values(call)]
    return {value.identity for value in results if isinstance(value.node, ast.Call)}


def parts_of(value: Value) -> list[ast.expr]:
    """Returns the items of a list, a dictionary, a sum of lists or a `tf.group(...)`."""
    node = value.node
    if isinstance(node, ast.List | ast.Tuple):
        return node.elts
    if isinstance(node, ast.Dict):
        return node.values
    if isinstance(node, ast.Starred):
        return [node.value]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return [node.left, node.right]
    if isinstance(node, ast.Call) and value.name in _GROUPING:
        return [*node.args, *(keyword.value for keyword in node.keywords)]
    return []


def fetched_together(module: Module, fetches: ast.expr) -> list[Value]:
    """Returns train ops from different items of one list or group. A choice between two train ops is not that."""
    pending = list(module.values(fetches, everywhere=True))
    for value in pending:
        by_part = [ops for part in parts_of(value) if (ops := train_ops_in(value.module, part))]
        distinct = list({op.identity: op for ops in by_part for op in ops}.values())
        if len(by_part) > 1 and len(distinct) > 1:
            return distinct
        for part in parts_of(value):
            pending += [inner for inner in value.module.values(part, everywhere=True) if inner not in pending]
    return []
