"""Loss scaling where the train op is built elsewhere: by Keras, a canned Estimator or an imported module."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.training import Kind, library_trainers, optimizer_of, updates
from npumigrate.rule_api import Finding, Fix, Module, Value, per_module
from npumigrate.semantics.signatures import argument, last_name
from npumigrate.source.display import shown

from .managers import Managers, scaler_closing

BY_HAND = "NPULossScaleOptimizer(optimizer, manager)"
KERAS_ADVICE = (
    "Loss scaling is not added, because NPULossScaleOptimizer takes no Keras optimizer. Use one from tf.train with a "
    "fixed --loss-scale, or wrap this one in tf.keras.mixed_precision.experimental.LossScaleOptimizer(optimizer, 1024)."
)
KERAS_NEEDS_FIXED = "tf.keras would not initialise the variables of a dynamic loss scale. Use a fixed one."


def scale_libraries(managers: Managers) -> Iterator[Finding]:
    module = managers.module
    for call in library_trainers(module):
        title = last_name(call.func)
        given = argument(call, "optimizer", 0 if title == "compile" else None)
        optimizer = optimizer_of(module, given) if given else None
        if optimizer and optimizer.scalers:
            continue
        if title != "compile":
            advice = f"Give it {BY_HAND}, made in the graph that it trains: for an Estimator, inside a lambda."
            yield Finding(call, f"{title} builds its own train op, so loss scaling is not added. {advice}")
        elif not (given and optimizer and optimizer.kind is Kind.GRAPH and not _may_be_a_name(module, given)):
            yield Finding(call, KERAS_ADVICE)
        elif managers.is_dynamic:
            yield Finding(call, KERAS_NEEDS_FIXED)
        else:
            fix = Fix(module)
            closing = scaler_closing(fix, managers.make(fix, call), optimizer.is_distributed, call)
            fix.wrap(given, fix.npu("NPULossScaleOptimizer", call) + "(", closing)
            yield Finding(call, f"The optimizer gets the loss scale {managers.scale}.", fix)


def reaches_keras(module: Module, call: ast.Call) -> bool:
    """Whether a scaling optimizer, or its manager, ends up in Keras's `compile`."""
    return any(
        # Another file sees this one as it was before the run, so there the text has to do.
        value.node is call
        if value.module is module
        else value.module.source.code(value.node) == module.source.code(call)
        for value in _scaling_given_to_keras(module)
    )


@per_module
def _scaling_given_to_keras(module: Module) -> list[Value]:
    homes = [module, *module.project.importers(module), *(other for _, other in module.project.reachable(module))]
    found: list[Value] = []
    for home in (home for home in homes if home.calls_named("compile")):
        for call in library_trainers(home):
            given = argument(call, "optimizer", 0) if last_name(call.func) == "compile" else None
            for scaler in optimizer_of(home, given).scalers if given else ():
                manager = argument(scaler.node, "loss_scale_manager", 1) if isinstance(scaler.node, ast.Call) else None
                found += [scaler, *(scaler.module.values(manager) if manager else ())]
    return [value for value in found if value.module.path == module.path and isinstance(value.node, ast.Call)]


def _may_be_a_name(module: Module, optimizer: ast.expr) -> bool:
    """Keras also takes a name such as "adam"."""
    return not all(value.name or value.instance_of for value in module.values(optimizer))


def unselected_trainers(module: Module) -> Iterator[Finding]:
    """Imported modules that build a train op without scaling, and that this run does not write."""
    for alias, imported in module.project.reachable(module):
        if imported.path and str(imported.path) not in module.project.selected:
            lines = [item.call.lineno for item in updates(imported) if not item.optimizer.scalers]
            if lines:
                message = f"{shown(imported.path)}:{lines[0]} builds a train op. Give --loss-scale for that file too."
                yield Finding(alias, message)
