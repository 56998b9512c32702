"""Where a file updates its weights, and with what kind of optimizer."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import FUNCTIONS, start_of
from npumigrate.semantics.signatures import argument, last_name
from npumigrate.semantics.values import Value

NPU_SCALER = "npu_bridge.NPULossScaleOptimizer"
_CONTRIB = "tensorflow.contrib"
_CONTRIB_HOMES = (f"{_CONTRIB}.mixed_precision", f"{_CONTRIB}.mixed_precision.python.loss_scale_optimizer")
_EXPERIMENTAL = "tensorflow.python.training.experimental"
# TensorFlow's own loss scaling, with the name of the parameter that follows the optimizer.
TENSORFLOW_SCALERS = {
    **{f"{home}.LossScaleOptimizer": "loss_scale_manager" for home in _CONTRIB_HOMES},
    "tensorflow.train.experimental.MixedPrecisionLossScaleOptimizer": "loss_scale",
    "tensorflow.train.experimental.enable_mixed_precision_graph_rewrite": "loss_scale",
    "tensorflow.mixed_precision.MixedPrecisionLossScaleOptimizer": "loss_scale",
    "tensorflow.mixed_precision.enable_mixed_precision_graph_rewrite": "loss_scale",
    f"{_EXPERIMENTAL}.loss_scale_optimizer.MixedPrecisionLossScaleOptimizer": "loss_scale",
}
# Functions that call compute_gradients and apply_gradients, with the position of their optimizer.
_TRAIN_OP_MAKERS = {
    f"{_CONTRIB}.slim.learning.create_train_op": 1,
    f"{_CONTRIB}.training.create_train_op": 1,
    f"{_CONTRIB}.training.python.training.training.create_train_op": 1,
    f"{_CONTRIB}.layers.optimize_loss": 3,
    f"{_CONTRIB}.slim.optimize_loss": 3,
}
_METHODS = ("minimize", "apply_gradients")
_OPTIMIZER_METHODS = frozenset((*_METHODS, "compute_gradients", "get_updates"))
_MOST_WRAPPERS = 6


class Kind(Enum):
    GRAPH = "graph"  # a tf.train.Optimizer
    KERAS = "keras"
    OTHER = "other"  # not an optimizer of TensorFlow's
    UNKNOWN = "unknown"


class Optimizer(NamedTuple):
    """All that an expression may be, with the optimizers that those wrap."""

    kind: Kind
    origins: tuple[Value, ...] = ()
    scalers: tuple[Value, ...] = ()
    is_always_scaled: bool = False
    is_distributed: bool = False


class Update(NamedTuple):
    call: ast.Call
    receiver: ast.expr  # the optimizer
    optimizer: Optimizer

    @property
    def applies_gradients(self) -> bool:
        """Whether the gradients are computed by another call."""
        return last_name(self.call.func) == "apply_gradients"


def speaks_of_loss_scale(text: str) -> bool:
    return re.search(r"(?i)loss_?scal|scaled?_?loss", text) is not None


@per_module
def updates(module: Module) -> list[Update]:
    """Calls that make a train op. Those by which one optimizer passes work to another are left out."""
    found: list[tuple[ast.Call, ast.expr]] = [
        (call, call.func.value)
        for method in _METHODS
        for call in module.calls_named(method)
        if isinstance(call.func, ast.Attribute) and (call.args or call.keywords) and not _is_in_optimizer(module, call)
    ]
    for call in (*module.calls_named("create_train_op"), *module.calls_named("optimize_loss")):
        position = _TRAIN_OP_MAKERS.get(module.resolve(call.func) or "")
        if position and (given := argument(call, "optimizer", position)):
            found.append((call, given))
    heads = module.calls_named("create_estimator_spec")
    found += [(call, given) for call in heads if (given := argument(call, "optimizer")) and _is_foreign(module, call)]
    made = (Update(call, receiver, optimizer_of(module, receiver)) for call, receiver in found)
    return sorted((item for item in made if item.optimizer.kind is not Kind.OTHER), key=lambda it: start_of(it.call))


def _is_foreign(module: Module, call: ast.Call) -> bool:
    """Whether the callee is no function or class of the user's, which would have a train op of its own."""
    return not any(isinstance(value.node, (*FUNCTIONS, ast.ClassDef, ast.Lambda)) for value in module.values(call.func))


