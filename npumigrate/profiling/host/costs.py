"""How much of a step goes to loading, to other threads, or to one statement, and whether that matters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from statistics import fmean

from npumigrate.execution.records import Location
from npumigrate.profiling.advice import Advice, duration
from npumigrate.profiling.host.figures import ON_OTHER_THREADS, Sample, Stack, TimedStep

LEAST_SECONDS = 0.002
_LEAST_SHARE = 0.10
BUSY_THREAD_SHARE = 0.50


class Cost:
    """The time in a mean step of the samples for which `counts` is true."""

    def __init__(self, steps: list[TimedStep], counts: Callable[[Sample, TimedStep], bool]) -> None:
        self._samples = [sample for step in steps for sample in step.samples if counts(sample, step)]
        self._seconds = sum(sample.seconds for sample in self._samples) / len(steps)
        self._share = self._seconds / fmean(step.seconds for step in steps)
        # Another thread's work overlaps with training, until the device gets faster than it.
        overlaps = all(sample.kind in ON_OTHER_THREADS for sample in self._samples)
        self._limit = BUSY_THREAD_SHARE if overlaps else _LEAST_SHARE

    @property
    def matters(self) -> bool:
        return self._seconds > LEAST_SECONDS and self._share > self._limit

    def __str__(self) -> str:
        return f"{duration(self._seconds * 1e6)} a step ({self._share:.0%})"

    def advice(self, rule: str, message: str, remedy: str, where: Location | None = None) -> Advice:
        """Advice about this cost. It points at the costliest line, unless `where` is given."""
        threshold = f"over {self._limit:.0%} of a step and {LEAST_SECONDS * 1000:g} ms"
        where = where or self.costliest_line()
        return Advice(rule, "warning", message, remedy, where, threshold=threshold, threshold_source="npumigrate")

    def costliest_line(self) -> Location | None:
        seconds: dict[Location, float] = defaultdict(float)
        for sample in self._samples:
            if sample.stack:
                seconds[sample.stack[-1]] += sample.seconds
        return max(seconds, key=lambda line: seconds[line], default=None)


def loads(sample: Sample, step: TimedStep) -> bool:
    """Whether a sample is of making the batch. In the training loop, that is the code above the training call."""
    if sample.kind != "python":
        return sample.kind == "preparation"
    depth = step.loop_depth(sample.stack)
    if depth == len(sample.stack):
        return False
    return depth == len(step.stack) or sample.stack[depth].line < step.stack[depth].line


def in_background(sample: Sample, step: TimedStep) -> bool:
    return sample.kind in ON_OTHER_THREADS


def makes_input(sample: Sample, step: TimedStep) -> bool:
    return sample.kind == "input"


def waits(sample: Sample, step: TimedStep) -> bool:
    return sample.kind == "waiting"


def does_other_work(sample: Sample, step: TimedStep) -> bool:
    return sample.kind in ("python", "framework") and sample.stack != step.stack and not loads(sample, step)


def cost_of_read(stack: Stack, background: bool, steps: list[TimedStep]) -> Cost:
    """The cost of the whole loop statement that reads a file, since decoding takes longer than opening."""
    statement = stack[: steps[-1].loop_depth(stack) + 1]
    if statement != stack:
        return Cost(steps, lambda sample, _: sample.stack[: len(statement)] == statement)
    # The file is opened in the loop itself, so the lines after that one decode it.
    return Cost(steps, in_background if background else loads)
