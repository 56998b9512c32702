"""Saves the first steps of a rank to files, from which step_replay.py repeats them in one process."""

from __future__ import annotations

import collections
import os
import pickle
import zlib
from typing import Any, Counter, NamedTuple

from npumigrate.simulator import plan
from npumigrate.simulator.graphs import Reach, upstream
from npumigrate.simulator.observer import fetch_unobserved
from npumigrate.simulator.probe import Probe, Run
from npumigrate.simulator.probes.objectives import gradient_tensors, objective_of, variable_behind
from npumigrate.simulator.ranks import exchange, step_inputs

# For each train op. In a warm-up the first step has a learning rate of zero, and Adam's first step ignores the scale.
_STEPS_CAPTURED = 2


class CapturedStep(NamedTuple):
    """One step on one rank. The keys are the names of variables, tensors and ops."""

    # Rank 0 has all variables of the step. The others have only those that may differ, such as moving averages.
    before: dict[str, Any]
    inputs: dict[str, Any]
    rates: dict[str, Any]
    draws: dict[str, list[Any]]
    # The weights and the optimizer's state, on rank 0 only.
    after: dict[str, Any]


def create(options: dict[str, Any]) -> Probe:
    return _Capture()


def train_op_key(reach: Reach) -> int:
    """A number that is equal for the same train op in two processes."""
    return zlib.crc32(" ".join(sorted(op.name for op in reach.updates)).encode())


def variables_of(reach: Reach) -> dict[str, Any]:
    variables = reach.fetches[0].graph.get_collection("variables")
    return {variable.op.name: variable for variable in variables if variable.op in reach.ops}


def updated_variables(reach: Reach) -> dict[str, Any]:
    updated = {variable_behind(tensor) for op in reach.updates for tensor in op.inputs}
    return {name: variable for name, variable in variables_of(reach).items() if variable.op in updated}


def _own_state(reach: Reach) -> dict[str, Any]:
    """The variables that the gradients depend on, apart from the weights."""
    objective = objective_of(reach)
    used = upstream(gradient_tensors(objective.gradients), reach.fed) - {weight.op for weight in objective.weights}
    return {name: variable for name, variable in variables_of(reach).items() if variable.op in used}


def values_of(session: Any, variables: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    # A fetched value may share its memory with the variable.
    return {name: np.array(value) for name, value in fetch_unobserved(session, variables).items()}


class _Capture(Probe):
    def __init__(self) -> None:
        self._draws = step_inputs.Draws()
        self._counts: Counter[int] = collections.Counter()
        self._before: dict[str, Any] | None = None

    def before_run(self, run: Run) -> None:
        if not run.training:
            return
        self._before = None
        if self._counts[train_op_key(run.reach)] < _STEPS_CAPTURED:
            variables = variables_of(run.reach) if exchange.rank() == 0 else _own_state(run.reach)
            self._before = values_of(run.session, variables)
            run.wanted += step_inputs.read_tensors(run).values()
            run.wanted += step_inputs.learning_rates(run.reach).values()
            self._draws.record()

    def after_run(self, run: Run) -> None:
        if not run.training or self._before is None:
            return
        key = train_op_key(run.reach)
        self._counts[key] += 1
        step = CapturedStep(
            self._before,
            step_inputs.input_values(run),
            {name: run.values[tensor.name] for name, tensor in step_inputs.learning_rates(run.reach).items()},
            self._draws.stop(),
            values_of(run.session, updated_variables(run.reach)) if exchange.rank() == 0 else {},
        )
        path = os.path.join(str(plan.current.exchange), f"step-{run.step}-rank-{exchange.rank()}")
        with open(path, "wb") as file:
            pickle.dump(step, file, protocol=4)
        plan.record("step-captured", step=run.step, train_op=key, file=path)
