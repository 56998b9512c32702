"""Decides the value for inference of each training switch, such as `is_training` and `keep_prob`."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npumigrate.simulator.graphs import in_order, upstream
from npumigrate.simulator.probes.exporting.dropout import find_dropouts
from npumigrate.simulator.probes.exporting.model import Model
from npumigrate.simulator.probes.exporting.roles import settings_in
from npumigrate.simulator.probes.labels import label_of

_ON_FOR_TRAINING = re.compile(r"train|learning_phase", re.IGNORECASE)
_ON_FOR_INFERENCE = re.compile(r"test|infer|eval|determ", re.IGNORECASE)


def switch_values(model: Model) -> dict[str, Any]:
    """The values by tensor name. The tensor is a placeholder, one that the script feeds, or a variable's."""
    settings = settings_in(model.runs)
    data = {name for run in model.runs for name in run.values} - settings
    ops = upstream(model.tensors, data)
    tensors = {tensor.name: tensor for op in in_order(ops) for tensor in op.inputs if tensor.name not in data}
    values = {}
    for name, tensor in tensors.items():
        is_unfed_flag = tensor.op.type.startswith("Placeholder") and tensor.dtype.is_bool and not tensor.shape.ndims
        if name in settings or is_unfed_flag:
            values[name] = _evaluation_value(tensor, model, has_data=bool(data))
    for dropout in find_dropouts(ops):
        switch = dropout.switch()
        if switch:
            values[switch[0].name] = np.array(switch[1], switch[0].dtype.as_numpy_dtype)
    for variable in model.graph.get_collection("variables") + model.graph.get_collection("local_variables"):
        if variable.op in ops and variable.dtype.is_bool and variable.shape.ndims == 0:
            values[variable.op.outputs[0].name] = _by_name(variable.op.name)
    return {name: np.asarray(value) for name, value in values.items() if value is not None}


def _evaluation_value(tensor: Any, model: Model, has_data: bool) -> Any:
    """Return None for a tensor that is no switch, such as the batch size. It stays an input."""
    fed = [run for run in model.runs if tensor.name in run.values]
    training = [run.values[tensor.name] for run in fed if run.training]
    evaluation = [run.values[tensor.name] for run in fed if not run.training]
    only_in_evaluation = [value for value in evaluation if value not in training]
    if tensor.dtype.is_bool:
        if training and only_in_evaluation:
            return only_in_evaluation[-1]
        by_name = _by_name(f"{tensor.op.name.rpartition('/')[2]} {label_of(tensor)}")
        if by_name is not None:
            return by_name
    if tensor.op.type == "PlaceholderWithDefault" and not evaluation:
        return tf.get_static_value(tensor.op.inputs[0])
    if tensor.dtype.is_bool and training and not evaluation:
        return np.array(not training[-1])
    if tensor.dtype.is_integer:
        return np.array(0, tensor.dtype.as_numpy_dtype) if _ON_FOR_TRAINING.search(tensor.name) else None
    values = only_in_evaluation or evaluation or training
    return values[-1] if values and has_data else None


def _by_name(name: str) -> Any:
    if _ON_FOR_TRAINING.search(name):
        return np.array(False)
    return np.array(True) if _ON_FOR_INFERENCE.search(name) else None
