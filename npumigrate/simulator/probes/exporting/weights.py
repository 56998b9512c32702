"""Restores a checkpoint into the variables that a model needs, and says how it does not fit."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.training import saver as savers

from npumigrate.simulator.graphs import attached, building, in_order
from npumigrate.simulator.probes.exporting.model import Mismatch, Model, Refusal, first_line
from npumigrate.simulator.probes.exporting.roles import AVERAGE_SUFFIX
from npumigrate.simulator.probes.exporting.seen import Request
from npumigrate.simulator.probes.objectives import VARIABLE_OPS

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


def note_names(saver: Any) -> None:
    """Remember the names of `Saver({"name in the checkpoint": variable})`, which is how averages are restored."""
    if isinstance(saver._var_list, dict):
        for name, variable in saver._var_list.items():
            if isinstance(variable, tf.Variable):
                names: dict[Any, list[str]] = attached(variable.graph, "saved_names", {})
                names.setdefault(variable.op, []).append(name)


def has_any(request: Request, names: list[str]) -> bool:
    """Whether the checkpoint has one of these variables. True if that cannot be told."""
    try:
        return request.is_h5 or not _keys(request.checkpoint).keys().isdisjoint(names)
    except Refusal:
        return True


def variables_by_op(graph: Any) -> dict[Any, Any]:
    variables = graph.get_collection("variables") + graph.get_collection("local_variables")
    return {variable.op: variable for variable in variables}


def restore(model: Model, ops: set[Any], session: Any, request: Request) -> dict[str, Any]:
    """Restore the variables among `ops` in the session. Return their values, by the name of their tensor."""
    known = variables_by_op(model.graph)
    needed = [op for op in in_order(ops) if op.type in VARIABLE_OPS]
    if not needed:
        raise Mismatch("the outputs use no variable")
    for op in needed:
        if op not in known:
            raise Mismatch(f"the outputs need the variable {op.name}, which is in no collection, so is not saved", op)
    variables = [known[op] for op in needed]
    by_keras = request.is_h5 or (model.kind == "Keras" and _OBJECT_GRAPH in _shapes(request.checkpoint))
    if by_keras and request.moving_averages:
        raise Refusal("--moving-averages needs a checkpoint of tf.train.Saver, and this one is from Keras")
    with building(model.graph, "npumigrate_restore/"), session.as_default():
        if by_keras:
            _load_with_keras(model, variables, session, request.checkpoint)
        else:
            _load_with_saver(model, variables, session, request)
        return dict(session.run({variable.op.outputs[0].name: variable for variable in variables}))


def _load_with_keras(model: Model, variables: list[Any], session: Any, path: str) -> None:
    errors = []
    names = {variable.op for variable in variables}
    for keras_model in model.keras_models:
        try:
            if not names <= {weight.op for weight in keras_model.weights}:
                continue
            keras_model.load_weights(path)
        except Exception as error:  # Keras and h5py raise many kinds.
            errors.append(f"Keras cannot load it: {first_line(error)}")
            continue
        problem = _not_loaded(variables, session)
        if not problem:
            return
        errors.append(problem)
    raise Mismatch(errors[0] if errors else "it holds Keras weights, and no Keras model of the script has the outputs")


def _not_loaded(variables: list[Any], session: Any) -> str:
    """Keras does not say when it leaves a variable out, and tf.keras assigns a value of any shape."""
    missing = session.run(tf.report_uninitialized_variables(variables))
    if len(missing):
        return f"it has no value for {missing[0].decode()}"
    for variable, value in zip(variables, session.run(variables)):
        if not variable.shape.is_compatible_with(value.shape):
            return _other_shape(variable.op.name, value.shape, variable.shape)
    return ""


def _other_shape(name: str, saved: Any, built: Any) -> str:
    return (
        f"{name} has the shape {list(saved)} there, and {tf.TensorShape(built).as_list()} in the script. "
        "Give the script the arguments and the data that it was trained with."
    )


def _load_with_saver(model: Model, variables: list[Any], session: Any, request: Request) -> None:
    keys = [_key_of(variable, model, request) for variable in variables]
    missing = [variable for variable, key in zip(variables, keys) if key is None]
    if missing:
        raise Mismatch(_lacks(missing, len(variables), request), missing[0].op)
    named: dict[Any, Any] = {}
    for variable, key in zip(variables, keys):
        _check_form(variable, key, request.checkpoint)
        # The parts of a partitioned variable share one key.
        named[key] = [*named.get(key, []), variable] if variable._save_slice_info else variable
    try:
        tf.train.Saver(named).restore(session, request.checkpoint)
    except (tf.errors.OpError, ValueError) as error:
        raise Refusal(f"the checkpoint is damaged, or was not copied whole: {first_line(error)}") from error
    uses_averages = any(AVERAGE_SUFFIX in str(key) for key in keys)
    if request.moving_averages and not uses_averages:
        raise Mismatch("it has no moving averages of the weights, which --moving-averages asks for")
    if not uses_averages and any(f"{key}{AVERAGE_SUFFIX}" in _keys(request.checkpoint) for key in keys):
        message = "The checkpoint also has moving averages of the weights. The model has the weights themselves."
        model.note("moving-averages", "warning", message, "If you evaluate with the averages, add --moving-averages.")


def _key_of(variable: Any, model: Model, request: Request) -> str | None:
    own = variable._save_slice_info.full_name if variable._save_slice_info else variable.op.name
    saved_names: dict[Any, list[str]] = attached(model.graph, "saved_names", {})
    given = saved_names.get(variable.op, [])
    # In a graph that trains, other names are those of a pretrained model that it starts from.
    trains = any(run.training and run.reach.fetches[0].graph is model.graph for run in model.runs)
    names = [own, *given] if trains else [*given, own]
    if request.moving_averages:
        # An average that is made inside a variable scope has that scope in its name twice.
        average = own + AVERAGE_SUFFIX
        names = [average, *(key for key in _keys(request.checkpoint) if key.endswith("/" + average)), *names]
    keys = _keys(request.checkpoint)
    return next((keys[name] for name in names if name in keys), None)


def _check_form(variable: Any, key: Any, path: str) -> None:
    shape = variable._save_slice_info.full_shape if variable._save_slice_info else variable.shape
    saved_shape, saved_type = _shapes(path)[key], _reader(path).get_variable_to_dtype_map()[key]
    if not tf.TensorShape(shape).is_compatible_with(saved_shape):
        raise Mismatch(_other_shape(key, saved_shape, shape), variable.op)
    if saved_type != variable.dtype.base_dtype:
        types = f"{saved_type.name} there, and {variable.dtype.base_dtype.name} in the script"
        raise Mismatch(f"{key} is {types}", variable.op)


def _lacks(missing: list[Any], count: int, request: Request) -> str:
    message = f"it lacks {len(missing)} of the model's {count} variables, such as {missing[0].op.name}"
    others = sorted(_keys(request.checkpoint), key=len)[:3]
    return f"{message}. It has others, such as {', '.join(others)}." if len(missing) == count and others else message


@functools.lru_cache(maxsize=None)
def _reader(path: str) -> Any:
    try:
        return tf.train.NewCheckpointReader(path)
    except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
        raise Refusal(f"the checkpoint is damaged, or is not TensorFlow's: {first_line(error)}") from error


@functools.lru_cache(maxsize=None)
def _shapes(path: str) -> dict[str, list[int]]:
    return dict(_reader(path).get_variable_to_shape_map())


@functools.lru_cache(maxsize=None)
def _keys(path: str) -> dict[str, str]:
    """The checkpoint's keys by variable name. They differ in a checkpoint of `tf.train.Checkpoint`."""
    if _OBJECT_GRAPH in _shapes(path):
        return dict(savers.object_graph_key_mapping(path))
    return {key: key for key in _shapes(path)}
