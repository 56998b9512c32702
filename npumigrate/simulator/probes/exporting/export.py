"""Chooses the model that the checkpoint belongs to, freezes it, checks it, and records the result."""

from __future__ import annotations

import functools
import traceback
from typing import Any, Callable, Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from npumigrate.simulator import plan
from npumigrate.simulator.graphs import in_order, upstream
from npumigrate.simulator.locations import origin
from npumigrate.simulator.probes.exporting import checking
from npumigrate.simulator.probes.exporting.batch_norm import use_moving_statistics
from npumigrate.simulator.probes.exporting.batches import find_inputs, usable_runs
from npumigrate.simulator.probes.exporting.dropout import find_dropouts
from npumigrate.simulator.probes.exporting.estimators import CannotPredict, estimator_model
from npumigrate.simulator.probes.exporting.freezing import copy_nodes, graph_def_of, placeholder_names
from npumigrate.simulator.probes.exporting.model import Mismatch, Model, Output, Refusal, describe, first_line
from npumigrate.simulator.probes.exporting.outputs import find_outputs, named_outputs, named_tensor
from npumigrate.simulator.probes.exporting.roles import RANDOM_OP, Roles
from npumigrate.simulator.probes.exporting.seen import Request, SeenGraph, SeenRun
from npumigrate.simulator.probes.exporting.switches import switch_values
from npumigrate.simulator.probes.exporting.weights import has_any, restore, variables_by_op

_MOST_BATCHES = 30


def export(graphs: list[SeenGraph], request: Request) -> None:
    refusals: list[Refusal] = []
    for make_model in _models(graphs, request):
        try:
            plan.record("exported", **_export(make_model(), request))
            return
        except Refusal as refusal:
            refusals.append(refusal)
        except Exception as error:
            traceback.print_exc()
            refusals.append(Refusal(f"TensorFlow could not freeze or run the model: {first_line(error)}"))
    # A model that is not the checkpoint's says least about what went wrong.
    first = min(refusals, key=lambda refusal: isinstance(refusal, Mismatch))
    facts = {"where": first.where, "candidates": first.candidates, "is_mismatch": isinstance(first, Mismatch)}
    plan.record("export-refused", message=str(first), **facts)


def _models(graphs: list[SeenGraph], request: Request) -> Iterator[Callable[[], Model]]:
    """The script's models, the likeliest first: those with the checkpoint's variables, evaluated ones, later ones."""

    def likelihood(seen: SeenGraph) -> tuple[bool, bool, int]:
        names = [variable.op.name for variable in seen.graph.get_collection("trainable_variables")]
        return has_any(request, names), not all(run.training for run in seen.runs), position[seen.graph]

    position = {seen.graph: index for index, seen in enumerate(graphs)}
    graphs = sorted(graphs, key=likelihood, reverse=True)
    estimators: dict[Any, list[SeenGraph]] = {}
    for seen in graphs:
        if seen.estimator:
            estimators.setdefault(seen.estimator.estimator, []).append(seen)
    for own in estimators.values():
        yield functools.partial(_estimator_model, own, request)
    for seen in graphs:
        keras_runs = [run for run in seen.runs if run.keras_model is not None]
        if seen.estimator:
            continue
        if request.outputs or not keras_runs:
            yield functools.partial(_session_model, seen, request)
            continue
        for keras_model in dict.fromkeys(run.keras_model for run in sorted(keras_runs, key=lambda run: run.training)):
            yield functools.partial(_keras_model, seen, keras_model)


def _session_model(seen: SeenGraph, request: Request) -> Model:
    if request.outputs:
        outputs = named_outputs(seen.graph, seen.runs, request.outputs)
    else:
        outputs = find_outputs(seen.graph, seen.runs)
    kind = "Keras" if any(run.keras_model is not None for run in seen.runs) else "Session"
    return Model(kind, outputs, seen.runs, seen.keras_models)


