"""Repeats steps of a job in one process, and records how far the job's update is from this one.

The script runs as a single rank, so it builds no collective op. At its first use of a train op, the probe loads the
job's variables, computes the gradients of each rank's batch, averages them with NumPy, and feeds the means to that op.
"""

from __future__ import annotations

import functools
import pickle
from typing import Any

from npumigrate.simulator import plan, stopping
from npumigrate.simulator.graphs import attached, building, change_lock, upstream
from npumigrate.simulator.locations import caller
from npumigrate.simulator.probe import Probe, Run
from npumigrate.simulator.probes import step_capture
from npumigrate.simulator.probes.objectives import gradient_tensors, objective_of
from npumigrate.simulator.probes.step_capture import CapturedStep
from npumigrate.simulator.ranks import step_inputs

# The gradient of a batch that is given twice is as large as before for a mean, and twice as large for a sum.
_GROWTH_OF_A_SUM = 1.25


def create(options: dict[str, Any]) -> Probe:
    return _Replays(options["steps"])


class _Replays(Probe):
    def __init__(self, steps: list[dict[str, Any]]) -> None:
        # Each has its number, its train op, and a file for each rank.
        self._pending = steps
        self._draws = step_inputs.Draws()

    def before_run(self, run: Run) -> None:
        if not run.training:
            return
        key = step_capture.train_op_key(run.reach)
        for step in [step for step in self._pending if step["train_op"] == key]:
            self._pending.remove(step)
            replay = _Replay(run, self._draws, [_read(path) for path in step["files"]])
            plan.record("step-replayed", step=step["step"], where=caller(), **replay.facts())
        if not self._pending:
            stopping.exit_script()


def _read(path: str) -> CapturedStep:
    with open(path, "rb") as file:
        step: CapturedStep = pickle.load(file)
    return step


class _Replay:
    def __init__(self, run: Run, draws: step_inputs.Draws, ranks: list[CapturedStep]) -> None:
        self._run, self._draws, self._ranks = run, draws, ranks
        self._graph = run.session.graph
        self._objective = objective_of(run.reach)
        self._tensors = gradient_tensors(self._objective.gradients)

    def facts(self) -> dict[str, Any]:
        if not self._tensors:
            return {"obstacle": "its gradients were not built by this script"}
        if not all(self._graph.is_fetchable(tensor.op) for tensor in self._tensors):
            return {"obstacle": "its gradients are computed inside a condition or a loop"}
        if not upstream(self._tensors, self._run.reach.fed).isdisjoint(self._run.reach.updates):
            return {"obstacle": "some of its gradients are computed after another update"}
        gradients = [self._gradients(rank, rank.inputs) for rank in self._ranks]
        first = self._ranks[0]
        updated = self._update(self._mean(gradients))
        variables = {
            name: _distances(first.before[name], value, first.after[name])
            for name, value in updated.items()
            if name in first.after and value.dtype.kind == "f" and value.size
        }
        differs = any(gap for _, gap, _ in variables.values())
        if differs and not _are_equal(gradients[0], self._gradients(first, first.inputs)):
            return {"obstacle": "its gradients vary when the same batch is given again"}
        return {
            "obstacle": None,
            "variables": variables,
            "sums": self._sums_over_the_batch(gradients[0]),
            "batch_norm": any(_is_batch_norm(op) for op in self._run.reach.ops),
        }

    def _gradients(self, rank: CapturedStep, inputs: dict[str, Any]) -> dict[Any, Any]:
        values = self._execute(rank, inputs, {}, self._tensors, [])
        return dict(zip(self._tensors, values))

    def _mean(self, ranks: list[dict[Any, Any]]) -> dict[Any, Any]:
        import numpy as np

        means = {}
        for gradient in self._objective.gradients:
            if hasattr(gradient, "indices"):
                rows, places = np.unique(np.concatenate([it[gradient.indices] for it in ranks]), return_inverse=True)
                values = np.concatenate([it[gradient.values] for it in ranks])
                total = np.zeros((len(rows), *values.shape[1:]), values.dtype)
                np.add.at(total, places, values)
                means.update({gradient.indices: rows, gradient.values: total / len(ranks)})
            else:
                means[gradient] = functools.reduce(np.add, [it[gradient] for it in ranks]) / len(ranks)
        return means

    def _update(self, gradients: dict[Any, Any]) -> dict[str, Any]:
        """Run the script's step with these gradients, and return the variables that it updates."""
        reach, first = self._run.reach, self._ranks[0]
        # The user may scale the learning rate with the number of ranks.
        rates = step_inputs.learning_rates(reach)
        feeds = {rates[name]: rate for name, rate in first.rates.items() if name in rates}
        given = {*first.inputs, *(tensor.name for tensor in step_inputs.read_tensors(self._run).values())}
        targets = [getattr(fetch, "op", fetch) for fetch in reach.fetches if fetch.name not in given]
        self._execute(first, first.inputs, {**feeds, **gradients}, [], targets)
        return step_capture.values_of(self._run.session, step_capture.updated_variables(reach))

    def _sums_over_the_batch(self, single: dict[Any, Any]) -> bool:
        import numpy as np
        import tensorflow.compat.v1 as tf

        first = self._ranks[0]
        batch = step_inputs.batch_in(self._graph, first.inputs)
        if batch and all(step_inputs.has_free_length(self._graph, name) for name in batch):
            twice = {name: np.concatenate([array, array]) for name, array in batch.items()}
            try:
                double = self._gradients(first, {**first.inputs, **twice})
            except tf.errors.OpError:
                pass  # The graph has the batch size elsewhere.
            else:
                return self._size(double) > _GROWTH_OF_A_SUM * self._size(single)
        return any(_ends_in_a_sum(loss) for loss in self._objective.losses)

    def _size(self, gradients: dict[Any, Any]) -> float:
        floats = [array for array in gradients.values() if array.dtype.kind == "f"]
        return float(sum(abs(array).sum(dtype="float64") for array in floats))

    def _execute(
        self, rank: CapturedStep, inputs: dict[str, Any], more: dict[Any, Any], fetches: list[Any], targets: list[Any]
    ) -> list[Any]:
        """Run a part of the step, with the variables and the random numbers that this rank had."""
        self._load({**self._ranks[0].before, **rank.before})
        given = {**self._run.feeds, **inputs}
        feeds = {self._graph.as_graph_element(name): value for name, value in given.items()}
        self._draws.replay(rank.draws)
        try:
            return _run_unchecked(self._run.session, fetches, targets, {**feeds, **more})
        finally:
            self._draws.stop()

    def _load(self, values: dict[str, Any]) -> None:
        import tensorflow.compat.v1 as tf

        loaders: dict[str, tuple[Any, Any]] = attached(self._graph, "loaders", {})
        variables = step_capture.variables_of(self._run.reach)
        names = [name for name in variables if name in values]
        with change_lock, building(self._graph, "npumigrate_replay/"):
            for name in names:
                if name not in loaders:
                    given = tf.placeholder(variables[name].dtype.base_dtype)
                    loaders[name] = given, tf.group(variables[name].assign(given))
        feeds = {loaders[name][0]: values[name] for name in names}
        _run_unchecked(self._run.session, [], [loaders[name][1] for name in names], feeds)


