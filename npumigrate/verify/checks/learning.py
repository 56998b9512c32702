"""Checks that training changes the weights at all."""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.execution.findings import RunFinding
from npumigrate.terminal import plural
from npumigrate.verify.recording import Recording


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
