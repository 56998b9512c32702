"""Reports values that do not fit the type in which a device computes them, outside matrix work."""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.execution import events
from npumigrate.execution.events import Event, Located, Record
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import Location, Outcome, location

# Which ops each precision mode lowers to fp16, besides matrix work: all, or those that follow matrix work.
LOWERED = {
    **dict.fromkeys(("force_fp16", "fp16"), "all"),
    **dict.fromkeys(("allow_mix_precision", "allow_mix_precision_fp16", "mixed_float16"), "following"),
}
_KEEP_IN_FP32 = "Or build this op inside `with npu_scope.keep_dtype_scope():`."


class OutOfRange(Record, Located):
    """The first value of an op that does not fit its type on a device, from the probe "ranges"."""

    op: str
    type: str
    value: float
    gradient: bool


BEYOND_FP16 = Event[OutOfRange]("beyond-fp16")
BELOW_FP16 = Event[OutOfRange]("below-fp16")
UINT8_OVERFLOW = Event[OutOfRange]("uint8-overflow")
# A run has a uint8 sum. From the probe "constructs".
UINT8_SUM = Event[Record]("uint8-sum")


def has_uint8_sums(outcome: Outcome) -> bool:
    return bool(outcome.events(UINT8_SUM))


def check_ranges(outcome: Outcome, mode: str) -> Iterator[RunFinding]:
    yield from _beyond_fp16(outcome, mode)
    for where, record in _first_by_line(outcome.events(BELOW_FP16)).items():
        message = (
            f"{record['type']} {record['op']} gets {record['value']:.3g}, and {mode} runs it in fp16, "
            "where that is zero. The result is then infinite or NaN."
        )
        remedy = f"Use an epsilon of about 1e-4. {_KEEP_IN_FP32}"
        yield RunFinding("fp16-underflow", "warning", message, remedy, where)
    for where, record in _first_by_line(outcome.events(UINT8_OVERFLOW)).items():
        value = record["value"]
        message = (
            f"The uint8 {record['type']} {record['op']} reaches {value}. A CPU wraps that around to {value % 256}, "
            f"and an NPU stops at {255 if value > 0 else 0}, so the results would differ."
        )
        remedy = "Cast to int32 or float32 first. If you want it to wrap around, add % 256."
        yield RunFinding("uint8-saturation", "warning", message, remedy, where)


def _first_by_line(records: list[OutOfRange]) -> dict[Location | None, OutOfRange]:
    first: dict[Location | None, OutOfRange] = {}
    for record in records:
        first.setdefault(location(record), record)
    return first


def _beyond_fp16(outcome: Outcome, mode: str) -> Iterator[RunFinding]:
    # A scaled gradient may overflow on purpose. The steps that it costs have a finding of their own.
    is_scale_adjusted = bool(outcome.events(events.DYNAMIC_LOSS_SCALE) or outcome.events(events.SKIPPED_STEP))
    reported: set[Location | None] = {location(record) for record in outcome.events(events.OVERFLOW)}
    lowers = "runs" if LOWERED.get(mode) == "all" else "may run"
    for record in outcome.events(BEYOND_FP16):
        where = location(record)
        if where in reported or (record["gradient"] and is_scale_adjusted):
            continue
        reported.add(where)
        message = (
            f"{record['type']} {record['op']} works with {record['value']:.3g}, and {mode} {lowers} it in fp16, "
            "whose largest value is 65504. It becomes infinite, or 65504 on a first-generation Ascend 910."
        )
        remedy = f"Use a smaller value: 1e4 is enough for a mask. {_KEEP_IN_FP32}"
        if record["gradient"]:
            remedy = "This is a gradient. Use a smaller loss scale, or --precision force_fp32."
        yield RunFinding("fp16-overflow", "warning", message, remedy, where)
