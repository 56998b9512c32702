"""Turns batch normalisation that was built with `training=True` into its form for inference."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import tensorflow.compat.v1 as tf

from npumigrate.simulator.graphs import building, in_order, upstream
from npumigrate.simulator.probes.exporting.model import Model
from npumigrate.simulator.probes.objectives import variable_behind

_ARITHMETIC = ("Sub", "Mul", "Add", "AddV2", "Identity", "Cast")
# The most ops between a statistic and the update of its moving average.
_MOST_STEPS = 4


def use_moving_statistics(model: Model, live: set[Any]) -> None:
    """Change the script's graph. `live` are the ops that the outputs need once the switches are fixed."""
    averages = _moving_averages(model, live)
    converted, left = [], []
    for op in in_order(live):
        if op.type.startswith("FusedBatchNorm") and op.get_attr("is_training"):
            mean, variance = (averages.get(tensor.name) for tensor in op.outputs[1:3])
            if mean is None or variance is None or op._control_flow_context:
                left.append(op)
                continue
            with building(op.graph, op.name + "_inference/"):
                x, scale, offset = op.inputs[:3]
                options = {"epsilon": op.get_attr("epsilon"), "data_format": op.get_attr("data_format").decode()}
                result, _, _ = tf.nn.fused_batch_norm(x, scale, offset, mean, variance, is_training=False, **options)
            _replace(model, op.outputs[0], result)
            converted.append(op)
        elif op.type in ("Squeeze", "Mean") and op.outputs[0].name in averages and not op._control_flow_context:
            with building(op.graph, op.name + "_inference/"):
                result = tf.identity(averages[op.outputs[0].name])
            _replace(model, op.outputs[0], result)
            converted.append(op)
        elif op.type == "SquaredDifference" and "moments" in op.name and _averages_over_batch(op, averages):
            left.append(op)
    if converted:
        _stop_updates(live, {variable.op for variable in averages.values()})
        message = "Batch normalisation is built for training only. The model uses its moving mean and variance."
        model.note("batch-norm", "note", message, op=converted[0])
    if left:
        model.note(
            "batch-statistics",
            "warning",
            "This normalisation uses the statistics of the batch, and no training step updated moving averages for "
            "it. So each result depends on the other samples of its batch, as in training.",
            "If the checkpoint has moving averages, export from a script that builds the model with training=False.",
            left[0],
        )


def _stop_updates(live: set[Any], averages: set[Any]) -> None:
    """With slim's `updates_collections=None`, every run of the model would move the averages."""
    for op in live:
        if op.control_inputs and not op._control_flow_context:
            assigned = (
                variable_behind(it.inputs[0]) for it in upstream(op.control_inputs, ()) if it.type.startswith("Assign")
            )
            if not averages.isdisjoint(assigned):
                op._remove_all_control_inputs()


def _averages_over_batch(squares: Any, averages: dict[str, Any]) -> bool:
    """Whether `tf.nn.moments` reduces the first axis here, and has no moving average. Layer norm keeps that axis."""
    variance = squares.outputs[0].consumers()[0]
    axes = tf.get_static_value(variance.inputs[1]) if variance.type == "Mean" else None
    results = [variance.outputs[0], *(tensor for op in variance.outputs[0].consumers() for tensor in op.outputs)]
    return axes is not None and 0 in axes.ravel() and not any(tensor.name in averages for tensor in results)


def _replace(model: Model, old: Any, new: Any) -> None:
    for reader in set(old.consumers()):
        for position, tensor in enumerate(reader.inputs):
            if tensor.name == old.name:
                reader._update_input(position, new)
    model.outputs = [replace(output, tensor=new) if output.tensor is old else output for output in model.outputs]


def _moving_averages(model: Model, live: set[Any]) -> dict[str, Any]:
    """The variable that the training steps update from each live statistic, by the name of the statistic."""
    untrained = set(model.graph.get_collection("variables")) - set(model.graph.get_collection("trainable_variables"))
    # With zero_debias, the variable `biased` is only a step on the way.
    variables = {variable.op: variable for variable in untrained if "biased" not in variable.op.name}
    averages = {}
    for reach in {run.reach for run in model.runs if run.training}:
        for op in reach.ops:
            if op.type.startswith("Assign") and variable_behind(op.inputs[0]) in variables:
                tensors = [op.inputs[1]]
                for _ in range(_MOST_STEPS):
                    tensors = [part for tensor in tensors for part in _operands(tensor)]
                for tensor in tensors:
                    if tensor.op in live:
                        averages[tensor.name] = variables[variable_behind(op.inputs[0])]
    return averages


def _operands(tensor: Any) -> list[Any]:
    return list(tensor.op.inputs) if tensor.op.type in _ARITHMETIC else [tensor]