def _is_in_optimizer(module: Module, call: ast.Call) -> bool:
    cls = next((node for node in module.ancestors(call) if isinstance(node, ast.ClassDef)), None)
    if cls is None:
        return False
    methods = {getattr(node, "name", None) for node in module.ancestors(call)} & _OPTIMIZER_METHODS
    is_subclass = any(_kind_of_class(name) is not Kind.OTHER for name in module.library_bases(Value(module, cls)))
    return is_subclass or last_name(call.func) in methods - {"minimize"}


def optimizer_of(module: Module, node: ast.expr, depth: int = _MOST_WRAPPERS) -> Optimizer:
    parts = [_optimizer(value, depth) for value in _choices(module, node) if not value.is_none]
    kinds = {part.kind for part in parts}
    known = [kind for kind in (Kind.KERAS, Kind.GRAPH, Kind.UNKNOWN) if kind in kinds]
    return Optimizer(
        known[0] if known else Kind.OTHER if kinds else Kind.UNKNOWN,
        tuple(origin for part in parts for origin in part.origins),
        tuple(scaler for part in parts for scaler in part.scalers),
        bool(parts) and all(part.is_always_scaled for part in parts),
        any(part.is_distributed for part in parts),
    )


def _choices(module: Module, node: ast.expr) -> Iterator[Value]:
    """Also follows `OPTIMIZERS[name]`, `OPTIMIZERS[name](rate)`, partials and `getattr(tf.train, name)(rate)`."""
    for value in module.values(node, everywhere=True):
        home, origin = value.module, value.node
        if isinstance(origin, ast.Call) and not (value.name or value.instance_of):
            classes = [item for callee in home.values(origin.func, everywhere=True) for item in _looked_up(callee)]
            yield from [_instance(home, origin, cls) for cls in classes] or [value]
        elif value.name == "functools.partial()()" and isinstance(origin, ast.Call):
            partials = home.values(origin.func)
            classes = [cls for item in partials for arg in _first(item.node) for cls in item.module.values(arg)]
            yield from (_instance(home, origin, cls) for cls in classes)
        elif value.name == "builtins.getattr()()" and isinstance(origin, ast.Call):
            owners = {item.module.resolve(arg) for item in home.values(origin.func) for arg in _first(item.node)}
            yield value._replace(name="tensorflow.train.Optimizer()" if owners == {"tensorflow.train"} else None)
        else:
            yield from _looked_up(value)


def _first(call: ast.AST) -> list[ast.expr]:
    return call.args[:1] if isinstance(call, ast.Call) else []


def _looked_up(value: Value) -> list[Value]:
    if not isinstance(value.node, ast.Subscript):
        return [value]
    tables = [table for table in value.module.values(value.node.value) if isinstance(table.node, ast.Dict)]
    items = [(table.module, item) for table in tables for item in getattr(table.node, "values", ())]
    return [found for home, item in items for found in home.values(item)] or [value]


def _instance(module: Module, call: ast.Call, cls: Value) -> Value:
    if isinstance(cls.node, ast.ClassDef):
        return Value(module, call, None, cls)
    return Value(module, call, f"{cls.name}()" if cls.name else None)


