"""Reports a window that could not open."""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.execution import events
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import Outcome, location


def check_display(outcome: Outcome) -> Iterator[RunFinding]:
    for record in outcome.events(events.DISPLAY):
        message = f"{record['call']} needs a display, and an NPU host has none. The simulator skipped the call."
        yield RunFinding("needs-display", "warning", message, "Save the picture to a file instead.", location(record))
