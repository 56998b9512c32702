"""Chooses the rounding for a precision mode, and checks what that rounding did to a run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from npumigrate.execution import events
from npumigrate.execution.events import Overflow, RoundedTensor, RoundingTotals
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import Outcome, location
from npumigrate.terminal import listed
from npumigrate.verify.comparison import have_the_same_start
from npumigrate.verify.recording import Recording, Series, paired

# What a first-generation Ascend 910 does when the script sets no mode.
DEFAULT_MODE = "allow_fp32_to_fp16"
_FULL_PRECISION = ("force_fp32", "must_keep_origin_dtype", "origin")
# Shares of a tensor's magnitude. Counting values instead raises false alarms.
_NEARLY_ALL = 0.9
_MUCH = 0.25
_STEPS_TO_JUDGE_A_STALL = 10
_CLEAR_FALL_OF_LOSS = 0.05
# A share of the loss. One rounding to fp16 is off by 0.05% at most.
_CLEAR_DRIFT = 0.04
# The first update must open at least this share of the gap that an average update adds.
_STEADY_START = 0.25
_FEWEST_STEPS_OF_A_DRIFT = 5
# In a longer run, rounding errors grow until even a healthy net takes another path.
_MOST_STEPS_OF_A_DRIFT = 20
_KEEP_VALUES_SMALL = "Normalise the input, start with smaller weights, or use --precision force_fp32."


@dataclass(frozen=True)
class Rounding:
    dtype: str
    # Whether the results of matrix ops are rounded, as well as their inputs.
    outputs: bool

    @property
    def name(self) -> str:
        return "bf16" if self.dtype == "bfloat16" else "fp16"


def precision_mode(outcome: Outcome) -> str:
    """Return the mode of the first session that sets one. A device reads it once for each process."""
    for session in outcome.sessions:
        for key in ("precision_mode", "precision_mode_v2"):
            mode = session.options.get(key)
            if mode and isinstance(mode, str):
                return mode
    return DEFAULT_MODE


def rounding_for(mode: str) -> Rounding | None:
    if mode in _FULL_PRECISION:
        return None
    dtype = "bfloat16" if mode.endswith(("bf16", "bfloat16")) else "float16"
    return Rounding(dtype, outputs=mode != "cube_fp16in_fp32out")


def check_precision(
    exact: Recording, rounded: Recording, rounding: Rounding, asked_scale: str | None
) -> Iterator[RunFinding]:
    """`asked_scale` is the value of --loss-scale."""
    scale_the_loss = _remedy_for_small_gradients(rounded, rounding, asked_scale)
    overflows = rounded.outcome.events(events.OVERFLOW)
    broken = rounded.first_not_finite()
    if broken and not exact.first_not_finite():
        message = f"In {rounding.name}, {broken.name} becomes NaN or infinite at step {broken.step}."
        where = location(overflows[0]) if overflows else None
        yield RunFinding("fp16-nan", "error", f"{message} In fp32 it does not.", _KEEP_VALUES_SMALL, where)
    if overflows:
        yield _overflow(overflows)
    skipped = len(rounded.outcome.events(events.SKIPPED_STEP))
    if skipped:
        yield _skipping(skipped, rounded)
    yield from _underflows(rounded.outcome.events(events.ROUNDING), scale_the_loss)
    if rounded.outcome.events(events.ROUNDING_CUT_SHORT):
        message = (
            f"The {rounding.name} run was stopped after step {len(rounded.steps)}, because the script runs its net "
            "very often between steps. The later steps were compared only in fp32."
        )
        yield RunFinding("fp16-cut-short", "warning", message, "Give arguments that make it sample or evaluate less.")
    elif not (skipped or broken):
        stalls = list(_stalls(exact, rounded, rounding, scale_the_loss))
        yield from stalls or _drifts(exact, rounded, rounding, scale_the_loss)


def _remedy_for_small_gradients(rounded: Recording, rounding: Rounding, asked_scale: str | None) -> str:
    if rounding.name == "bf16" or asked_scale == "dynamic" or rounded.outcome.events(events.DYNAMIC_LOSS_SCALE):
        return "Keep this work in fp32: --precision force_fp32."
    if asked_scale:
        return "Use a larger loss scale, or a dynamic one."
    return "Scale the loss: --loss-scale dynamic, or a fixed --loss-scale 32768."


def _overflow(overflows: list[Overflow]) -> RunFinding:
    tensors = {record["tensor"]: record["largest"] for record in overflows}
    named = [f"{tensor} ({largest:.3g})" for tensor, largest in tensors.items()]
    message = f"From step {overflows[0]['step']}, values exceed 65504, the largest in fp16, in {listed(named)}."
    remedy = _KEEP_VALUES_SMALL
    if overflows[0]["gradient"]:
        remedy += " If the script scales its loss, use a smaller scale."
    return RunFinding("fp16-overflow", "warning", message, remedy, location(overflows[0]))


def _skipping(skipped: int, rounded: Recording) -> RunFinding:
    steps = len(rounded.steps)
    message = f"Loss scaling skipped {skipped} of {steps} updates, because their gradients overflowed."
    skipped_all = skipped >= steps
    if not rounded.outcome.events(events.DYNAMIC_LOSS_SCALE):
        remedy = "Use a smaller scale, or --loss-scale dynamic."
        return RunFinding("loss-scale-skips", "error" if skipped_all else "warning", message, remedy)
    message += " A dynamic scale starts too high on purpose, and falls until they fit."
    if skipped_all:
        remedy = "No update was made in fp16 yet. Give more --steps to see it train."
        return RunFinding("loss-scale-skips", "warning", message, remedy)
    return RunFinding("loss-scale-skips", "note", message)


def _underflows(totals: list[RoundingTotals], scale_the_loss: str) -> Iterator[RunFinding]:
    whole_run = [tensor for record in totals if record["until_step"] is None for tensor in record["sites"]]
    vanishing = _vanishing(whole_run, "", scale_the_loss)
    for record in totals:
        if record["until_step"] and not vanishing:
            vanishing = _vanishing(record["sites"], f" in the first {record['until_step']} steps", scale_the_loss)
    if vanishing:
        yield vanishing
    elif harmed := [tensor for tensor in whole_run if _lost_share(tensor) >= _MUCH]:
        worst = max(harmed, key=_lost_share)
        remedy = scale_the_loss if worst["gradient"] else "Scale these values up, or use --precision force_fp32."
        message = f"Every weight still gets a gradient, but fp16 rounds much of these to zero: {_worst(harmed)}."
        yield RunFinding("fp16-underflow", "warning", message, remedy, location(worst))


def _vanishing(tensors: list[RoundedTensor], when: str, remedy: str) -> RunFinding | None:
    vanished = [tensor for tensor in tensors if _is_vanished_gradient(tensor)]
    # A lost gradient is harmless if another path, such as a skip connection, still reaches the weight.
    untrained = [tensor for tensor in tensors if _leaves_weight_untrained(tensor)]
    if not (vanished and untrained):
        return None
    weights = listed(list(dict.fromkeys(str(tensor["trains"]) for tensor in untrained)))
    message = f"fp16 rounds nearly all of the gradient of {weights} to zero{when}. It is lost in {_worst(vanished)}."
    return RunFinding("fp16-vanishing", "error", message, remedy, location(max(untrained, key=_lost_share)))


def _lost_share(tensor: RoundedTensor) -> float:
    return tensor["lost"] / tensor["total"] if tensor["total"] else 0.0


def _is_vanished_gradient(tensor: RoundedTensor) -> bool:
    return tensor["gradient"] and _lost_share(tensor) >= _NEARLY_ALL


def _leaves_weight_untrained(tensor: RoundedTensor) -> bool:
    was_already_zero = tensor["ran"] and not tensor["total"]
    return bool(tensor["trains"]) and (was_already_zero or _is_vanished_gradient(tensor))


def _worst(tensors: list[RoundedTensor]) -> str:
    shares = {tensor["tensor"]: _lost_share(tensor) for tensor in sorted(tensors, key=_lost_share, reverse=True)}
    return listed([f"{name} ({share:.0%})" for name, share in shares.items()])


def _stalls(exact: Recording, rounded: Recording, rounding: Rounding, remedy: str) -> Iterator[RunFinding]:
    """Compare with the fp32 run, because the loss of a correct model may also fall slowly at first."""
    for ours, theirs in paired(exact, rounded):
        if ours.is_loss and min(len(ours.numbers), len(theirs.numbers)) >= _STEPS_TO_JUDGE_A_STALL:
            expected, seen = _fall(ours), _fall(theirs)
            if expected > _CLEAR_FALL_OF_LOSS and seen < expected / 4:
                message = f"{ours.label} falls by {expected:.0%} in fp32, but by {seen:.0%} in {rounding.name}."
                yield RunFinding("fp16-stall", "warning", message, remedy)


def _drifts(exact: Recording, rounded: Recording, rounding: Rounding, remedy: str) -> Iterator[RunFinding]:
    if not have_the_same_start(exact, rounded):
        return
    for ours, theirs in paired(exact, rounded):
        expected, seen = ours.curve, theirs.curve
        steps = sorted(expected.keys() & seen.keys())[:_MOST_STEPS_OF_A_DRIFT]
        if not (ours.is_loss and ours.training):
            continue
        count = steps_until_drift([expected[step] for step in steps], [seen[step] for step in steps])
        if count:
            step = steps[count - 1]
            message = (
                f"In {rounding.name}, {ours.label} moves steadily away from its fp32 value. "
                f"At step {step} it is {seen[step]:.5g}, and {expected[step]:.5g} in fp32."
            )
            yield RunFinding("fp16-drift", "warning", message, remedy)


def steps_until_drift(expected: Sequence[float], seen: Sequence[float]) -> int | None:
    """Return after how many steps a loss has clearly left the expected one, or None if it has not.

    A fault in the arithmetic shows from the first update on, and always on the same side. In a healthy net the gap
    starts tiny, and often changes its sign.
    """
    gaps = [value - expected_value for expected_value, value in zip(expected, seen, strict=True)]
    for count in range(_FEWEST_STEPS_OF_A_DRIFT, len(gaps) + 1):
        # The first loss is computed before any update.
        after_updates = gaps[1:count]
        if min(after_updates) <= 0 <= max(after_updates):
            return None
        size = fmean(abs(value) for value in expected[:count])
        first, last = abs(after_updates[0]), abs(after_updates[-1])
        if last >= _CLEAR_DRIFT * size and first >= _STEADY_START * last / len(after_updates):
            return count
    return None


def _fall(series: Series) -> float:
    """The share by which the mean falls from the first third of the steps to the last third."""
    numbers = list(series.curve.values())
    third = len(numbers) // 3
    start, end = fmean(numbers[:third]), fmean(numbers[-third:])
    return (start - end) / abs(start) if start else 0.0
