"""Checks that training moves the weights, and moves them as far as in the reference.

The values of the weights cannot show this: in a few steps, and most of all in a warm-up, they hardly change.
"""

from __future__ import annotations

from collections.abc import Iterator
from statistics import fmean

from npumigrate.execution.findings import RunFinding
from npumigrate.terminal import plural
from npumigrate.verify.recording import Recording
from npumigrate.verify.wording import first_few

# The distance is a difference of nearly equal numbers, so it is far less exact than a loss.
_SMALLEST_LIMIT = 0.1
# Whatever the tolerance, a run that moves its weights half as far does not train alike.
_LARGEST_LIMIT = 0.5
# A weight that moves less than this share of the mean may get only rounding errors as its gradient.
_NEGLIGIBLE = 0.01


def check_learning(migrated: Recording, reference: Recording | None) -> Iterator[RunFinding]:
    """Report that no run learns anything. If only the reference does, the comparison reports that."""
    if any(migrated.distances.values()) or not migrated.distances:
        return
    if reference and any(reference.distances.values()):
        return
    message = f"No weight changed in {plural(len(migrated.steps), 'training step')}."
    if reference and reference.steps:
        message += " None did in the original either, so agreement proves nothing."
    remedy = "Look for a learning rate or a gradient of zero. If training starts later, run more steps."
    yield RunFinding("no-learning", "inconclusive", message, remedy)


def different_movement(reference: Recording, migrated: Recording, tolerance: float) -> str | None:
    """Say how the weights moved differently, or return None if they moved alike."""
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
        return f"training changes {first_few(frozen)} only in the reference"
    gap = sum(abs(distance - expected[name]) for name, distance in seen.items()) / sum(expected.values())
    limit = min(max(tolerance, _SMALLEST_LIMIT), _LARGEST_LIMIT)
    if gap >= limit:
        return f"the weights' movement differs from the reference's by {gap:.0%}, and the limit is {limit:.0%}"
    return None
