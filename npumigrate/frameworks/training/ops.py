"""The calls that make a train op, and those that leave it to a library."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.frameworks.training.optimizers import Optimizer, OptimizerKind, kind_of_library_name, optimizer_of
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import FUNCTIONS, start_of
from npumigrate.semantics.signatures import argument, last_name
from npumigrate.semantics.values import Value

# Functions that call compute_gradients and apply_gradients, with the position of their optimizer.
_TRAIN_OP_FUNCTIONS = {
    "tensorflow.contrib.slim.learning.create_train_op": 1,
    "tensorflow.contrib.training.create_train_op": 1,
    "tensorflow.contrib.training.python.training.training.create_train_op": 1,
    "tensorflow.contrib.layers.optimize_loss": 3,
    "tensorflow.contrib.slim.optimize_loss": 3,
}
_CANNED_ENDINGS = ("Classifier", "Regressor", "gan_train_ops")
_CANNED_NAME = r"tensorflow\.(estimator|contrib\.(learn|estimator))\.\w+(Classifier|Regressor)|.*\.gan_train_ops"


class TrainOp(NamedTuple):
    """A call that makes the op which updates the weights."""

    call: ast.Call
    optimizer_node: ast.expr
    optimizer: Optimizer

    @property
    def applies_gradients(self) -> bool:
        """Whether the gradients are computed by another call. `gradient_sources` finds that one."""
        return last_name(self.call.func) == "apply_gradients"


@per_module
def train_ops(module: Module) -> list[TrainOp]:
    """Returns calls such as `opt.minimize(loss)`, `opt.apply_gradients(pairs)` and `create_train_op(loss, opt)`."""
    found = [TrainOp(call, node, optimizer_of(module, node)) for call, node in _calls_with_optimizer(module)]
    found.sort(key=lambda train_op: start_of(train_op.call))
    return [train_op for train_op in found if train_op.optimizer.kind is not OptimizerKind.OTHER]


def _calls_with_optimizer(module: Module) -> Iterator[tuple[ast.Call, ast.expr]]:
    for call in (*module.calls_named("minimize"), *module.calls_named("apply_gradients")):
        has_arguments = bool(call.args or call.keywords)
        if isinstance(call.func, ast.Attribute) and has_arguments and not _is_inside_optimizer(module, call):
            yield call, call.func.value
    for call in (*module.calls_named("create_train_op"), *module.calls_named("optimize_loss")):
        position = _TRAIN_OP_FUNCTIONS.get(module.resolve(call.func) or "")
        if position and (given := argument(call, "optimizer", position)):
            yield call, given
    for call in module.calls_named("create_estimator_spec"):
        # A function of the user's has a train op of its own, which is found there.
        is_users = any(isinstance(it.node, (*FUNCTIONS, ast.ClassDef, ast.Lambda)) for it in module.values(call.func))
        if not is_users and (given := argument(call, "optimizer")):
            yield call, given


def _is_inside_optimizer(module: Module, call: ast.Call) -> bool:
    """Whether one of the user's optimizer classes makes this call, to pass its work to another optimizer."""
    cls = next((node for node in module.ancestors(call) if isinstance(node, ast.ClassDef)), None)
    if cls is None:
        return False
    if any(kind_of_library_name(name) is not OptimizerKind.OTHER for name in module.library_bases(Value(module, cls))):
        return True
    functions = {node.name for node in module.ancestors(call) if isinstance(node, FUNCTIONS)}
    return last_name(call.func) == "apply_gradients" and "apply_gradients" in functions


@per_module
def library_trainers(module: Module) -> list[ast.Call]:
    """Returns calls such as `model.compile("adam", loss)` and `DNNClassifier(...)`, where a library makes the op."""
    calls = {*_keras_compiles(module), *_canned_trainers(module), *_library_calls_given_an_optimizer(module)}
    return sorted(calls, key=start_of)


def _keras_compiles(module: Module) -> Iterator[ast.Call]:
    for call in module.calls_named("compile"):
        has_keras_arguments = argument(call, "optimizer") or argument(call, "loss") or len(call.args) > 1
        if not (isinstance(call.func, ast.Attribute) and has_keras_arguments):
            continue
        names = module.names(call.func.value)
        if any("keras" in name for name in names) or (not names and _uses_keras(module)):
            yield call


@per_module
def _uses_keras(module: Module) -> bool:
    imports = (module.import_target(alias) for alias in module.nodes(ast.alias))
    return bool(reads_of(module, "keras")) or any("keras" in name for name in (*imports, *module.identifiers))


def _canned_trainers(module: Module) -> list[ast.Call]:
    nodes: list[ast.AST] = [node for node in module.nodes(ast.Attribute) if node.attr.endswith(_CANNED_ENDINGS)]
    nodes += [node for node in module.nodes(ast.Name) if node.id.endswith(_CANNED_ENDINGS)]
    nodes += [node for node in module.nodes(ast.alias) if node.name.endswith(_CANNED_ENDINGS)]
    names = {name for node in nodes for name in module.names(node) if re.fullmatch(_CANNED_NAME, name)}
    return module.calls_to(names) if names else []


def _library_calls_given_an_optimizer(module: Module) -> Iterator[ast.Call]:
    known = {train_op.call for train_op in train_ops(module)}
    for keyword in module.nodes(ast.keyword):
        call = module.parent(keyword)
        if keyword.arg != "optimizer" or not isinstance(call, ast.Call) or call in known:
            continue
        names = [name for name in module.names(call.func) if not name.startswith(("builtins", "functools"))]
        is_library_function = any("()" not in name for name in names)
        if not is_library_function or optimizer_of(module, keyword.value).kind is not OptimizerKind.GRAPH:
            continue
        is_wrapper = optimizer_of(module, call).kind is OptimizerKind.GRAPH
        if not is_wrapper:
            yield call
