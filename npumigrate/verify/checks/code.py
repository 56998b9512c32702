"""Reports migration work that is visible in the code, and that a short run may not reach."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.engine.finding import Code
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import Location, RecordedSession
from npumigrate.semantics.module import Module
from npumigrate.verify.checks.batches import KEEP_EVALUATION_WHOLE
from npumigrate.verify.versions import Versions


def left_by_the_rewriter(versions: Versions) -> Iterator[RunFinding]:
    for file in versions.rewrites:
        if file.error:
            yield RunFinding("not-migrated", "warning", file.error, where=Location(str(file.path), 1))
        for note in file.findings:
            where = Location(str(file.path), note.line)
            if note.fix == "manual" and note.blocking:
                yield RunFinding(note.rule, "warning", note.message, where=where)
            elif note.code is Code.DROPS_EVALUATION_SAMPLES:
                message = "This evaluation or prediction input drops its last samples."
                yield RunFinding(note.rule, "warning", message, KEEP_EVALUATION_WHOLE, where)


def unchecked_sessions(versions: Versions, sessions: list[RecordedSession]) -> Iterator[RunFinding]:
    """Report sessions that look unmigrated and did not run. One that ran is checked by its real config."""
    places_that_ran = {session.where for session in sessions if session.ran}
    for file in versions.session_work:
        for note in file.findings:
            lines = _lines_of_call(versions.migrated_modules[file.path], note.line)
            has_run = any(Location(str(file.path), line) in places_that_ran for line in lines)
            if has_run or note.rule == "npu-import":
                continue
            message = "The code shows no NPU config for a session here, so it may stay on the host."
            remedy = f"Run npumigrate on this file: {note.message}" if note.fix == "applied" else note.message
            yield RunFinding("session-not-migrated", "warning", message, remedy, Location(str(file.path), note.line))


def _lines_of_call(module: Module, line: int) -> range:
    """All lines of the calls that start on a line. Python 3.7 reports a call at the line of its last argument."""
    ends = [call.end_lineno or line for call in module.nodes(ast.Call) if call.lineno == line]
    return range(line, max(ends, default=line) + 1)
