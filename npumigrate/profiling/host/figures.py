"""Turns the records of a profiled script into figures for a mean step."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from npumigrate.execution.events import HOST_FUNCTIONS, HOST_STEP, HasStack, HostFunctions, HostStep
from npumigrate.execution.records import Location, Outcome
from npumigrate.profiling.host.sources import statement_at

Stack = tuple[Location, ...]
# cProfile's cost is an estimate, so no more than this share of a time is taken off for it.
_LARGEST_OVERHEAD_SHARE = 0.9
# The user's code, the Python side of TensorFlow, and waiting for a thread or process.
ON_HOST = ("python", "framework", "waiting")
# Making input for tf.data, Keras or a queue, and any other work.
ON_OTHER_THREADS = ("input", "background")


class Sample(NamedTuple):
    # The user's lines, outermost first.
    stack: Stack
    # One of ON_HOST or ON_OTHER_THREADS, or a kind of run ("preparation", "other").
    kind: str
    seconds: float


@dataclass(frozen=True)
class TimedStep:
    # In seconds. The first three are inside TensorFlow.
    training: float
    preparation: float
    other: float
    host: float
    # What Python takes to make the step's input in other threads or processes. It overlaps with the four above.
    input: float
    # Where the training run was called from.
    stack: Stack
    samples: list[Sample]
    record: HostStep

    @property
    def seconds(self) -> float:
        return self.training + self.preparation + self.other + self.host

    def loop_depth(self, stack: Stack) -> int:
        """How many frames a stack shares with that of the training call. The next frame is in the training loop."""
        for depth, (frame, training_frame) in enumerate(zip(stack, self.stack, strict=False)):
            if frame != training_frame:
                return depth
        return min(len(stack), len(self.stack))


class LineCost(NamedTuple):
    where: Location
    # The statement of the training loop that led to it, which may be the line itself.
    statement: Location
    # With the libraries that it calls, but without the user's other lines.
    seconds: float


class FunctionCost(NamedTuple):
    where: Location
    name: str
    calls: float
    seconds: float


@dataclass(frozen=True)
class HostProfile:
    warmup: list[TimedStep]
    steps: list[TimedStep]
    # By cProfile, for each step that it watched, the costliest first.
    functions: list[FunctionCost]
    stats_file: Path | None

    def mean(self, part: str) -> float:
        """The mean over the steps. `part` is the name of one of a step's times."""
        return fmean(getattr(step, part) for step in self.steps)

    @cached_property
    def batch_size(self) -> int | None:
        sizes = Counter(step.record["batch"] for step in self.steps if step.record["batch"])
        return max(sizes, key=lambda size: (sizes[size], size), default=None)

    @property
    def samples_per_second(self) -> float | None:
        samples = fmean(step.record["batch"] or 0 for step in self.steps)
        return samples / self.mean("seconds") if samples else None

    @property
    def max_speedup(self) -> float:
        """The speed-up if running the model took no time. Preparing data and making input stay on the host."""
        return self.mean("seconds") / max(self.mean("host") + self.mean("preparation"), self.input_seconds)

    @property
    def input_seconds(self) -> float:
        return min(self.mean("input"), self.mean("seconds"))

    def lines(self, background: bool = False) -> list[LineCost]:
        """The user's lines with their time in a mean step, the costliest first."""
        seconds: dict[tuple[Location, Location], float] = defaultdict(float)
        for step in self.steps:
            for stack, kind, time in step.samples:
                if stack and (kind in ON_OTHER_THREADS) == background:
                    statement = stack[min(step.loop_depth(stack), len(stack) - 1)]
                    seconds[stack[-1], statement] += time / len(self.steps)
        return sorted((LineCost(*key, time) for key, time in seconds.items()), key=lambda line: -line.seconds)


def stack_of(record: HasStack) -> Stack:
    return tuple(statement_at(*frame) for frame in record["stack"])


def host_profile(outcome: Outcome) -> HostProfile | None:
    """The profile of the process that trained longest. None if no step came after the warm-up."""
    pids = Counter(record["pid"] for record in outcome.events(HOST_STEP) if not record["warmup"])
    if not pids:
        return None
    pid = pids.most_common(1)[0][0]
    records = [record for record in outcome.events(HOST_STEP) if record["pid"] == pid]
    measured = [record for record in records if not record["warmup"]]
    overhead = _profiler_overhead(measured)
    ending = next((record for record in outcome.events(HOST_FUNCTIONS) if record["pid"] == pid), None)
    return HostProfile(
        warmup=[_step(record, {}) for record in records if record["warmup"]],
        steps=[_step(record, overhead if record["profiled"] else {}) for record in measured],
        functions=_functions(ending, sum(record["profiled"] for record in measured)) if ending else [],
        stats_file=Path(ending["file"]) if ending else None,
    )


def _profiler_overhead(records: list[HostStep]) -> dict[str, float]:
    """The seconds that cProfile adds to each part of a usual step. It is off during the training run."""
    watched = [record for record in records if record["profiled"]]
    plain = [record for record in records if not record["profiled"]]
    if not watched:
        return {}

    def usual(half: list[HostStep], part: str) -> float:
        return float(median(record["seconds"].get(part, 0.0) for record in half))

    parts = ("preparation", "other", "python")
    return {part: max(0.0, usual(watched, part) - usual(plain, part)) for part in parts}


def _step(record: HostStep, overhead: dict[str, float]) -> TimedStep:
    def seconds(part: str) -> float:
        measured = record["seconds"].get(part, 0.0)
        return measured - min(overhead.get(part, 0.0), measured * _LARGEST_OVERHEAD_SHARE)

    host = seconds("python")
    parts = seconds("training"), seconds("preparation"), seconds("other"), host
    # Other threads keep working during the profiler's own time, which is not in the step.
    in_step = min(1, sum(parts) / record["elapsed"])
    step = TimedStep(*parts, record["input"] * in_step, stack_of(record), [], record)
    samples = [Sample(stack_of(sample), sample["kind"], sample["seconds"]) for sample in record["samples"]]
    # The samples say where the time went, and the clock says how much there was.
    for kinds, whole in ((ON_HOST, host), (("preparation",), step.preparation), (("other",), step.other)):
        chosen = [sample for sample in samples if sample.kind in kinds]
        step.samples.extend(_scaled(chosen, whole / (sum(sample.seconds for sample in chosen) or 1)))
    step.samples.extend(_scaled([sample for sample in samples if sample.kind in ON_OTHER_THREADS], in_step))
    return step


def _scaled(samples: list[Sample], factor: float) -> list[Sample]:
    return [sample._replace(seconds=sample.seconds * factor) for sample in samples]


def _functions(record: HostFunctions, steps: int) -> list[FunctionCost]:
    functions = (
        FunctionCost(Location(*item["where"]), item["name"], item["calls"] / steps, item["seconds"] / steps)
        for item in record["functions"]
    )
    return sorted(functions, key=lambda function: -function.seconds)