def _estimator_model(graphs: list[SeenGraph], request: Request) -> Model:
    try:
        return estimator_model(graphs, request.outputs)
    except CannotPredict as refusal:
        model = _session_model(graphs[0], request)
        model.kind = "Estimator"
        model.note(
            "no-predict-mode", "warning", f"The model comes from the graph that the script ran, because {refusal}"
        )
        return model


def _keras_model(seen: SeenGraph, keras_model: Any) -> Model:
    targets = [[tensor.name] for tensor in getattr(keras_model, "_feed_targets", None) or ()]
    if len(targets) != len(keras_model.outputs):
        targets = [[] for _ in keras_model.outputs]
    return Model("Keras", list(map(Output, keras_model.outputs, targets)), seen.runs, [keras_model])


def _export(model: Model, request: Request) -> dict[str, Any]:
    graph = model.graph
    switches = switch_values(model)
    runs = usable_runs(model, switches)[:_MOST_BATCHES]
    named = [named_tensor(graph, name, "--inputs", Roles(graph, model.runs)).name for name in request.inputs]
    inputs = placeholder_names(find_inputs(model, {*_data_of(runs[0], graph), *named}, switches))
    dropouts = _set_to_inference(model, inputs, switches)

    with tf.Session(graph=graph) as session:
        variables = {op.outputs[0].name: variable for op, variable in variables_by_op(graph).items()}
        fed = {*_data_of(runs[0], graph), *switches}
        weights = restore(model, upstream(model.tensors, fed), session, request)
        for name in switches.keys() & variables.keys():
            variables[name].load(switches[name], session)
        nodes = copy_nodes(model.tensors, inputs, {**weights, **switches})
        serialized = graph_def_of(nodes, graph).SerializeToString()
        inputs = {old: new for old, new in inputs.items() if new in nodes}
        settings = {name: value for name, value in switches.items() if name not in variables}
        batches = _reference(model, session, runs, inputs, settings)
    with open(request.target, "wb") as file:
        file.write(serialized)

    graph_def = tf.GraphDef.FromString(serialized)
    return {
        "kind": model.kind,
        "inputs": _describe_inputs(model, graph_def, inputs, batches[0]),
        "outputs": _check(model, graph_def, batches),
        "switches": [
            {**describe(graph.get_tensor_by_name(name)), "value": value.item()} for name, value in switches.items()
        ],
        "dropouts": dropouts,
        "weights": sum(int(np.size(value)) for name, value in weights.items() if name.partition(":")[0] in nodes),
        "ops": _describe_ops(nodes, graph),
        "batches": len(batches),
        "evaluation_batches": sum(not run.training for run in runs),
        "samples": sum(len(np.atleast_1d(batch.expected[0])) for batch in batches),
        "notes": model.notes,
    }


def _data_of(run: SeenRun, graph: Any) -> dict[str, Any]:
    """The run's values for this graph. The weights that an optimizer outside the graph feeds are left out."""
    weights = {variable.name for variable in variables_by_op(graph).values()}
    tensors = {tensor.name for op in graph.get_operations() for tensor in op.outputs} - weights
    return {name: value for name, value in run.values.items() if name in tensors}


def _set_to_inference(model: Model, inputs: dict[str, str], switches: dict[str, Any]) -> int:
    """Turn off what no switch turns off, in the script's own graph. Return the number of dropouts."""
    nodes = copy_nodes(model.tensors, inputs, switches)
    ops = upstream(model.tensors, inputs)
    dropouts = find_dropouts(ops)
    for dropout in dropouts:
        if dropout.result.name in nodes and not dropout.switch():
            dropout.set_rate_to_zero()
    use_moving_statistics(model, {op for op in ops if op.name in nodes})
    return len(dropouts)


