"""Finds the loss and the weights of a training step, also where the script never fetches them."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from npumigrate.simulator.graphs import Reach, attached, leaves, upstream
from npumigrate.simulator.locations import PROBE_MARK
from npumigrate.simulator.patching import after_import, wrap

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
_PASSING_OPS = ("Identity", "ReadVariableOp", "Cast", "Enter", "RefEnter", "Switch", "RefSwitch")
_RESHAPING_OPS = ("Reshape", "Transpose", "ExpandDims", "StridedSlice", "Slice", "Split")
_HARMLESS_STATE = (*VARIABLE_OPS, "ReadVariableOp", "Assert")


@dataclass(frozen=True)
class _Differentiation:
    losses: list[Any]
    # For each variable op, its gradient: a tensor, or IndexedSlices.
    gradients: dict[Any, Any]


@dataclass(frozen=True)
class Objective:
    # Only the losses that can be fetched with the step without changing what it does.
    losses: list[Any]
    weights: list[Any]
    # Other variables that the step uses and a model is made of, such as moving averages.
    state: list[Any]
    # As they come from `tf.gradients`, before anything averages or clips them.
    gradients: list[Any]


def install() -> None:
    after_import(
        "tensorflow.python.ops.gradients_util", lambda module: wrap(module, "_GradientsHelper", _differentiate)
    )


def _differentiate(original: Any, ys: Any, xs: Any, *args: Any, **kwargs: Any) -> Any:
    results = original(ys, xs, *args, **kwargs)
    losses = [y for y in _listed(ys) if hasattr(y, "op")]
    pairs = ((variable_behind(x), result) for x, result in zip(_listed(xs), results) if result is not None)
    gradients = {variable: result for variable, result in pairs if variable is not None}
    if losses and gradients:
        known: list[_Differentiation] = attached(losses[0].graph, "differentiations", [])
        known.append(_Differentiation([_unscaled(loss) for loss in losses], gradients))
    return results


def _listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, (list, tuple)) else [items]


def variable_behind(tensor: Any) -> Any:
    """The variable op whose value this is, perhaps in another shape, or None."""
    op = getattr(tensor, "op", None)
    while op is not None and op.type in _PASSING_OPS + _RESHAPING_OPS:
        op = op.inputs[1 if op.type == "Split" else 0].op
    return op if op is not None and op.type in VARIABLE_OPS else None


def _unscaled(loss: Any) -> Any:
    """Return `loss` for `loss * loss_scale`, and any other tensor as it is."""
    if loss.op.type == "Mul":
        left, right = loss.op.inputs
        for factor, other in ((left, right), (right, left)):
            source = factor.op
            while source.type in _PASSING_OPS:
                source = source.inputs[0].op
            if not source.inputs and "loss_scale" in source.name.rpartition("/")[2]:
                return other
    return loss


@functools.lru_cache(maxsize=64)
def objective_of(reach: Reach) -> Objective:
    graph = reach.fetches[0].graph
    known: list[_Differentiation] = attached(graph, "differentiations", [])
    used = [found for found in known if any(gradient.op in reach.ops for gradient in found.gradients.values())]
    pairs = [(op, gradient) for found in used for op, gradient in found.gradients.items() if gradient.op in reach.ops]
    trained = {op for op, _ in pairs}
    trainable = {variable.op for variable in _plain_variables(graph, "trainable_variables")}
    # An optimizer outside the graph feeds the weights.
    variables = [
        variable
        for variable in _plain_variables(graph, "variables")
        if variable.op in reach.ops or variable.name in reach.fed
    ]
    # An imported graph came with its gradients, so none was seen being made. Use its trainable variables.
    weights = {variable.op: variable for variable in variables if variable.op in (trained or trainable)}
    state = [
        variable
        for variable in variables
        if variable.op not in weights and (variable.op in trainable or "moving" in variable.op.name.lower())
    ]
    losses = {loss.name: loss for found in used for loss in found.losses if _is_safe_to_fetch(loss, reach)}
    return Objective(list(losses.values()), list(weights.values()), state, [gradient for _, gradient in pairs])


def _plain_variables(graph: Any, collection: str) -> list[Any]:
    """MirroredStrategy wraps its copies of a variable in one object, which has no op in the graph."""
    return [getattr(variable, "_values", [variable])[0] for variable in graph.get_collection(collection)]


def gradient_tensors(gradients: list[Any]) -> list[Any]:
    """The tensors that these gradients are made of, each once."""
    return list({tensor.name: tensor for tensor, _ in leaves(gradients)}.values())


def _is_safe_to_fetch(tensor: Any, reach: Reach) -> bool:
    """Whether fetching it in the same run needs no further feed, and runs no further op that has an effect."""
    extra = [op for op in upstream([tensor], reach.fed) - reach.ops if PROBE_MARK not in op.name]
    return tensor.graph.is_fetchable(tensor.op) and not any(
        op.type == "Placeholder" or (op.op_def.is_stateful and op.type not in _HARMLESS_STATE) for op in extra
    )
