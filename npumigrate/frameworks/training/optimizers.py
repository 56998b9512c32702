"""What kind of optimizer an expression is, and what the optimizers that wrap it add."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from enum import Enum
from typing import NamedTuple

from npumigrate.semantics.module import Module
from npumigrate.semantics.signatures import argument
from npumigrate.semantics.values import Value

NPU_SCALER = "npu_bridge.NPULossScaleOptimizer"
# TensorFlow's own loss scaling, with the name of the parameter that follows the optimizer.
TENSORFLOW_SCALERS = {
    "tensorflow.contrib.mixed_precision.LossScaleOptimizer": "loss_scale_manager",
    "tensorflow.contrib.mixed_precision.python.loss_scale_optimizer.LossScaleOptimizer": "loss_scale_manager",
    "tensorflow.train.experimental.MixedPrecisionLossScaleOptimizer": "loss_scale",
    "tensorflow.train.experimental.enable_mixed_precision_graph_rewrite": "loss_scale",
    "tensorflow.mixed_precision.MixedPrecisionLossScaleOptimizer": "loss_scale",
    "tensorflow.mixed_precision.enable_mixed_precision_graph_rewrite": "loss_scale",
    "tensorflow.python.training.experimental.loss_scale_optimizer.MixedPrecisionLossScaleOptimizer": "loss_scale",
}
_LIBRARIES = ("tensorflow", "keras", "npu_bridge", "horovod.tensorflow", "horovod.keras")


class OptimizerKind(Enum):
    """Where an expression may be of several kinds, the one that is listed first counts."""

    KERAS = "keras"
    GRAPH = "graph"  # a tf.train.Optimizer
    UNKNOWN = "unknown"
    OTHER = "other"  # not an optimizer of TensorFlow's


class Optimizer(NamedTuple):
    """What is known about an expression that is used as an optimizer."""

    kind: OptimizerKind  # of the innermost optimizer, if others wrap it
    origins: tuple[Value, ...]  # each optimizer that it may be, and each that those wrap
    scalers: tuple[Value, ...]  # the origins that scale the loss
    is_always_scaled: bool
    is_distributed: bool


def optimizer_of(module: Module, node: ast.expr) -> Optimizer:
    """Describes an optimizer, such as `opt` after `opt = hvd.DistributedOptimizer(tf.train.AdamOptimizer())`."""
    outermost = _possible_values(module, node)
    origins = _with_wrapped(outermost, stop_at=lambda _: False)
    kinds = {_kind(origin) for origin in origins if not _wrapped(origin)}
    scalers = tuple(origin for origin in origins if _scales_loss(origin))
    # A path has no scaling if it gets to an innermost optimizer without passing a scaler.
    has_unscaled_path = any(
        not _scales_loss(origin) and not _wrapped(origin) for origin in _with_wrapped(outermost, stop_at=_scales_loss)
    )
    return Optimizer(
        kind=next((kind for kind in OptimizerKind if kind in kinds), OptimizerKind.UNKNOWN),
        origins=tuple(origins),
        scalers=scalers,
        is_always_scaled=bool(scalers) and not has_unscaled_path,
        is_distributed=any(_is_distributed(origin) for origin in origins),
    )


def names_loss_scale(name: str) -> bool:
    """Whether an identifier is like `loss_scale`, `LossScaling` or `scaled_loss`."""
    return re.search(r"(?i)loss_?scal|scaled?_?loss", name) is not None


def kind_of_library_name(name: str) -> OptimizerKind:
    """Returns the kind of optimizer that a library's class or function makes."""
    if not name.startswith(_LIBRARIES):
        return OptimizerKind.OTHER
    if "keras" in name.lower() or name.startswith("tensorflow.optimizers"):
        return OptimizerKind.KERAS if "optimizer" in name.lower() else OptimizerKind.OTHER
    is_optimizer = name.lower().endswith(("optimizer", "optimizer_wrapper", ".clip_gradients_by_norm"))
    return OptimizerKind.GRAPH if is_optimizer or name in TENSORFLOW_SCALERS else OptimizerKind.OTHER


# Optimizers that wrap others


def _with_wrapped(outermost: list[Value], stop_at: Callable[[Value], bool]) -> list[Value]:
    """Returns some optimizers and all that they wrap, outer ones first."""
    found = list(dict.fromkeys(outermost))
    seen = set(found)
    for optimizer in found:
        if stop_at(optimizer):
            continue
        for inner in _wrapped(optimizer):
            if inner not in seen:
                seen.add(inner)
                found.append(inner)
    return found


