"""Finds the first difference between two runs.

In this module, `expected` comes from the reference and `seen` from the migrated run.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean

from npumigrate.execution.events import Weights
from npumigrate.terminal import listed
from npumigrate.verify.recording import Recording, Series, checksums, paired

# The distance that a weight moves is a difference of nearly equal numbers, so it is far less exact than a loss.
_SMALLEST_LIMIT = 0.1
# Whatever the tolerance, a run that moves its weights half as far does not train alike.
_LARGEST_LIMIT = 0.5
# A weight that moves less than this share of the mean may get only rounding errors as its gradient.
_NEGLIGIBLE = 0.01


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
    # The first step that got different input, if that is not after `first`.
    first_input: Difference | None


def diverges(reference: Recording, migrated: Recording) -> Divergence | None:
    """Compare two runs bit for bit. Return None if they are identical."""
    first_variable = next(_variable_differences(reference, migrated), None)
    in_training, in_evaluation = [], []
    for expected, seen in paired(reference, migrated):
        difference = _value_difference(expected, seen)
        if difference and expected.training:
            in_training.append(difference)
        elif difference:
            in_evaluation.append(difference)
    # This is the order in time within one step, and `min` returns the first of equal items.
    candidates = [*in_training, first_variable, *in_evaluation, _length_difference(reference, migrated)]
    differences = [difference for difference in candidates if difference]
    if not differences:
        return None
    first = min(differences, key=lambda difference: difference.step)
    first_input = next(_input_differences(reference, migrated), None)
    if first_input and first_input.step > first.step:
        first_input = None
    return Divergence(first, first_variable, first_input)


def beyond_tolerance(reference: Recording, migrated: Recording, tolerance: float) -> Difference | None:
    """Compare the means over the whole run, because single steps of correct runs can differ a lot."""
    relative = {}
    for expected, seen in paired(reference, migrated):
        relative[expected.title] = _relative_difference(_number_pairs(expected, seen))
    relative["the size of the weights"] = _relative_difference(_weight_size_pairs(reference, migrated))
    name = max(relative, key=lambda key: relative[key])
    if relative[name] > tolerance:
        message = f"{name} differs from the reference by {relative[name]:.3g} of its value, on average"
        return Difference(migrated.last_step, name, f"{message}, and the tolerance is {tolerance:g}")
    expected_count, seen_count = len(reference.final_weights), len(migrated.final_weights)
    if expected_count != seen_count:
        return Difference(0, "weights", f"the reference trains {expected_count} variables, and this run {seen_count}")
    if difference := _length_difference(reference, migrated):
        return difference
    movement = _movement_difference(reference, migrated, tolerance)
    return Difference(migrated.last_step, "weights", movement) if movement else None


def _movement_difference(reference: Recording, migrated: Recording, tolerance: float) -> str | None:
    """Say how the weights moved differently, or return None if they moved alike.

    Their values cannot show this: in a few steps, and most of all in a warm-up, they hardly change.
    """
    expected, seen = reference.distances, migrated.distances
    if not any(expected.values()):
        return "the weights change, and in the reference they do not" if any(seen.values()) else None
    if not any(seen.values()):
        return "no weight changes, and in the reference they do"
    if expected.keys() != seen.keys():
        # An added variable shifts TensorFlow's numbered names, so pair the weights by their order.
        seen = dict(zip(expected, seen.values(), strict=False))
    smallest = _NEGLIGIBLE * fmean(expected.values())
    if frozen := [name for name, distance in seen.items() if not distance and expected[name] > smallest]:
        return f"training changes {listed(frozen)} only in the reference"
    gap = sum(abs(distance - expected[name]) for name, distance in seen.items()) / sum(expected.values())
    limit = min(max(tolerance, _SMALLEST_LIMIT), _LARGEST_LIMIT)
    if gap >= limit:
        return f"the weights' movement differs from the reference's by {gap:.0%}, and the limit is {limit:.0%}"
    return None


def have_the_same_start(one: Recording, other: Recording) -> bool:
    """Whether two runs start with the same weights, and get the same input at their first step."""
    first_input = next(_input_differences(one, other), None)
    same_input = first_input is None or first_input.step > 1
    return same_input and checksums(one.initial_weights) == checksums(other.initial_weights)


def _number_pairs(expected: Series, seen: Series) -> Iterator[tuple[float, float]]:
    for step, numbers in expected.numbers.items():
        yield from zip(numbers, seen.numbers.get(step, ()), strict=False)


def _weight_size_pairs(reference: Recording, migrated: Recording) -> Iterator[tuple[float, float]]:
    for name, (_, expected_size) in reference.final_weights.items():
        if name in migrated.final_weights:
            _, seen_size = migrated.final_weights[name]
            yield expected_size, seen_size


def _relative_difference(pairs: Iterable[tuple[float, float]]) -> float:
    distance = size = 0.0
    for expected, seen in pairs:
        if math.isfinite(expected):
            distance += abs(expected - seen) if math.isfinite(seen) else math.inf
            size += abs(expected)
    return distance / size if size else distance


def _when(step: int) -> str:
    return f"after step {step}" if step else "before the first step"


def _variable_differences(reference: Recording, migrated: Recording) -> Iterator[Difference]:
    for step in sorted(reference.variables.keys() & migrated.variables.keys()):
        expected, seen = reference.variables[step], migrated.variables[step]
        yield from _weight_differences(expected, seen, step)
        yield from _state_differences(expected, seen, step)


def _weight_differences(reference: Weights, migrated: Weights, step: int) -> Iterator[Difference]:
    expected, seen = checksums(reference["weights"]), checksums(migrated["weights"])
    if expected.keys() != seen.keys() and len(expected) == len(seen):
        # An added variable shifts TensorFlow's numbered names, so pair the weights by their order.
        seen = dict(zip(expected, seen.values(), strict=True))
    for name in expected | seen:
        if name not in expected or name not in seen:
            yield Difference(step, name, f"variable {name} is trained by only one of the runs {_when(step)}")
        elif expected[name] != seen[name]:
            yield Difference(step, name, f"variable {name} differs {_when(step)}")


def _state_differences(reference: Weights, migrated: Weights, step: int) -> Iterator[Difference]:
    expected, seen = checksums(reference["state"]), checksums(migrated["state"])
    # These variables have no fixed order. If numbered names may have shifted, compare only the moving averages.
    same_names = expected.keys() == seen.keys()
    for name, checksum in expected.items():
        if name in seen and seen[name] != checksum and (same_names or "moving" in name.lower()):
            yield Difference(step, name, f"variable {name} differs {_when(step)}")


def _value_difference(expected: Series, seen: Series) -> Difference | None:
    """Compare only the steps that both runs fetched, because hooks with a timer fetch at different steps."""
    steps = sorted(expected.digests.keys() & seen.digests.keys())
    differing = [step for step in steps if expected.digests[step] != seen.digests[step]]
    if not differing:
        return None
    step = differing[0]
    return Difference(step, expected.title, _describe_values(expected, seen, step))


def _describe_values(expected: Series, seen: Series, step: int) -> str:
    when = f"at step {step}" if expected.training else _when(step)
    for expected_number, number in zip(expected.numbers.get(step, ()), seen.numbers.get(step, ()), strict=False):
        if expected_number != number:
            return f"{expected.title} is {number:.9g} {when}, and {expected_number:.9g} in the reference"
    expected_count, count = len(expected.digests[step]), len(seen.digests[step])
    if expected_count != count:
        return f"{expected.label} is computed {count} times {when}, and {expected_count} in the reference"
    return f"{expected.title} differs {when}"


def _length_difference(reference: Recording, migrated: Recording) -> Difference | None:
    expected, seen = reference.last_step, migrated.last_step
    if expected == seen:
        return None
    message = f"training ends after step {seen}, and after step {expected} in the reference"
    return Difference(min(expected, seen) + 1, "steps", message)


def _input_differences(reference: Recording, migrated: Recording) -> Iterator[Difference]:
    for reference_step, migrated_step in zip(reference.steps, migrated.steps, strict=False):
        for expected, seen in zip(reference_step["inputs"], migrated_step["inputs"], strict=False):
            name, step = seen["name"], reference_step["step"]
            if expected["shape"] != seen["shape"]:
                shapes = f"{seen['shape']} at step {step}, and {expected['shape']} in the reference"
                yield Difference(step, name, f"input {name} has the shape {shapes}")
            elif expected["digest"] != seen["digest"]:
                yield Difference(step, name, f"input {name} holds other data at step {step}")
