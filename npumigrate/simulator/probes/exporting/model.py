"""A part of a graph that could be exported, and the refusal that says why it cannot."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Iterable, Sequence

from npumigrate.simulator.graphs import BATCH_OPS
from npumigrate.simulator.locations import origin
from npumigrate.simulator.probes.exporting.seen import SeenRun
from npumigrate.simulator.probes.labels import label_of


@dataclass(frozen=True)
class Output:
    tensor: Any
    # The names under which a run's values may hold the right answers.
    labels: Sequence[str] = ()


@dataclass
class Model:
    # "Session", "Estimator" or "Keras".
    kind: str
    outputs: list[Output]
    runs: list[SeenRun]
    # The Keras models that may be able to load the weights.
    keras_models: list[Any] = field(default_factory=list)
    notes: list[dict[str, Any]] = field(default_factory=list)

    @property
    def graph(self) -> Any:
        return self.outputs[0].tensor.graph

    @property
    def tensors(self) -> list[Any]:
        return [output.tensor for output in self.outputs]

    def note(self, rule: str, severity: str, message: str, remedy: str = "", op: Any = None) -> None:
        where = None if op is None else origin(op)
        self.notes.append({"rule": rule, "severity": severity, "message": message, "remedy": remedy, "where": where})


class Refusal(Exception):
    """`op` has the line that is the cause, and `candidates` are tensors for the user to choose from."""

    def __init__(self, message: str, op: Any = None, candidates: Iterable[Any] = ()) -> None:
        super().__init__(message)
        self.where = None if op is None else origin(op)
        self.candidates = [describe(tensor) for tensor in candidates]


class Mismatch(Refusal):
    """The checkpoint does not hold this model. It may hold another one of the script's."""


def describe(tensor: Any) -> dict[str, Any]:
    return {
        "name": short_name(tensor.name),
        "label": tensor.name if tensor.op.type in BATCH_OPS else label_of(tensor),
        "dtype": tensor.dtype.base_dtype.name,
        "shape": None if tensor.shape.ndims is None else tensor.shape.as_list(),
        "where": origin(tensor.op),
    }


def short_name(name: str) -> str:
    """`logits` for `logits:0`. The name of an op's second output keeps its number."""
    return name[:-2] if name.endswith(":0") else name


def first_line(error: BaseException) -> str:
    text = str(getattr(error, "message", None) or error).strip()
    return f"{type(error).__name__}: {text.splitlines()[0] if text else ''}"
