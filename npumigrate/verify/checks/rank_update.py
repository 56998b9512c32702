"""Checks that a job updates its variables as one process does that averages the gradients of the ranks' batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from npumigrate.execution import events
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import location
from npumigrate.terminal import listed
from npumigrate.verify.recording import Recording, checksums

# A share of the update. Sums in another order stay far below it, and clipping at the wrong place far above.
UPDATE_TOLERANCE = 1e-3
# A variable that moves less than this share of the mean may get only rounding errors as its gradient.
_NEGLIGIBLE = 0.01
_REMEDY = "Take the mean of the gradients, not their sum. Clip after that, and do not divide the loss by the ranks."
_UNDER_A_STRATEGY = "A strategy clips each replica's gradients and adds up a summed loss, as it did on GPUs."


def steps_to_replay(ranks: Sequence[Recording]) -> list[dict[str, Any]]:
    """The options of the probe "step_replay"."""
    captured = zip(*(rank.outcome.events(events.STEP_CAPTURED) for rank in ranks), strict=False)
    return [
        {"step": records[0]["step"], "train_op": records[0]["train_op"], "files": [it["file"] for it in records]}
        for records in captured
    ]


def replayed_steps(replay: Recording) -> list[events.ReplayedStep]:
    return [record for record in replay.outcome.events(events.STEP_REPLAYED) if not record["obstacle"]]


def check_update(ranks: Sequence[Recording], replay: Recording, has_strategy: bool) -> Iterator[RunFinding]:
    """Yields nothing if every captured step was repeated, with the same result."""
    for record in replayed_steps(replay):
        if difference := _difference(record, len(ranks)):
            if has_strategy:
                yield RunFinding("update-differs", "warning", difference, _UNDER_A_STRATEGY, location(record))
            else:
                yield RunFinding("update-differs", "error", difference, _REMEDY, location(record))
            return
    records = {record["step"]: record for record in replay.outcome.events(events.STEP_REPLAYED)}
    for step in (captured["step"] for captured in steps_to_replay(ranks)):
        reason = records[step]["obstacle"] if step in records else "one process did not reach its train op"
        if reason:
            message = f"Step {step} of the job could not be repeated in one process, because {reason}."
            yield RunFinding("update-not-checked", "warning", message)
            return


def _difference(record: events.ReplayedStep, count: int) -> str | None:
    variables = record["variables"]
    smallest = _NEGLIGIBLE * fmean([expected for expected, _, _ in variables.values()] or [0])
    wrong = [name for name, (expected, gap, _) in variables.items() if gap > UPDATE_TOLERANCE * max(expected, smallest)]
    if not wrong:
        return None
    expected, gap, seen = variables[wrong[0]]
    sizes = f"{wrong[0]} moves by {seen:.3g} in the job and by {expected:.3g} in one process, and ends {gap:.3g} away"
    return (
        f"At step {record['step']}, the job's update is not that of one process that averages the {count} batches. "
        f"It differs in {listed(wrong)}. On average, {sizes}."
    )


def natural_differences(ranks: Sequence[Recording], replay: Recording) -> Iterator[RunFinding]:
    """Report why a correct job still trains in another way than one device would on the global batch."""
    records, count = replayed_steps(replay), len(ranks)
    if summed := next((record for record in records if record["sums"]), None):
        message = (
            "The loss is a sum over the batch. The ranks average their sums, "
            f"so the gradient is {count} times smaller than that of the global batch on one device."
        )
        remedy = "Take the mean over the batch, or review the learning rate. Adam and RMSProp hardly notice the scale."
        yield RunFinding("summed-loss", "warning", message, remedy, location(summed))
    own_state = _own_state(ranks)
    if own_state or any(record["batch_norm"] for record in records):
        message = "Batch norm uses only the samples of its own rank, so it differs from one device on the global batch."
        if own_state:
            message += f" The ranks end with different {listed(own_state)}, and rank 0's are saved."
        yield RunFinding("batch-norm", "note", message, "Keep each rank's batch large enough for stable statistics.")


def _own_state(ranks: Sequence[Recording]) -> list[str]:
    """The moving averages that differ between the first two ranks after some step."""
    names = []
    for ours, theirs in zip(ranks[0].variables.values(), ranks[1].variables.values(), strict=False):
        other = checksums(theirs["state"])
        names += [name for name, checksum in checksums(ours["state"]).items() if other.get(name) != checksum]
    return [name for name in dict.fromkeys(names) if "moving" in name.lower()]