def _run_unchecked(session: Any, fetches: list[Any], targets: list[Any], feeds: dict[Any, Any]) -> list[Any]:
    """`Session.run` refuses to feed some constants, and a sparse gradient of another length."""
    import numpy as np

    arrays = {
        # TensorFlow 2 has references to the tensors as keys. A copy keeps a variable from taking over the memory.
        tensor.ref() if plan.current.tf2 else tensor: np.array(value, tensor.dtype.as_numpy_dtype)
        for tensor, value in feeds.items()
    }
    return [np.array(value) for value in session._do_run(None, targets, fetches, arrays, None, None)]


def _distances(before: Any, ours: Any, theirs: Any) -> tuple[float, float, float]:
    """Return the mean size of our update, its mean distance from the job's, and the mean size of the job's."""
    import numpy as np

    # A small update of a large weight is mostly rounding.
    gap = np.maximum(abs(theirs - ours) - 2 * np.spacing(abs(ours)), 0)
    sizes = [float(abs(array).mean(dtype="float64")) for array in (ours - before, gap, theirs - before)]
    return sizes[0], sizes[1], sizes[2]


def _are_equal(one: dict[Any, Any], other: dict[Any, Any]) -> bool:
    return all(array.tobytes() == other[tensor].tobytes() for tensor, array in one.items())


def _is_batch_norm(op: Any) -> bool:
    return bool(op.type.startswith("FusedBatchNormGrad") and op.get_attr("is_training"))


def _ends_in_a_sum(loss: Any) -> bool:
    """Recognises `-tf.reduce_sum(errors)`, where no batch of another size can be tried."""
    op = loss.op
    while op.type in ("Identity", "Neg", "Add", "AddV2", "AddN"):
        op = op.inputs[0].op
    return bool(op.type == "Sum" and op.inputs[0].shape.ndims != 0)
