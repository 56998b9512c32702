"""Where two runs first part ways."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from npumigrate.execution.records import Record
from npumigrate.verify.trace import Series, Trace, paired


@dataclass(frozen=True)
class Difference:
    # Step 0 is before the first update.
    step: int
    # The variable or the metric.
    name: str
    message: str


@dataclass(frozen=True)
class Divergence:
    first: Difference
    first_variable: Difference | None
    # The first step that was given other data, where that is no later.
    first_input: Difference | None


def diverges(reference: Trace, migrated: Trace) -> Divergence | None:
    """Bit for bit."""
    variable = next(_variable_differences(reference, migrated), None)
    values = [found for pair in paired(reference, migrated) for found in _value_differences(*pair)]
    # A step's values come before its update, and an evaluation after it.
    ordered = [
        *(found for found in values if "evaluation" not in found.name),
        *([variable] if variable else []),
        *values,
        *_length_differences(reference, migrated),
    ]
    if not ordered:
        return None
    first = min(ordered, key=lambda found: found.step)
    inputs = (found for found in _input_differences(reference, migrated) if found.step <= first.step)
    return Divergence(first, variable, next(inputs, None))


def beyond_tolerance(reference: Trace, migrated: Trace, tolerance: float) -> Difference | None:
    """By the mean over the run, because single steps of healthy runs stray far."""
    last = len(migrated.steps)
    gaps = {ours.title: _gap(_number_pairs(ours, theirs)) for ours, theirs in paired(reference, migrated)}
    ours, theirs = reference.final_weights, migrated.final_weights
    gaps["the size of the weights"] = _gap((ours[name][1], theirs[name][1]) for name in ours if name in theirs)
    name = max(gaps, key=lambda key: gaps[key])
    if gaps[name] > tolerance:
        message = f"{name} differs from the reference by {gaps[name]:.3g} of its value, on average"
        return Difference(last, name, f"{message}, and the tolerance is {tolerance:g}")
    if len(ours) != len(theirs):
        return Difference(0, "weights", f"the reference trains {len(ours)} variables, and this run {len(theirs)}")
    return next(_length_differences(reference, migrated), None)


def _number_pairs(ours: Series, theirs: Series) -> Iterator[tuple[float, float]]:
    for step, numbers in ours.numbers.items():
        yield from zip(numbers, theirs.numbers.get(step, ()), strict=False)


def _gap(pairs: Iterable[tuple[float, float]]) -> float:
    apart = size = 0.0
    for ours, theirs in pairs:
        if math.isfinite(ours):
            apart += abs(ours - theirs) if math.isfinite(theirs) else math.inf
            size += abs(ours)
    return apart / size if size else apart


def _when(step: int) -> str:
    return f"after step {step}" if step else "before the first step"


def _variable_differences(reference: Trace, migrated: Trace) -> Iterator[Difference]:
    for step in sorted(reference.variables.keys() & migrated.variables.keys()):
        ours, theirs = reference.variables[step], migrated.variables[step]
        for name, mine, other in _paired_weights(ours["weights"], theirs["weights"]):
            if mine != other:
                verb = "differs" if None not in (mine, other) else "is trained by only one of the runs"
                yield Difference(step, name, f"variable {name} {verb} {_when(step)}")
        # Numbered names shift when a variable is added, and only weights have an order to go by.
        same_names = ours["state"].keys() == theirs["state"].keys()
        for name, (digest, _) in ours["state"].items():
            if (same_names or "moving" in name.lower()) and theirs["state"].get(name, [digest])[0] != digest:
                yield Difference(step, name, f"variable {name} differs {_when(step)}")


def _paired_weights(ours: Record, theirs: Record) -> Iterator[tuple[str, int | None, int | None]]:
    if ours.keys() != theirs.keys() and len(ours) == len(theirs):
        theirs = dict(zip(ours, theirs.values(), strict=True))
    for name in {**ours, **theirs}:
        yield name, ours.get(name, [None])[0], theirs.get(name, [None])[0]


def _value_differences(ours: Series, theirs: Series) -> Iterator[Difference]:
    """Only at steps where both have it, because hooks that go by the clock fetch at different ones."""
    steps = sorted(ours.digests.keys() & theirs.digests.keys())
    if (ours.races or theirs.races) and not _differs_throughout(ours, theirs, steps):
        return
    for step in steps:
        mine, other = ours.digests[step], theirs.digests[step]
        if mine == other:
            continue
        when = f"at step {step}" if ours.training else _when(step)
        numbers = zip(ours.numbers.get(step, ()), theirs.numbers.get(step, ()), strict=False)
        if unequal := next(((a, b) for a, b in numbers if a != b), None):
            message = f"{ours.title} is {unequal[1]:.9g} {when}, and {unequal[0]:.9g} in the reference"
        elif len(mine) != len(other):
            message = f"{ours.label} is computed {len(other)} times {when}, and {len(mine)} in the reference"
        else:
            message = f"{ours.title} differs {when}"
        yield Difference(step, ours.title, message)
        return


def _differs_throughout(ours: Series, theirs: Series, steps: list[int]) -> bool:
    """A race would have gone the same way in both runs now and then."""
    return bool(ours.numbers) and len(steps) > 1 and all(ours.digests[step] != theirs.digests[step] for step in steps)


def _length_differences(reference: Trace, migrated: Trace) -> Iterator[Difference]:
    ours, theirs = len(reference.steps), len(migrated.steps)
    if ours != theirs:
        message = f"training ends after step {theirs}, and after step {ours} in the reference"
        yield Difference(min(ours, theirs) + 1, "steps", message)


def _input_differences(reference: Trace, migrated: Trace) -> Iterator[Difference]:
    for ours, theirs in zip(reference.steps, migrated.steps, strict=False):
        for mine, other in zip(ours["inputs"], theirs["inputs"], strict=False):
            name, step = other["name"], ours["step"]
            if mine["shape"] != other["shape"]:
                shapes = f"{other['shape']} at step {step}, and {mine['shape']} in the reference"
                yield Difference(step, name, f"input {name} has the shape {shapes}")
            elif mine["digest"] != other["digest"]:
                yield Difference(step, name, f"input {name} holds other data at step {step}")


def first_short_batch(trace: Trace) -> int | None:
    """The first step whose input has another shape than the first step's."""
    shapes = [[item["shape"] for item in step["inputs"]] for step in trace.steps]
    return next((index + 1 for index, shape in enumerate(shapes) if shape != shapes[0]), None)