def _wrapped(value: Value) -> list[Value]:
    """Returns what `opt` may be in `NPUDistributedOptimizer(opt)`, and nothing for `AdamOptimizer(rate)`."""
    if not (isinstance(value.node, ast.Call) and _is_optimizer(value)):
        return []
    given = argument(value.node, "opt", 0) or argument(value.node, "optimizer")
    if given is None:
        return []
    inner = _possible_values(value.module, given)
    return inner if any(_is_optimizer(item) for item in inner) else []


def _scales_loss(value: Value) -> bool:
    if not _is_optimizer(value):
        return False
    is_tensorflows = _library_classes(value)[0] in TENSORFLOW_SCALERS
    return is_tensorflows or names_loss_scale(_class_name(value)) or _has_true_argument(value, "is_loss_scale")


def _is_distributed(value: Value) -> bool:
    if not _is_optimizer(value):
        return False
    name = _class_name(value)
    if "distribute" in name.lower() or name in ("npu_tf_optimizer", "npu_keras_optimizer"):
        return True
    return _has_true_argument(value, "is_distributed")


def _has_true_argument(value: Value, keyword: str) -> bool:
    """Any argument but a false constant may be true."""
    given = argument(value.node, keyword) if isinstance(value.node, ast.Call) else None
    if isinstance(given, ast.Constant):
        return bool(given.value)
    return given is not None


# The kind of one value


def _is_optimizer(value: Value) -> bool:
    return _kind(value) in (OptimizerKind.GRAPH, OptimizerKind.KERAS)


def _kind(value: Value) -> OptimizerKind:
    for name in _library_classes(value):
        if (kind := kind_of_library_name(name)) is not OptimizerKind.OTHER:
            return kind
    # What is not seen to be an optimizer may still be one, unless it is known to be something else.
    name = value.name or ""
    if value.instance_of or name.startswith(("scipy", "torch")) or name.endswith("OptimizerInterface()"):
        return OptimizerKind.OTHER
    is_from_another_library = "()" in name and not name.startswith(("tensorflow", "builtins"))
    if not name or is_from_another_library or "optimizer" in name.lower():
        return OptimizerKind.UNKNOWN
    return OptimizerKind.OTHER


def _library_classes(value: Value) -> list[str]:
    """Returns the library class or function that made a value, or the library bases of the user's class."""
    if value.instance_of:
        return value.module.library_bases(value.instance_of)
    if value.name and value.name.endswith("()"):
        return [value.name.removesuffix("()")]
    return []


def _class_name(value: Value) -> str:
    if value.instance_of and isinstance(value.instance_of.node, ast.ClassDef):
        return value.instance_of.node.name
    return (value.name or "").removesuffix("()").rpartition(".")[2]


# Optimizers that are chosen by name


def _possible_values(module: Module, node: ast.expr) -> list[Value]:
    """Returns what the tracer finds, and also looks into these ways to choose an optimizer:

    OPTIMIZERS[name]
    OPTIMIZERS[name](rate)
    partial(tf.train.MomentumOptimizer, momentum=0.9)(rate)
    getattr(tf.train, name)(rate)
    """
    found: list[Value] = []
    for value in module.values(node, everywhere=True):
        if isinstance(value.node, ast.Call):
            found += _results(value, value.node)
        else:
            found += _dictionary_items(value)
    return [value for value in found if not value.is_none]


def _results(value: Value, call: ast.Call) -> list[Value]:
    module = value.module
    if value.name == "builtins.getattr()()":
        owners = {owner.name for owner in _first_arguments(module, call.func)}
        return [value._replace(name="tensorflow.train.Optimizer()" if owners == {"tensorflow.train"} else None)]
    if value.name == "functools.partial()()":
        return [_instance(module, call, cls) for cls in _first_arguments(module, call.func)]
    if value.name or value.instance_of:
        return [value]
    classes = [cls for callee in module.values(call.func, everywhere=True) for cls in _dictionary_items(callee)]
    return [_instance(module, call, cls) for cls in classes] or [value]


def _first_arguments(module: Module, callee: ast.expr) -> Iterator[Value]:
    """Yields what `first` may be, for a callee that comes from `partial(first, ...)` or `getattr(first, ...)`."""
    for origin in module.values(callee):
        if isinstance(origin.node, ast.Call) and origin.node.args:
            yield from origin.module.values(origin.node.args[0])


def _dictionary_items(value: Value) -> list[Value]:
    """Returns all that `table[key]` may be. Any other value is returned as it is."""
    if not isinstance(value.node, ast.Subscript):
        return [value]
    items: list[Value] = []
    for table in value.module.values(value.node.value):
        if isinstance(table.node, ast.Dict):
            for item in table.node.values:
                items += table.module.values(item)
    return items or [value]


def _instance(module: Module, call: ast.Call, cls: Value) -> Value:
    if isinstance(cls.node, ast.ClassDef):
        return Value(module, call, instance_of=cls)
    return Value(module, call, f"{cls.name}()" if cls.name else None)
