"""The probe behind `npumigrate export`. It keeps the script's graphs and batches, and exports when the script ends."""

from __future__ import annotations

import collections
import gc
import inspect
from typing import Any, Counter

from npumigrate.simulator import stopping
from npumigrate.simulator.graphs import Reach, batches_of
from npumigrate.simulator.locations import keras_frames
from npumigrate.simulator.patching import after_import, wrap
from npumigrate.simulator.probe import Probe, Run
from npumigrate.simulator.probes import objectives
from npumigrate.simulator.probes.exporting.seen import (
    EstimatorCall,
    Request,
    SeenGraph,
    SeenRun,
    named_parts,
    note_keys,
)

# For each combination of fetches and feeds. The first batch is kept whatever its size.
_MOST_BATCHES = 20
_MOST_BYTES = 64 << 20
# A script may evaluate or predict for hours, and is ended after this many such runs in a row.
_MOST_EVALUATIONS = 40


def create(options: dict[str, Any]) -> Probe:
    objectives.install()
    return _Exporting(Request(**options))


class _Exporting(Probe):
    def __init__(self, request: Request) -> None:
        self._request = request
        self._graphs: dict[Any, SeenGraph] = {}
        self._batches: Counter[Reach] = collections.Counter()
        self._bytes: Counter[Reach] = collections.Counter()
        self._last_results: list[tuple[Any, Any]] = []
        self._evaluations = 0
        self._finishing = False
        after_import("tensorflow.python.training.saver", lambda module: wrap(module.Saver, "build", self._build_saver))
        after_import(
            "tensorflow_estimator.python.estimator.estimator",
            lambda module: wrap(module.Estimator, "_call_model_fn", self._call_model_fn),
        )
        after_import(
            "tensorflow.python.data.ops.iterator_ops", lambda module: wrap(module.Iterator, "get_next", _get_next)
        )
        # Loops and branches of version 2 hide their ops in functions, where they cannot be frozen.
        after_import(
            "tensorflow.python.ops.control_flow_util", lambda module: wrap(module, "EnableControlFlowV2", _in_function)
        )

    def _seen(self, graph: Any) -> SeenGraph:
        return self._graphs.setdefault(graph, SeenGraph(graph))

    def _build_saver(self, original: Any, saver: Any) -> None:
        from npumigrate.simulator.probes.exporting.weights import note_names

        original(saver)
        note_names(saver)

    def _call_model_fn(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        import tensorflow.compat.v1 as tf
        from tensorflow.python.util import nest

        seen = self._seen(tf.get_default_graph())
        given = inspect.signature(original).bind(*args, **kwargs).arguments
        if seen.estimator is None:
            # A copy, because a model_fn may pop from its features.
            features = nest.map_structure(lambda tensor: tensor, given["features"])
            note_keys(features)
            tensors = {**named_parts(features, "features"), **named_parts(given["labels"], "labels")}
            seen.estimator = EstimatorCall(given["self"], given["mode"], features, tensors)
        return original(*args, **kwargs)

    def before_run(self, run: Run) -> None:
        if not self._runs_a_model(run):
            return
        if self._evaluations >= _MOST_EVALUATIONS:
            stopping.exit_script()
        run.wanted += self._pipeline_tensors(run).values()

    def after_run(self, run: Run) -> None:
        if not self._runs_a_model(run):
            return
        seen = self._seen(run.session.graph)
        keras_model = _running_keras_model()
        if not seen.runs and self._request.is_h5 and keras_model is None:
            seen.keras_models = [item for item in gc.get_objects() if _is_keras_model(item)]
        if keras_model is not None and keras_model not in seen.keras_models:
            seen.keras_models.append(keras_model)
        if run.training:
            self._evaluations = 0
        elif stopping.has_begun() or keras_model is not None or self._uses_checkpoint(run.reach):
            self._evaluations += 1
        if self._batches[run.reach] < _MOST_BATCHES and self._bytes[run.reach] < _MOST_BYTES:
            self._keep(run, seen, keras_model)

    def _keep(self, run: Run, seen: SeenGraph, keras_model: Any) -> None:
        import numpy as np

        given = {name: run.values[tensor.name] for name, tensor in self._pipeline_tensors(run).items()}
        # Copies, because a loader may fill the same array again.
        values = {
            name: np.array(value, dtype=seen.graph.as_graph_element(name).dtype.base_dtype.as_numpy_dtype)
            for name, value in {**given, **run.feeds}.items()
        }
        arrays = [fetch for fetch in run.reach.fetches if np.ndim(run.values.get(fetch.name)) > 0]
        results = self._last_results
        fed_back = {name: tensor for name, fed in run.feeds.items() for tensor, value in results if value is fed}
        self._last_results = [(tensor, run.values[tensor.name]) for tensor in arrays]
        seen.runs.append(SeenRun(run.training, values, run.reach, arrays, fed_back, keras_model))
        self._batches[run.reach] += 1
        self._bytes[run.reach] += sum(value.nbytes for value in values.values())

    def _runs_a_model(self, run: Run) -> bool:
        """Whether the run takes data through variables. Saving, initialising and setting weights do not."""
        if self._finishing or not run.foreground:
            return False
        if run.training:
            return True
        types = {op.type for op in run.reach.ops}
        if types.isdisjoint(objectives.VARIABLE_OPS) or not types.isdisjoint(("SaveV2", "RestoreV2")):
            return False
        only_assigns = all(getattr(fetch, "op", fetch).type.startswith("Assign") for fetch in run.reach.fetches)
        return bool(self._pipeline_tensors(run) or (run.feeds and not only_assigns))

    def _pipeline_tensors(self, run: Run) -> dict[str, Any]:
        """The tensors to fetch in order to know the run's batch, by the name of the tensor that gets the value."""
        tensors = batches_of(run.reach)
        call = self._seen(run.session.graph).estimator
        if call and any(tensor.op in run.reach.ops for tensor in call.tensors.values()):
            tensors = [*tensors, *call.tensors.values()]
        return {**{tensor.name: tensor for tensor in tensors}, **run.connected}

    def _uses_checkpoint(self, reach: Reach) -> bool:
        """False for another network, such as one that computes features before the training starts."""
        from npumigrate.simulator.probes.exporting.weights import has_any

        return has_any(self._request, [op.name for op in reach.ops if op.type in objectives.VARIABLE_OPS])

    def finish(self) -> None:
        self._finishing = True
        graphs = [seen for seen in self._graphs.values() if seen.runs]
        if graphs:
            from npumigrate.simulator.probes.exporting.export import export

            export(graphs, self._request)


def _get_next(original: Any, *args: Any, **kwargs: Any) -> Any:
    batch = original(*args, **kwargs)
    note_keys(batch)
    return batch


def _in_function(original: Any, graph: Any) -> bool:
    return bool(graph.building_function and original(graph))


def _running_keras_model() -> Any:
    """The model whose method the script has called, such as `fit` or `predict`, or None."""
    owners = (frame.f_locals.get("self") for frame in reversed(keras_frames()))
    return next(filter(_is_keras_model, owners), None)


def _is_keras_model(item: Any) -> bool:
    return any(base.__name__ == "Model" and "keras" in base.__module__ for base in type.mro(type(item)))
