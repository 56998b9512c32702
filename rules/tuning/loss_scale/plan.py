"""Decides, for each train op of a file, how it gets loss scaling or why it cannot."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.engine.suppression import is_suppressed
from npumigrate.frameworks.training import (
    NPU_SCALER,
    TENSORFLOW_SCALERS,
    Kind,
    Update,
    optimizer_of,
    speaks_of_loss_scale,
    updates,
)
from npumigrate.rule_api import Finding, Fix, Module, Value
from npumigrate.semantics.scopes import FUNCTIONS, start_of
from npumigrate.semantics.signatures import argument
from npumigrate.source.display import shown

from . import edits
from .edits import Step
from .gradient_flow import gradient_sources
from .libraries import BY_HAND, KERAS_ADVICE
from .managers import AFTER_INITIALIZER, Managers, is_after_initializer

_RULE = "loss-scale"
_KNOWN_SCALERS = {f"{name}()" for name in (NPU_SCALER, "npu_bridge.NPUOptimizer", *TENSORFLOW_SCALERS)}
_OPTIMIZER_KEYWORDS = frozenset(
    ("loss", "grads_and_vars", "global_step", "var_list", "name", "grad_loss", "gate_gradients", "aggregation_method",
     "colocate_gradients_with_ops")
)  # fmt: skip
_APART = (
    "Loss scaling is not added, because these gradients are computed in another function. "
    f"Make one {BY_HAND}, and use it for both compute_gradients and apply_gradients."
)


def scale_updates(managers: Managers) -> Iterator[Finding]:
    module = managers.module
    wrapped: set[ast.AST] = set()
    has_function = False
    # Optimizers that are wrapped where they are assigned come first: their other uses then need nothing.
    for step in sorted(_steps(module), key=lambda step: _is_in_one_function(module, step)):
        first = step.updates[0]
        if any(update.optimizer.scalers for update in step.updates):
            yield from _about_scaled(module, step)
        elif not wrapped.intersection(origin.node for origin in first.optimizer.origins):
            reason = _obstacle(managers, step)
            fix = None if reason else _fix(managers, step, wrapped)
            if fix is None:
                yield Finding(first.call, reason or _APART)
                continue
            if not has_function and any(map(edits.is_plain_gradients, step.sources)):
                has_function = True
                edits.define_scaled_gradients(module, fix, min((item.node for item in step.sources), key=start_of))
            yield Finding(first.call, f"The optimizer gets the loss scale {managers.scale}.", fix)
        for update in step.updates:
            if given := edits.lazy_gradients(module, update):
                listing = Fix(module)
                edits.make_list(module, listing, given)
                yield Finding(
                    update.call, "The gradients become a list, because loss scaling reads them twice.", listing
                )


def _steps(module: Module) -> list[Step]:
    steps: list[Step] = []
    by_source: dict[ast.AST, Step] = {}
    for update in updates(module):
        if is_suppressed(module, _RULE, update.call):
            continue
        sources = gradient_sources(module, update.call) if update.applies_gradients else []
        step = next((by_source[source.node] for source in sources if source.node in by_source), None)
        if step is None:
            steps.append(step := Step([], []))
        step.updates.append(update)
        step.sources.extend(source for source in sources if source.node not in by_source)
        by_source.update((source.node, step) for source in step.sources)
    return steps


def _is_in_one_function(module: Module, step: Step) -> bool:
    calls = [*(update.call for update in step.updates), *(source.node for source in step.sources)]
    return all(source.module is module for source in step.sources) and len({*map(module.function, calls)}) == 1


def _fix(managers: Managers, step: Step, wrapped: set[ast.AST]) -> Fix | None:
    module, first = managers.module, step.updates[0]
    if _is_in_one_function(module, step):
        return edits.scale_in_one_function(managers, step)
    names = {origin.name for origin in first.optimizer.origins}
    for source in step.sources:
        receiver = edits.computing_optimizer(source)
        origins = optimizer_of(source.module, receiver).origins if receiver else ()
        if receiver is None or (all(origin.name for origin in origins) and names.isdisjoint(o.name for o in origins)):
            return None
    values = {value: None for update in step.updates for value in edits.optimizer_assignments(module, update.receiver)}
    if not values:
        return None
    wrapped.update(origin.node for update in step.updates for origin in update.optimizer.origins)
    return edits.scale_where_assigned(managers, step, list(values))


def _obstacle(managers: Managers, step: Step) -> str | None:
    module = managers.module
    for update in step.updates:
        if reason := _obstacle_in(module, update):
            return reason
    if _is_scaled_by_hand(module, step):
        return f"This loss seems to be scaled by hand, so no scaling is added. Keep it, or replace it with {BY_HAND}."
    is_usable = (
        edits.computing_optimizer(source) or (edits.is_plain_gradients(source) and edits.can_scale_gradients(source))
        for source in step.sources
    )
    if step.updates[0].applies_gradients and not (step.sources and all(is_usable)):
        return (
            "Loss scaling is not added, because these gradients are not seen to come from compute_gradients or "
            f"tf.gradients(loss, variables). Compute and apply them with one {BY_HAND}."
        )
    if managers.is_dynamic and is_after_initializer(module, step.updates[0].call):
        return AFTER_INITIALIZER
    return None


def _obstacle_in(module: Module, update: Update) -> str | None:
    if update.optimizer.kind is Kind.KERAS:
        return KERAS_ADVICE
    if update.optimizer.kind is Kind.UNKNOWN:
        return f"Loss scaling is not added, because this is not seen to be a tf.train optimizer object. Use {BY_HAND}."
    callee = update.call.func
    if isinstance(callee, ast.Attribute) and callee.value is update.receiver:
        has_own_keywords = any(item.arg and item.arg not in _OPTIMIZER_KEYWORDS for item in update.call.keywords)
        is_overridden = any(isinstance(value.node, FUNCTIONS) for value in module.values(callee))
        if has_own_keywords or (is_overridden and not update.applies_gradients):
            return f"Loss scaling is not added, because {BY_HAND} would hide this optimizer's own {callee.attr}()."
    return None


def _is_scaled_by_hand(module: Module, step: Step) -> bool:
    calls = [*(Value(module, update.call) for update in step.updates if not update.applies_gradients), *step.sources]
    for home, call, *_ in calls:
        assert isinstance(call, ast.Call)
        loss = argument(call, "loss", 0) or argument(call, "ys") or argument(call, "total_loss")
        for value in home.values(loss) if loss else ():
            node = value.node
            parts = [node.left, node.right] if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) else []
            if any(speaks_of_loss_scale(value.module.source.code(part)) for part in parts):
                return True
    return False


def _about_scaled(module: Module, step: Step) -> Iterator[Finding]:
    """What falls short in the scaling that an update has."""
    update = next(update for update in step.updates if update.optimizer.scalers)
    call, optimizer = update.call, update.optimizer
    paths = {scaler.module.path for scaler in optimizer.scalers} - {module.path}
    if optimizer.kind is Kind.KERAS or any(scaler.name not in _KNOWN_SCALERS for scaler in optimizer.scalers):
        yield Finding(call, "This optimizer has loss scaling of another kind, which is left as it is.", advice=True)
    elif any(map(edits.is_plain_gradients, step.sources)) and not _is_scaled_by_hand(module, step):
        yield Finding(
            call,
            "These gradients come from tf.gradients, which goes round the optimizer's loss scaling. "
            "Compute them with the optimizer's compute_gradients.",
        )
    elif path := next((path for path in paths if path and str(path) not in module.project.selected), None):
        yield Finding(
            call, f"This optimizer's loss scale is set in {shown(path)}. Give --loss-scale for that file too."
        )
    elif not optimizer.is_always_scaled:
        yield Finding(call, "This optimizer has loss scaling only on some paths. Check that yours is one.", advice=True)
