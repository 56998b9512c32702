"""Loss scaling where a library builds the train op, as Keras and canned Estimators do."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.training import OptimizerKind, library_trainers, optimizer_of
from npumigrate.rule_api import Finding, Fix, Module, Value, per_module
from npumigrate.semantics.signatures import argument, last_name

from . import keras
from .managers import ManagerWriter, scaler_around

BY_HAND = "NPULossScaleOptimizer(optimizer, manager)"
KERAS_ADVICE = (
    "Loss scaling is not added, because NPULossScaleOptimizer takes no Keras optimizer. Use one from tf.train, or "
    "train through compile() and fit() with a fixed --loss-scale."
)


def scale_library_trainers(managers: ManagerWriter) -> Iterator[Finding]:
    module = managers.module
    for call in library_trainers(module):
        name = last_name(call.func)
        given = argument(call, "optimizer", 0 if name == "compile" else None)
        if given and optimizer_of(module, given).scalers:
            continue
        if name == "compile":
            yield from _scale_compile(managers, call, given)
        else:
            advice = f"Give it {BY_HAND}, made in the graph that it trains: for an Estimator, inside a lambda."
            yield Finding(call, f"{name} builds its own train op, so loss scaling is not added. {advice}")


def _scale_compile(managers: ManagerWriter, call: ast.Call, given: ast.expr | None) -> Iterator[Finding]:
    module = managers.module
    optimizer = optimizer_of(module, given) if given else None
    if not given or not optimizer or optimizer.kind is not OptimizerKind.GRAPH:
        yield from keras.scale_compiled_model(managers, call)
    elif _may_be_a_string(module, given):
        message = "Loss scaling is not added, because this may be a tf.train optimizer or a name. Use one kind only."
        yield Finding(call, message)
    elif managers.is_dynamic:
        yield Finding(call, keras.NEEDS_FIXED)
    else:
        fix = Fix(module)
        fix.wrap(given, *scaler_around(fix, managers.make(fix, call), optimizer.is_distributed, call))
        yield Finding(call, f"The optimizer gets the loss scale {managers.scale}.", fix)


def _may_be_a_string(module: Module, optimizer: ast.expr) -> bool:
    """Keras also takes a name such as "adam"."""
    return not all(value.name or value.instance_of for value in module.values(optimizer))


def is_given_to_keras(module: Module, call: ast.Call) -> bool:
    """Whether the scaling optimizer or manager that a call makes is passed to Keras's `compile`, in any file."""
    if keras.is_scaler(module.parent(call)):
        return True
    identity = Value(module, call).identity
    return any(identity in _scaling_given_to_keras(file) for file in module.program.related)


@per_module
def _scaling_given_to_keras(module: Module) -> set[ast.AST]:
    """Returns the identities of the scaling optimizers that this file compiles a model with, and of their managers."""
    if not module.calls_named("compile"):
        return set()
    scalers: list[Value] = []
    for call in library_trainers(module):
        if last_name(call.func) == "compile" and (given := argument(call, "optimizer", 0)):
            scalers += optimizer_of(module, given).scalers
    managers: list[Value] = []
    for scaler in scalers:
        if isinstance(scaler.node, ast.Call) and (given := argument(scaler.node, "loss_scale_manager", 1)):
            managers += scaler.module.values(given)
    return {value.identity for value in (*scalers, *managers)}
