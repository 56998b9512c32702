"""The records that simulator/probes/exporting/ writes."""

from __future__ import annotations

from typing import TypedDict

from npumigrate.execution.events import Event, Located, Record
from npumigrate.execution.findings import Severity


class Tensor(Located):
    name: str
    # What the script calls it.
    label: str
    dtype: str
    # None for what the graph does not know.
    shape: list[int | None] | None


class Input(Tensor):
    # A shape with which the frozen graph has run.
    fixed_shape: list[int]


class Switch(Tensor):
    value: bool | int | float | str


class Fp16Figures(TypedDict):
    """A figure is None where it has no meaning, such as an accuracy without labels."""

    difference: float | None
    overflows: bool
    agreement: float | None
    accuracy: float | None
    accuracy_fp16: float | None


class Output(Tensor):
    # The largest between the frozen graph and the script's own. None if it has no size, as with other shapes.
    difference: float | None
    agrees: bool
    fp16: Fp16Figures


class OpType(Located):
    type: str
    random: bool
    # True if it reads strings.
    text: bool


class Note(Located):
    rule: str
    severity: Severity
    message: str
    remedy: str


class Exported(Record):
    # "Session", "Estimator" or "Keras".
    kind: str
    inputs: list[Input]
    outputs: list[Output]
    switches: list[Switch]
    dropouts: int
    weights: int
    ops: list[OpType]
    batches: int
    evaluation_batches: int
    samples: int
    notes: list[Note]


class Refused(Record, Located):
    message: str
    # True if the checkpoint does not fit the script's model.
    is_mismatch: bool
    # The tensors that could be named with --outputs.
    candidates: list[Tensor]


EXPORTED = Event[Exported]("exported")
REFUSED = Event[Refused]("export-refused")
