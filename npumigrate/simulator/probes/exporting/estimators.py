"""Builds the graph that an Estimator predicts with, on placeholders in place of its input_fn."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import tensorflow.compat.v1 as tf

from npumigrate.simulator.probes.exporting.model import Model, Output, Refusal, first_line
from npumigrate.simulator.probes.exporting.outputs import named_outputs
from npumigrate.simulator.probes.exporting.roles import Roles
from npumigrate.simulator.probes.exporting.seen import SPARSE_PARTS, EstimatorCall, SeenGraph, named_parts, op_name

# The order in which calls are asked for the form of the features.
_MODES = ("infer", "eval", "train")


class CannotPredict(Refusal):
    """The model_fn has no working branch for PREDICT."""


def estimator_model(graphs: list[SeenGraph], wanted: list[str]) -> Model:
    """`graphs` are those of one Estimator, and `wanted` the names of --outputs."""
    calls = [(seen, seen.estimator) for seen in graphs if seen.estimator]
    seen, call = min(calls, key=lambda pair: _MODES.index(pair[1].mode))
    try:
        placeholders, predictions = _build(call, seen.runs[0].values, any_batch_size=True)
    except CannotPredict:
        placeholders, predictions = _build(call, seen.runs[0].values, any_batch_size=False)

    runs = []
    for seen, call in calls:
        # A label keeps its path as its name, because the new graph has no tensor for it.
        names = {
            placeholders[path].name if path in placeholders else path: tensor.name
            for path, tensor in call.tensors.items()
        }
        for run in seen.runs:
            values = {new: run.values[old] for new, old in names.items() if old in run.values}
            runs.append(replace(run, values=values))
    labels = sorted({name for run in runs for name in run.values if name.startswith("labels")})
    graph = next(iter(predictions.values())).graph
    if wanted:
        names_of = [predictions[name].name if name in predictions else name for name in wanted]
        return Model(
            "Estimator", [Output(found.tensor, labels) for found in named_outputs(graph, runs, names_of)], runs
        )
    roles = Roles(graph, runs)
    numeric = {key: tensor for key, tensor in predictions.items() if tensor.dtype != tf.string}
    kept = {key: tensor for key, tensor in numeric.items() if roles.is_computed(tensor)} or predictions
    model = Model("Estimator", [Output(tensor, labels) for tensor in kept.values()], runs)
    if len(kept) < len(predictions):
        left_out = ", ".join(key for key in predictions if key not in kept)
        message = f"These predictions are text, or do not come from the weights, and are left out: {left_out}."
        model.note("predictions", "note", message, "To choose others, name them with --outputs.")
    return model


def _build(call: EstimatorCall, values: dict[str, Any], any_batch_size: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the placeholders by path, and the predictions by key."""
    with tf.Graph().as_default() as graph:
        features = _placeholders(call.features, "input", values, any_batch_size)
        placeholders = named_parts(features, "features")
        call.estimator._create_and_assert_global_step(graph)
        try:
            spec = call.estimator._call_model_fn(features, None, tf.estimator.ModeKeys.PREDICT, call.estimator.config)
        except Exception as error:
            raise CannotPredict(f"the model_fn fails in the mode PREDICT: {first_line(error)}") from error
        given = spec.predictions if isinstance(spec.predictions, dict) else {"output": spec.predictions}
        predictions = {str(key): _named(tensor, key) for key, tensor in given.items() if isinstance(tensor, tf.Tensor)}
    if not predictions:
        raise CannotPredict("the model_fn gives no dense tensor as its predictions")
    return placeholders, predictions


def _named(tensor: Any, key: Any) -> Any:
    name = op_name(key, "output")
    return tensor if tensor.op.name == name else tf.identity(tensor, name=name)


def _placeholders(structure: Any, name: str, values: dict[str, Any], any_batch_size: bool) -> Any:
    """The same structure, with a placeholder for each tensor."""

    def inner(item: Any, name: str) -> Any:
        return _placeholders(item, name, values, any_batch_size)

    if isinstance(structure, dict):
        return {key: inner(item, op_name(key, name)) for key, item in structure.items()}
    if isinstance(structure, (list, tuple)):
        items = [inner(item, name) for item in structure]
        return type(structure)(*items) if hasattr(structure, "_fields") else type(structure)(items)
    if isinstance(structure, tf.SparseTensor):
        parts = {part: getattr(structure, part) for part in SPARSE_PARTS}
        return tf.SparseTensor(*(tf.placeholder(old.dtype, old.shape, f"{name}_{part}") for part, old in parts.items()))
    if not hasattr(structure, "op"):
        return structure
    shape = [None] * values[structure.name].ndim if structure.shape.ndims is None else structure.shape.as_list()
    if shape and any_batch_size:
        shape[0] = None
    return tf.placeholder(structure.dtype.base_dtype, shape, name)