def _optimizer(value: Value, depth: int) -> Optimizer:
    if value.instance_of:
        names = value.module.library_bases(value.instance_of)
        title = getattr(value.instance_of.node, "name", "")
    elif value.name and value.name.endswith("()"):
        names, title = [value.name.removesuffix("()")], value.name.removesuffix("()").rpartition(".")[2]
    else:
        return Optimizer(_kind_of_stranger(value), (value,))
    kind = next((found for name in names if (found := _kind_of_class(name)) is not Kind.OTHER), Kind.OTHER)
    if kind is Kind.OTHER:
        return Optimizer(_kind_of_stranger(value), (value,))
    call = value.node if isinstance(value.node, ast.Call) else None
    given = call and (argument(call, "opt", 0) or argument(call, "optimizer"))
    inner = optimizer_of(value.module, given, depth - 1) if given and depth else Optimizer(Kind.OTHER)
    is_wrapper = inner.kind in (Kind.GRAPH, Kind.KERAS)
    scales = speaks_of_loss_scale(title) or names[0] in TENSORFLOW_SCALERS or _is_on(call, "is_loss_scale")
    return Optimizer(
        inner.kind if is_wrapper else kind,
        (value, *(inner.origins if is_wrapper else ())),
        (value,) * scales + inner.scalers,
        scales or inner.is_always_scaled,
        inner.is_distributed or _is_on(call, "is_distributed") or _is_distributing(title),
    )


def _kind_of_stranger(value: Value) -> Kind:
    """What is not seen to be an optimizer may still be one, unless it is known to be something else."""
    name = value.name or ""
    if value.instance_of or name.startswith(("scipy", "torch")) or name.endswith("OptimizerInterface()"):
        return Kind.OTHER
    is_made_elsewhere = "()" in name and not name.startswith(("tensorflow", "builtins"))
    return Kind.UNKNOWN if not name or is_made_elsewhere or "optimizer" in name.lower() else Kind.OTHER


def _is_distributing(title: str) -> bool:
    return "distribute" in title.lower() or title in ("npu_tf_optimizer", "npu_keras_optimizer")


def _is_on(call: ast.Call | None, keyword: str) -> bool:
    given = argument(call, keyword) if call else None
    return given is not None and not (isinstance(given, ast.Constant) and not given.value)


def _kind_of_class(name: str) -> Kind:
    """Of a library's class, or of a function that returns an optimizer."""
    if not name.startswith(("tensorflow", "keras", "npu_bridge", "horovod.tensorflow", "horovod.keras")):
        return Kind.OTHER
    title = name.rpartition(".")[2].lower()
    if "keras" in name.lower() or name.startswith("tensorflow.optimizers"):
        return Kind.KERAS if "optimizer" in name.lower() else Kind.OTHER
    is_optimizer = title.endswith(("optimizer", "optimizer_wrapper")) or title == "clip_gradients_by_norm"
    return Kind.GRAPH if is_optimizer or name in TENSORFLOW_SCALERS else Kind.OTHER


@per_module
def library_trainers(module: Module) -> list[ast.Call]:
    """Calls that leave the train op to a library: Keras's `compile`, canned Estimators, and others."""
    calls = [
        call
        for call in module.calls_named("compile")
        if isinstance(call.func, ast.Attribute)
        and (argument(call, "optimizer") or argument(call, "loss") or len(call.args) > 1)
        and _may_be_keras(module, call.func.value)
    ]
    canned = r"tensorflow\.(estimator|contrib\.(learn|estimator))\.\w+(Classifier|Regressor)|.*\.gan_train_ops"
    if re.search("Classifier|Regressor|gan_train_ops", module.source.text):
        calls += module.calls_to([name for name in module.library_calls if re.fullmatch(canned, name)])
    known = {update.call for update in updates(module)}
    for keyword in module.nodes(ast.keyword):
        call = module.parent(keyword)
        if keyword.arg == "optimizer" and isinstance(call, ast.Call) and call not in known:
            names = (name for name in module.names(call.func) if not name.startswith(("builtins", "functools")))
            is_library = any("()" not in name for name in names)
            takes_over = is_library and optimizer_of(module, call).kind is not Kind.GRAPH
            calls += [call] if takes_over and optimizer_of(module, keyword.value).kind is Kind.GRAPH else []
    return sorted(set(calls), key=start_of)


def _may_be_keras(module: Module, model: ast.expr) -> bool:
    names = module.names(model)
    return any("keras" in name for name in names) if names else "keras" in module.source.text
