"""Finds a model's inputs, and the runs of the script that gave values for all of them."""

from __future__ import annotations

import re
from typing import Any, Collection

from npumigrate.simulator.graphs import BATCH_OPS, in_order, upstream
from npumigrate.simulator.probes.exporting.model import Model, Refusal, short_name
from npumigrate.simulator.probes.exporting.roles import RANDOM_OP
from npumigrate.simulator.probes.exporting.seen import SeenRun
from npumigrate.simulator.probes.objectives import VARIABLE_OPS

# These need the script's process, so a frozen graph cannot hold them.
_HOST_OP = re.compile(r"(Eager)?PyFunc|LookupTable(Find|Size)|ReadFile")


def is_covered(tensor: Any, runs: list[SeenRun]) -> bool:
    """Whether some run gave all the data that the tensor needs."""
    fed = {frozenset(run.values) for run in runs}
    return any(all(source.shape.ndims in (0, None) for source in _missing([tensor], names)) for names in fed)


def usable_runs(model: Model, fixed: Collection[str]) -> list[SeenRun]:
    """The runs that fed the model in one and the same way, those that evaluate first."""
    used: dict[frozenset[str], frozenset[str]] = {}
    missing = []
    for names in {frozenset(run.values) for run in model.runs}:
        missing.append(_missing(model.tensors, names.union(fixed)))
        if not missing[-1]:
            used[names] = frozenset(tensor.name for tensor in _boundary(model.tensors, names)).difference(fixed)
    runs = sorted((run for run in model.runs if frozenset(run.values) in used), key=lambda run: run.training)
    if not runs:
        tensor = min(missing, key=len)[0]
        raise Refusal(
            f"the outputs need {short_name(tensor.name)}, which the script did not feed together with their other "
            "inputs. Raise --steps, or pass the arguments that make the script evaluate, after --.",
            tensor.op,
        )
    # A recurrent network's state is fed from the second run on.
    fullest = max((used[frozenset(run.values)] for run in runs if run.training == runs[0].training), key=len)
    return [run for run in runs if used[frozenset(run.values)] == fullest]


def find_inputs(model: Model, given: Collection[str], fixed: Collection[str]) -> list[Any]:
    """The tensors that become placeholders: the `given` ones, and results that only the script can compute."""
    ops = upstream(model.tensors, {*given, *fixed})
    on_host = [op for op in ops if _HOST_OP.match(op.type) and not _reads_variables(op, given)]
    names = {*given, *(tensor.name for op in on_host for tensor in op.outputs)}.difference(fixed)
    inputs = [tensor for tensor in _boundary(model.tensors, names.union(fixed)) if tensor.name in names]
    for op in in_order({tensor.op for tensor in inputs}.intersection(on_host)):
        message = f"A frozen graph cannot hold the op {op.type}, so its result is an input."
        model.note("host-input", "warning", message, "Your application must do this step, and all before it.", op)
    # A generator that draws its own noise has no other input.
    return inputs or [op.outputs[0] for op in in_order(ops) if RANDOM_OP.match(op.type)][:1]


def _reads_variables(op: Any, given: Collection[str]) -> bool:
    return any(source.type in VARIABLE_OPS for source in upstream([op], given))


def _read_by(outputs: list[Any], given: Collection[str]) -> list[Any]:
    read = {tensor.name: tensor for op in upstream(outputs, given) for tensor in op.inputs}
    return sorted(read.values(), key=lambda tensor: (tensor.op._id, tensor.value_index))


def _boundary(outputs: list[Any], given: Collection[str]) -> list[Any]:
    return [tensor for tensor in _read_by(outputs, given) if tensor.name in given]


def _missing(outputs: list[Any], given: Collection[str]) -> list[Any]:
    sources = (tensor for tensor in _read_by(outputs, given) if tensor.op.type in ("Placeholder", *BATCH_OPS))
    return [tensor for tensor in sources if tensor.name not in given]
