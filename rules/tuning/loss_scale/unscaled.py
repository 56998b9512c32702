"""Decides, for each train op of a file, how it gets loss scaling or why it cannot."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.training import (
    NPU_SCALER,
    TENSORFLOW_SCALERS,
    OptimizerKind,
    TrainOp,
    gradient_sources,
    is_tf_gradients,
    names_loss_scale,
    optimizer_of,
    train_ops,
)
from npumigrate.rule_api import Finding, Fix, Module, Value, is_suppressed
from npumigrate.semantics.scopes import FUNCTIONS
from npumigrate.semantics.signatures import argument, last_name
from npumigrate.source.display import shown

from . import edits
from .edits import TrainOpGroup
from .libraries import BY_HAND, KERAS_ADVICE
from .managers import AFTER_INITIALIZER, ManagerWriter, is_after_initializer

_RULE = "loss-scale"
_KNOWN_SCALERS = {f"{name}()" for name in (NPU_SCALER, "npu_bridge.NPUOptimizer", *TENSORFLOW_SCALERS)}
_OPTIMIZER_KEYWORDS = frozenset(
    ("loss", "grads_and_vars", "global_step", "var_list", "name", "grad_loss", "gate_gradients", "aggregation_method",
     "colocate_gradients_with_ops")
)  # fmt: skip
_IN_ANOTHER_FUNCTION = (
    "Loss scaling is not added, because these gradients are computed in another function. "
    f"Make one {BY_HAND}, and use it for both compute_gradients and apply_gradients."
)


def scale_train_ops(managers: ManagerWriter) -> Iterator[Finding]:
    module = managers.module
    wrapped_where_assigned: set[ast.AST] = set()
    # Optimizers that are wrapped where they are assigned come first: their other uses then need nothing.
    for group in sorted(_groups(module), key=lambda group: _is_in_one_function(module, group)):
        first = group.ops[0]
        if any(op.optimizer.scalers for op in group.ops):
            yield from _check_existing_scaling(module, group)
        elif wrapped_where_assigned.isdisjoint(origin.node for origin in first.optimizer.origins):
            finding = _scale(managers, group)
            yield finding
            if finding.fix is None:
                continue
            if not _is_in_one_function(module, group):
                wrapped_where_assigned.update(origin.node for op in group.ops for origin in op.optimizer.origins)
        for op in group.ops:
            if given := edits.lazy_gradients(module, op):
                message = "The gradients become a list, because loss scaling reads them twice."
                yield Finding(op.call, message, Fix(module).as_list(given))


def _groups(module: Module) -> list[TrainOpGroup]:
    groups: list[TrainOpGroup] = []
    group_of_source: dict[ast.AST, TrainOpGroup] = {}
    for op in train_ops(module):
        if is_suppressed(module, _RULE, op.call):
            continue
        sources = gradient_sources(module, op.call) if op.applies_gradients else []
        group = next((group_of_source[source.node] for source in sources if source.node in group_of_source), None)
        if group is None:
            group = TrainOpGroup([], [])
            groups.append(group)
        group.ops.append(op)
        for source in sources:
            if source.node not in group_of_source:
                group.sources.append(source)
                group_of_source[source.node] = group
    return groups


def _is_in_one_function(module: Module, group: TrainOpGroup) -> bool:
    if any(source.module is not module for source in group.sources):
        return False
    return len({module.function(call) for call in group.calls}) == 1


def _scale(managers: ManagerWriter, group: TrainOpGroup) -> Finding:
    call = group.ops[0].call
    if reason := _reason_not_to_scale(managers, group):
        return Finding(call, reason)
    fix = None
    if _is_in_one_function(managers.module, group):
        fix = edits.scale_in_one_function(managers, group)
    elif all(_may_be_computed_by(source, group.ops[0]) for source in group.sources):
        fix = edits.scale_where_assigned(managers, group)
    if fix is None:
        return Finding(call, _IN_ANOTHER_FUNCTION)
    return Finding(call, f"The optimizer gets the loss scale {managers.scale}.", fix)


def _may_be_computed_by(source: Value, op: TrainOp) -> bool:
    """Whether gradients come from `compute_gradients` of an optimizer that may be the one that applies them."""
    computing = edits.computing_optimizer(source)
    if computing is None:
        return False
    names = {origin.name for origin in optimizer_of(source.module, computing).origins}
    return None in names or any(origin.name in names for origin in op.optimizer.origins)


def _reason_not_to_scale(managers: ManagerWriter, group: TrainOpGroup) -> str | None:
    module, first = managers.module, group.ops[0]
    for op in group.ops:
        if reason := _reason_not_to_wrap(module, op):
            return reason
    if _is_scaled_by_hand(module, group):
        return f"This loss seems to be scaled by hand, so no scaling is added. Keep it, or replace it with {BY_HAND}."
    if first.applies_gradients and not (group.sources and all(edits.can_scale(source) for source in group.sources)):
        return (
            "Loss scaling is not added, because these gradients are not seen to come from compute_gradients or "
            f"tf.gradients(loss, variables). Compute and apply them with one {BY_HAND}."
        )
    if managers.is_dynamic and is_after_initializer(module, first.call):
        return AFTER_INITIALIZER
    return None


def _reason_not_to_wrap(module: Module, op: TrainOp) -> str | None:
    if op.optimizer.kind is OptimizerKind.KERAS:
        return KERAS_ADVICE
    if op.optimizer.kind is OptimizerKind.UNKNOWN:
        return f"Loss scaling is not added, because this is not seen to be a tf.train optimizer object. Use {BY_HAND}."
    method = op.call.func
    if isinstance(method, ast.Attribute) and method.value is op.optimizer_node:
        has_own_keywords = any(item.arg and item.arg not in _OPTIMIZER_KEYWORDS for item in op.call.keywords)
        is_overridden = any(isinstance(value.node, FUNCTIONS) for value in module.values(method))
        if has_own_keywords or (is_overridden and not op.applies_gradients):
            return f"Loss scaling is not added, because {BY_HAND} would hide this optimizer's own {method.attr}()."
    return None


def _is_scaled_by_hand(module: Module, group: TrainOpGroup) -> bool:
    """Whether the loss that is differentiated is a product such as `loss * loss_scale`."""
    calls = [*(Value(module, op.call) for op in group.ops if not op.applies_gradients), *group.sources]
    for call in calls:
        assert isinstance(call.node, ast.Call)
        loss = argument(call.node, "loss", 0) or argument(call.node, "ys") or argument(call.node, "total_loss")
        if loss and any(_is_product_with_loss_scale(value.node) for value in call.module.values(loss)):
            return True
    return False


def _is_product_with_loss_scale(node: ast.AST) -> bool:
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)):
        return False
    for part in ast.walk(node):
        # A constant is a key, as in `params["loss_scale"]`.
        name = part.value if isinstance(part, ast.Constant) else last_name(part)
        if isinstance(name, str) and names_loss_scale(name):
            return True
    return False


def _check_existing_scaling(module: Module, group: TrainOpGroup) -> Iterator[Finding]:
    """Yields a finding if a train op has loss scaling that does not do what --loss-scale asks for."""
    op = next(op for op in group.ops if op.optimizer.scalers)
    optimizer = op.optimizer
    other_files = [scaler.module for scaler in optimizer.scalers if scaler.module.path != module.path]
    left_out = [file.path for file in other_files if file.path and module.program.is_left_out(file)]
    if optimizer.kind is OptimizerKind.KERAS or any(scaler.name not in _KNOWN_SCALERS for scaler in optimizer.scalers):
        yield Finding(op.call, "This optimizer has loss scaling of another kind, which is left as it is.", advice=True)
    elif any(is_tf_gradients(source) for source in group.sources) and not _is_scaled_by_hand(module, group):
        message = (
            "These gradients come from tf.gradients, which skips the optimizer's loss scaling. "
            "Compute them with the optimizer's compute_gradients."
        )
        yield Finding(op.call, message)
    elif left_out:
        message = f"This optimizer's loss scale is set in {shown(left_out[0])}. Give --loss-scale for that file too."
        yield Finding(op.call, message)
    elif not optimizer.is_always_scaled:
        message = "This optimizer has loss scaling only on some paths. Check that yours is one."
        yield Finding(op.call, message, advice=True)
