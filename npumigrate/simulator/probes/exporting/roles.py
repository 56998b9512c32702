"""Tells a graph's features from its labels, and its layers from the ops that score their result."""

from __future__ import annotations

import collections
import re
from typing import Any, Iterable

from npumigrate.simulator.graphs import BATCH_OPS, is_gradient
from npumigrate.simulator.probes.exporting.seen import SeenRun
from npumigrate.simulator.probes.objectives import variable_behind

AVERAGE_SUFFIX = "/ExponentialMovingAverage"
RANDOM_OP = re.compile(r"Random(?!.*(Queue|Dataset))|(Parameterized)?TruncatedNormal|Multinomial")
ASSIGNING_OP = re.compile(r"Assign|(Resource)?(Sparse)?Apply[A-Z]|(Resource)?Scatter(Nd)?(Add|Sub|Update)")
# These read only the shape of their input.
_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")


def settings_in(runs: list[SeenRun]) -> set[str]:
    """The fed tensors that are no data: single values, with at most one for training and one for evaluation."""
    seen = collections.defaultdict(list)
    for run in runs:
        for name in run.reach.fed.intersection(run.values):
            seen[name].append(run.values[name])
    return {
        name
        for name, values in seen.items()
        if all(value.ndim == 0 for value in values) and len({value.item() for value in values}) <= 2
    }


class Roles:
    """A layer is an op that combines data with weights. Features are the data that reach a layer, labels the rest."""

    def __init__(self, graph: Any, runs: list[SeenRun]) -> None:
        ops = graph.get_operations()
        self._readers = collections.defaultdict(list)
        for op in ops:
            if _passes_values(op):
                for tensor in op.inputs:
                    self._readers[tensor.name].append(op)
        self.sources = _sources(graph, runs)
        self._weights = _weights(graph)
        self._from_data = self.downstream(self.sources)
        self._from_noise = self.downstream(_names(op for op in ops if RANDOM_OP.match(op.type)))
        self._from_weights = self._weights | self.downstream(_names(self._weights))
        gradients = {op for op in ops if is_gradient(op)}
        gradients |= self.downstream(_names(gradients))
        computing = (self._from_data | self._from_noise) - gradients
        self.layers = {op for op in computing if any(map(self._is_weight, op.inputs))}
        self.labels = self.sources - self.sources_of(tensor for op in self.layers for tensor in op.inputs)
        self.gradients = gradients
        self.from_labels = self.downstream(self.labels)
        self._from_layers = self.layers | self.downstream(_names(self.layers))

    def downstream(self, names: Iterable[str]) -> set[Any]:
        """The ops whose values depend on these tensors."""
        pending, found = list(names), set()
        while pending:
            for op in self._readers[pending.pop()]:
                if op not in found:
                    found.add(op)
                    pending += _names([op])
        return found

    def behind(self, tensors: Iterable[Any]) -> set[Any]:
        """The ops whose values these tensors depend on, their own included, as far back as the sources."""
        pending, found = list(tensors), set()
        while pending:
            tensor = pending.pop()
            if tensor.name not in self.sources and tensor.op not in found and _passes_values(tensor.op):
                found.add(tensor.op)
                pending += tensor.op.inputs
        return found

    def sources_of(self, tensors: Iterable[Any]) -> set[str]:
        given = list(tensors)
        read = (tensor for op in self.behind(given) for tensor in op.inputs)
        return self.sources.intersection(tensor.name for tensor in (*given, *read))

    def weights_of(self, tensor: Any) -> set[Any]:
        return self.behind([tensor]) & self._weights

    def is_data(self, tensor: Any) -> bool:
        return tensor.name in self.sources or tensor.op in self._from_data

    def is_computed(self, tensor: Any) -> bool:
        """Whether it has passed a layer."""
        return tensor.op in self._from_layers and tensor.name not in self.sources

    def _is_weight(self, tensor: Any) -> bool:
        if tensor.op not in self._from_weights or self.is_data(tensor) or tensor.op in self._from_noise:
            return False
        # A single number that is computed from weights is a penalty, which is added to the loss.
        return tensor.shape.ndims != 0 or variable_behind(tensor) is not None


def _passes_values(op: Any) -> bool:
    return op.type not in _SHAPE_OPS and not ASSIGNING_OP.match(op.type)


def _names(ops: Iterable[Any]) -> list[str]:
    return [tensor.name for op in ops for tensor in op.outputs]


def _sources(graph: Any, runs: list[SeenRun]) -> set[str]:
    """The tensors through which data enters the graph."""
    ops = graph.get_operations()
    given = {name for run in runs for name in run.values}
    # An optimizer outside the graph feeds the weights.
    given -= {variable.name for variable in graph.get_collection("variables")}
    placeholders = (op for op in ops if op.type == "Placeholder" and op.outputs[0].shape.ndims != 0)
    return given.union(_names(placeholders), _names(op for op in ops if op.type in BATCH_OPS)) - settings_in(runs)


def _weights(graph: Any) -> set[Any]:
    """The ops of the trainable variables and of their moving averages. An inference script may have none marked."""
    variables = graph.get_collection("variables")
    trainable = {variable.op.name for variable in graph.get_collection("trainable_variables") or variables}
    return {variable.op for variable in variables if variable.op.name.replace(AVERAGE_SUFFIX, "") in trainable}
