"""A fixed loss scale for Keras's own optimizers, which NPULossScaleOptimizer does not accept."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.keras.calls import training_calls
from npumigrate.frameworks.training import OptimizerKind, optimizer_of
from npumigrate.rule_api import Finding, Fix, Module, Snippet
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.scopes import index_in
from npumigrate.semantics.signatures import argument, dotted, last_name

from .managers import ManagerWriter

SCALER = "_scale_keras_loss"
NEEDS_FIXED = "Keras cannot keep a dynamic loss scale. Use a fixed one, such as --loss-scale 1024."
# These train with a copy of the optimizer, or with one inside it.
_OTHER_TRAINERS = ("model_to_estimator", "model_to_npu_estimator", "KerasDistributeOptimizer", "npu_keras_optimizer")


def is_scaler(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and (last_name(node.func) or "").startswith(SCALER)


def scale_compiled_model(managers: ManagerWriter, call: ast.Call) -> Iterator[Finding]:
    """Adds a line below `model.compile(...)`. By then Keras has turned a name such as "adam" into an optimizer."""
    module = managers.module
    statement = module.statement(call)
    model = dotted(call.func.value) if isinstance(call.func, ast.Attribute) else None
    if _is_followed_by_scaler(module, statement):
        return
    if managers.is_dynamic:
        yield Finding(call, NEEDS_FIXED)
    elif other := _other_trainer(module):
        advice = "Use a tf.train optimizer with a fixed --loss-scale."
        yield Finding(call, f"Loss scaling is not added, because {other} would not use it. {advice}")
    elif model is None or module.parent(call) is not statement or isinstance(statement, ast.Return):
        advice = "Write `model.compile(...)` as a statement of its own, with the model in a variable."
        yield Finding(call, f"Loss scaling is not added. {advice}")
    else:
        fix = Fix(module)
        scaler = fix.define(Snippet("loss_scale", SCALER), call)
        fix.insert_after(statement, [f"{scaler}({model}.optimizer, {managers.constructor(fix, call)})"])
        yield Finding(call, f"The optimizer gets the loss scale {managers.scale}.", fix)


def _is_followed_by_scaler(module: Module, statement: ast.stmt) -> bool:
    """Other rules may have put lines between the two."""
    block = module.block_of(statement)
    for later in block[index_in(block, statement) + 1 :]:
        call = later.value if isinstance(later, ast.Expr) else None
        if not isinstance(call, ast.Call) or last_name(call.func) == "compile":
            return False
        if is_scaler(call):
            return True
    return False


def _other_trainer(module: Module) -> str | None:
    files = module.program.related
    if name := next((name for name in _OTHER_TRAINERS if any(reads_of(file, name) for file in files)), None):
        return name
    for file in files:
        if any("Strategy()" in name for call in file.calls_named("scope") for name in file.names(call.func)):
            return "a distribution strategy"
    return None


def scale_updates(managers: ManagerWriter) -> Iterator[Finding]:
    """For a training function that the script builds itself, from `optimizer.get_updates(loss, weights)`."""
    module = managers.module
    for call in updates_calls(module):
        assert isinstance(call.func, ast.Attribute)
        if is_scaler(call.func.value):
            continue
        if managers.is_dynamic:
            yield Finding(call, NEEDS_FIXED)
            continue
        fix = Fix(module)
        scaler = fix.define(Snippet("loss_scale", SCALER), call)
        fix.wrap(call.func.value, f"{scaler}(", f", {managers.constructor(fix, call)})")
        yield Finding(call, f"The optimizer gets the loss scale {managers.scale}.", fix)


def updates_calls(module: Module) -> Iterator[ast.Call]:
    for call in module.calls_named("get_updates"):
        function = module.function(call)
        if not isinstance(call.func, ast.Attribute) or (function and function.name == "get_updates"):
            continue
        if is_scaler(call.func.value) or optimizer_of(module, call.func.value).kind is OptimizerKind.KERAS:
            yield call


def check_loaded_models(module: Module) -> Iterator[Finding]:
    """`load_model` compiles the model with a new optimizer, and the file does not hold the scale."""
    if not module.calls_named("load_model"):
        return
    compiled = _origins_of_models(module, module.calls_named("compile"))
    trained = _origins_of_models(module, training_calls(module))
    for call in module.calls_named("load_model"):
        if call in trained and call not in compiled and argument(call, "filepath", 0):
            message = "A loaded model trains without loss scaling. Call compile() on it, and give --loss-scale again."
            yield Finding(call, message)


def _origins_of_models(module: Module, calls: list[ast.Call]) -> set[ast.AST]:
    models = [call.func.value for call in calls if isinstance(call.func, ast.Attribute)]
    return {value.node for model in models for value in module.values(model)}