def _reference(
    model: Model, session: Any, runs: list[SeenRun], inputs: dict[str, str], settings: dict[str, Any]
) -> list[checking.Batch]:
    """Run the script's own graph, with its variables and branches, on each batch."""
    graph = model.graph
    names = _data_of(runs[0], graph).keys()
    ops = upstream(model.tensors, names)
    if any(op.type.startswith("LookupTable") for op in ops):
        session.run(graph.get_collection("table_initializer"))
    used = {tensor.name for op in ops for tensor in op.inputs}.intersection(names)
    batches = []
    for run in runs:
        feeds = {**{name: run.values[name] for name in used if name in run.values}, **settings}
        given, expected = session.run(({new + ":0": old for old, new in inputs.items()}, model.tensors), feeds)
        labels = [[run.values[name] for name in output.labels if name in run.values] for output in model.outputs]
        batches.append(checking.Batch(given, expected, labels))
        if any(value.dtype.kind == "f" and np.isnan(value).any() for value in map(np.asarray, expected)):
            raise Refusal("with this checkpoint, the script's own graph gives NaN. The training may have diverged.")
    return batches


def _check(model: Model, graph_def: Any, batches: list[checking.Batch]) -> list[dict[str, Any]]:
    nodes = {node.name for node in graph_def.node}
    scores = [checking.scores_behind(tensor, nodes) for tensor in model.tensors]
    names = [tensor.name for tensor in (*model.tensors, *scores)]
    feeds = [batch.feeds for batch in batches]
    full = checking.run_frozen(graph_def, names, feeds)
    half = checking.run_frozen(*checking.in_fp16(graph_def, names), feeds)
    results = []
    for index, tensor in enumerate(model.tensors):
        expected = [batch.expected[index] for batch in batches]
        difference = checking.largest_difference(expected, full[index])
        of_scores = len(scores) + index
        fp16 = {
            **checking.fp16_difference(scores[index], full[of_scores], half[of_scores]),
            **checking.fp16_classes(tensor, full[index], half[index], [batch.labels[index] for batch in batches]),
        }
        agrees = checking.agrees(expected, difference)
        results.append({**describe(tensor), "difference": difference, "agrees": agrees, "fp16": fp16})
    return results


def _describe_inputs(
    model: Model, graph_def: Any, inputs: dict[str, str], batch: checking.Batch
) -> list[dict[str, Any]]:
    """Each gets a shape for atc: that of one sample if the graph works with it, or else that of the batch."""
    tensors = {new + ":0": model.graph.get_tensor_by_name(old) for old, new in inputs.items()}
    feeds = {name: np.asarray(value) for name, value in batch.feeds.items()}
    size = len(np.atleast_1d(batch.expected[0]))
    batched = [name for name, value in feeds.items() if value.shape[:1] == (size,)]
    single = dict(feeds)
    # With one fixed batch size, broadcasting could let the graph run on a mixture of sizes.
    if all(_has_free_batch_size(tensors[name]) for name in batched):
        single.update((name, feeds[name][:1]) for name in batched)
    try:
        checking.run_frozen(graph_def, [tensor.name for tensor in model.tensors], [single])
    except (tf.errors.OpError, ValueError):
        single = feeds
    return [
        {**describe(tensor), "name": inputs[tensor.name], "fixed_shape": single[name].shape}
        for name, tensor in tensors.items()
    ]


def _has_free_batch_size(tensor: Any) -> bool:
    return tensor.shape.ndims is None or tensor.shape.as_list()[0] is None


def _describe_ops(nodes: dict[str, Any], graph: Any) -> list[dict[str, Any]]:
    """Each type of op in the frozen graph, with the line of the first such op."""
    found: dict[str, dict[str, Any]] = {}
    for op in in_order(op for op in graph.get_operations() if op.name in nodes):
        kind = nodes[op.name].op
        if kind not in found:
            has_text = kind != "Placeholder" and any(tensor.dtype == tf.string for tensor in op.inputs)
            found[kind] = {"type": kind, "where": origin(op), "random": bool(RANDOM_OP.match(kind)), "text": has_text}
    return list(found.values())
