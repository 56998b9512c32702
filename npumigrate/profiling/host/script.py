"""Runs a script with the host profiler, and says how it ended."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from npumigrate.errors import NpumigrateError
from npumigrate.execution.endings import crash_remedy, describe_status
from npumigrate.execution.events import Record
from npumigrate.execution.launch import Launch, launch, scratch_folder
from npumigrate.execution.records import Outcome
from npumigrate.execution.runtime import Runtime
from npumigrate.profiling.host.figures import HostProfile, host_profile
from npumigrate.terminal import plural

_STDERR_LINES = 12
_FEW_STEPS = 10


@dataclass(frozen=True)
class ScriptProfile:
    profile: HostProfile
    notes: list[str]
    # Why the command fails although there are figures. Empty if it succeeds.
    failure: str


def profile_script(
    runtime: Runtime, script: Launch, warmup: int, save: Path | None, on_record: Callable[[Record], None]
) -> ScriptProfile:
    with scratch_folder() as folder:
        probes = {"host_profile": {"warmup": warmup, "folder": str(folder)}}
        outcome = launch(runtime, replace(script, probes=probes), on_record)
        profile = host_profile(outcome)
        if not profile:
            raise NpumigrateError(_crash(outcome) or _too_short(outcome, warmup))
        notes, failure = _notes(outcome, profile), _crash(outcome)
        if save and profile.stats_file:
            shutil.copyfile(profile.stats_file, save)
            notes.append(f"Saved cProfile's figures. To browse them: python -m pstats {save}")
        elif save:
            failure = failure or f"{save} was not written: the run must end by itself, 2 steps past the warm-up"
    return ScriptProfile(profile, notes, failure)


def _crash(outcome: Outcome) -> str:
    if outcome.timed_out or not outcome.status:
        return ""
    output = ["  " + line for line in outcome.stderr.rstrip().splitlines()[-_STDERR_LINES:]]
    title = f"the script {describe_status(outcome.status)} after {plural(outcome.steps, 'training step')}"
    return "\n".join([title + (":" if output else ""), *output, crash_remedy(outcome)]).rstrip()


def _too_short(outcome: Outcome, warmup: int) -> str:
    steps = plural(outcome.steps, "training step")
    if outcome.timed_out:
        return f"the timeout came after {steps}, before the warm-up was over. Raise --timeout."
    if not outcome.steps:
        return (
            "the script ended without a training step: no session ran an optimizer. "
            "If it needs arguments to train, give them after --."
        )
    return f"the script ended after {steps}, and the warm-up takes {warmup}. Train longer, or lower --warmup."


def _notes(outcome: Outcome, profile: HostProfile) -> list[str]:
    notes = []
    if outcome.timed_out:
        notes.append(f"The timeout ended the run after {plural(outcome.steps, 'training step')}.")
    if len(profile.steps) < _FEW_STEPS:
        notes.append(f"With only {plural(len(profile.steps), 'step')} measured, the figures are rough.")
    if not all(step.record["fed"] for step in profile.steps):
        notes.append(
            "Input comes from tf.data or a queue, and waiting for it is shown as training time. The most that a "
            "device could gain allows for your Python there, but not for TensorFlow's own input ops."
        )
    if any(sample.kind == "background" for step in profile.steps for sample in step.samples):
        notes.append(
            "Your code also runs on threads that were not seen to make input. If training depends on their work, "
            "a device gains less than is shown."
        )
    return notes
