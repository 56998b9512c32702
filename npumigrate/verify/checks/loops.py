"""Checks a program whose device trains several steps in one call. Python can then save only between the calls."""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.execution import events
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import location
from npumigrate.terminal import listed, plural
from npumigrate.verify.recording import Recording

_STEPS_SHOWN = 6


def check_loops(migrated: Recording, reference: Recording | None, asked_length: int | None) -> Iterator[RunFinding]:
    if asked_length and not migrated.loop_lengths:
        message = f"--loop-offload {asked_length} was given, but no training step of this run loops on the device."
        remedy = "The migration's report, or the script's log, says what stands in the way."
        yield RunFinding("loop-not-used", "warning", message, remedy)
    if not (reference and migrated.loop_lengths):
        return
    expected, seen = reference.checkpoint_steps, migrated.checkpoint_steps
    # Runs of different lengths are reported already.
    if expected != seen and reference.last_step == migrated.last_step:
        message = f"The migrated script saves {_saves(seen)}, and the reference {_saves(expected)}."
        remedy = "Choose a loop length that divides the interval between checkpoints."
        loop = next(run for run in migrated.outcome.events(events.DEVICE_LOOP) if run["loops"])
        yield RunFinding("checkpoint-steps-differ", "error", message, remedy, location(loop))


def passed_loop_checks(migrated: Recording, reference: Recording | None) -> Iterator[str]:
    if not migrated.loop_lengths:
        return
    lengths = " or ".join(map(str, migrated.loop_lengths))
    yield f"Loop offload is set up: one call trains {lengths} steps."
    steps = migrated.checkpoint_steps
    if reference and steps and steps == reference.checkpoint_steps:
        yield f"Both runs save {_saves(steps)}."


def _saves(steps: list[int]) -> str:
    if not steps:
        return "no checkpoint"
    after = "step" if len(steps) == 1 else "steps"
    return f"{plural(len(steps), 'checkpoint')}, after {after} {listed([str(step) for step in steps], _STEPS_SHOWN)}"
