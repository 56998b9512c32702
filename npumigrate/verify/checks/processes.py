"""Reports what a run's exit status hides: a child process that crashed, and a window that could not open."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from npumigrate.execution import events
from npumigrate.execution.endings import describe_status
from npumigrate.execution.findings import RunFinding, Severity
from npumigrate.execution.records import Outcome, location


def crashed_child(ranks: Sequence[Outcome], side: str, severity: Severity) -> RunFinding | None:
    """Return the first crash of a child process. `side` is the subject of the message, such as "The original"."""
    for crash in (crash for outcome in ranks for crash in outcome.child_crashes):
        ending = "crashed" if crash.error or crash.status is None else describe_status(crash.status)
        command = f" ({crash.command})" if crash.command else ""
        output = f"{crash.error['type']}: {crash.error['message']}".splitlines()[0] if crash.error else ""
        message = f"{side} started a process{command} that {ending}."
        remedy = "The script went on without it, so a job would not report this."
        return RunFinding("child-crash", severity, message, remedy, crash.where, output)
    return None


def check_display(outcome: Outcome) -> Iterator[RunFinding]:
    for record in outcome.events(events.DISPLAY):
        message = f"{record['call']} needs a display, and an NPU host has none. The simulator skipped the call."
        yield RunFinding("needs-display", "warning", message, "Save the picture to a file instead.", location(record))
