"""What a precision mode asks for, and what rounding through it did to a run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import Outcome, Record, location
from npumigrate.verify.trace import Series, Trace, paired

# What a first-generation Ascend 910 does when the script sets no mode.
DEFAULT_MODE = "allow_fp32_to_fp16"
_FULL_PRECISION = ("force_fp32", "must_keep_origin_dtype", "origin")
# Shares of a tensor's magnitude. Counting values instead raises false alarms.
_NEARLY_ALL, _MUCH = 0.9, 0.25
_MOST_TENSORS = 3
_STEPS_TO_JUDGE_A_STALL = 10
_SCALE_THE_LOSS = "Scale the loss: --loss-scale dynamic, or a fixed --loss-scale 32768."
_KEEP_VALUES_SMALL = "Normalise the input, start with smaller weights, or use --precision force_fp32."


@dataclass(frozen=True)
class Rounding:
    mode: str
    dtype: str
    outputs: bool

    @property
    def name(self) -> str:
        return "bf16" if self.dtype == "bfloat16" else "fp16"


def precision_mode(outcome: Outcome) -> str:
    """That of the first session that sets one: a device reads it once for the process."""
    modes = (
        session.options.get(key) for session in outcome.sessions for key in ("precision_mode", "precision_mode_v2")
    )
    return next((mode for mode in modes if mode and isinstance(mode, str)), DEFAULT_MODE)


def rounding_for(mode: str) -> Rounding | None:
    if mode in _FULL_PRECISION:
        return None
    dtype = "bfloat16" if mode.endswith(("bf16", "bfloat16")) else "float16"
    return Rounding(mode, dtype, outputs=mode != "cube_fp16in_fp32out")


def check_precision(exact: Trace, rounded: Trace, rounding: Rounding) -> Iterator[RunFinding]:
    overflows = rounded.outcome.events("overflow")
    if (broken := rounded.first_not_finite()) and not exact.first_not_finite():
        message = f"In {rounding.name}, {broken[1]} becomes NaN or infinite at step {broken[0]}. In fp32 it does not."
        yield RunFinding(
            "fp16-nan", "error", message, _KEEP_VALUES_SMALL, location(overflows[0]) if overflows else None
        )
    if overflows:
        yield _overflow(overflows)
    skipped = len(rounded.outcome.events("skipped-step"))
    if skipped:
        yield _skipping(skipped, rounded)
    sites = [site for record in rounded.outcome.events("rounding") for site in record["sites"]]
    yield from _underflows(sites)
    if not (skipped or broken):
        yield from _stalls(exact, rounded, rounding)


def _overflow(overflows: list[Record]) -> RunFinding:
    tensors = {record["tensor"]: record["largest"] for record in overflows}
    named = [f"{tensor} ({largest:.3g})" for tensor, largest in tensors.items()]
    message = f"From step {overflows[0]['step']}, values exceed fp16's largest, 65504, in {_some(named)}."
    remedy = "Use a smaller loss scale, or --loss-scale dynamic." if overflows[0]["gradient"] else _KEEP_VALUES_SMALL
    return RunFinding("fp16-overflow", "warning", message, remedy, location(overflows[0]))


def _skipping(skipped: int, rounded: Trace) -> RunFinding:
    steps = len(rounded.steps)
    message = f"Loss scaling skipped {skipped} of {steps} updates, because their gradients overflowed."
    if rounded.outcome.events("dynamic-loss-scale"):
        message += " A dynamic scale starts too high on purpose, and falls until they fit."
        remedy = "No update was made in fp16 yet. Give more --steps to see it train." if skipped >= steps else ""
        return RunFinding("loss-scale-skips", "warning" if remedy else "note", message, remedy)
    remedy = "Use a smaller scale, or --loss-scale dynamic."
    return RunFinding("loss-scale-skips", "error" if skipped >= steps else "warning", message, remedy)


def _underflows(sites: list[Record]) -> Iterator[RunFinding]:
    def share(site: Record) -> float:
        return float(site["lost"] / site["total"]) if site["total"] else 0.0

    def listed(found: list[Record]) -> str:
        worst = {site["tensor"]: share(site) for site in sorted(found, key=share, reverse=True)}
        return _some([f"{tensor} ({lost:.0%})" for tensor, lost in worst.items()])

    flushed = [site for site in sites if site["gradient"] and share(site) >= _NEARLY_ALL]
    # What is lost on one path to an earlier layer is harmless where another, such as a skip connection, gets there.
    starved = [site for site in sites if site["trains"] and (site in flushed or (site["ran"] and not site["total"]))]
    if flushed and starved:
        weights = _some(list(dict.fromkeys(site["trains"] for site in starved)))
        message = f"fp16 flushes nearly all of the gradient of {weights} to zero. It is lost in {listed(flushed)}."
        yield RunFinding("fp16-vanishing", "error", message, _SCALE_THE_LOSS, location(max(starved, key=share)))
    elif harmed := [site for site in sites if share(site) >= _MUCH]:
        worst = max(harmed, key=share)
        remedy = _SCALE_THE_LOSS if worst["gradient"] else "Scale these values up, or use --precision force_fp32."
        message = f"Every weight still gets a gradient, but fp16 flushes much of these to zero: {listed(harmed)}."
        yield RunFinding("fp16-underflow", "warning", message, remedy, location(worst))


def _some(items: list[str]) -> str:
    more = len(items) - _MOST_TENSORS
    return ", ".join(items[:_MOST_TENSORS]) + (f" and {more} more" if more > 0 else "")


def _stalls(exact: Trace, rounded: Trace, rounding: Rounding) -> Iterator[RunFinding]:
    """Only against fp32, because a healthy net's loss may barely move at first."""
    for ours, theirs in paired(exact, rounded):
        if ours.is_loss and min(len(ours.numbers), len(theirs.numbers)) >= _STEPS_TO_JUDGE_A_STALL:
            expected, seen = _fall(ours), _fall(theirs)
            if expected > 0.05 and seen < expected / 4:
                message = f"{ours.label} falls by {expected:.0%} in fp32, but by {seen:.0%} in {rounding.name}."
                yield RunFinding("fp16-stall", "warning", message, _SCALE_THE_LOSS)


def _fall(series: Series) -> float:
    numbers = list(series.curve.values())
    start, end = fmean(numbers[: len(numbers) // 3]), fmean(numbers[-(len(numbers) // 3) :])
    return (start - end) / abs(start) if start else 0.0
