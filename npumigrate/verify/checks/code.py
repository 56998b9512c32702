"""Reports migration work that is visible in the code, and that a short run may not reach."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from npumigrate.engine.finding import Code
from npumigrate.engine.registry import rules
from npumigrate.engine.suppression import is_suppressed
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import Location, RecordedSession
from npumigrate.semantics.module import Module
from npumigrate.verify.checks.batches import KEEP_EVALUATION_WHOLE
from npumigrate.verify.recording import Recording
from npumigrate.verify.sources import parse
from npumigrate.verify.versions import Versions


def left_by_the_rewriter(versions: Versions) -> Iterator[RunFinding]:
    for file in (*versions.rewrites, *versions.staging_work):
        if file.error:
            yield RunFinding("not-migrated", "warning", file.error, where=Location(str(file.path), 1))
        for note in file.findings:
            where = Location(str(file.path), note.line)
            if note.code is Code.OTHER_FILES_LEFT_OUT:
                continue  # They belong to other scripts, since every file of this one was rewritten.
            if note.fix == "manual" and note.blocking:
                yield RunFinding(note.rule, "warning", note.message, where=where)
            elif note.fix != "applied" and note.rule == "obs-staging":
                yield RunFinding(note.rule, "note", note.message, where=where)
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


def excuse_ignored_sessions(findings: Iterable[RunFinding], versions: Versions, run: Recording) -> Iterator[RunFinding]:
    """A session that the user keeps as it is, with `# npumigrate: ignore[session]`, is no fault of the migration."""
    for finding in findings:
        if finding.rule != "session-not-configured" or not (finding.where and _is_ignored(versions, finding.where)):
            yield finding
            continue
        message = (
            "This session has no NPU config, as its ignore comment asks. From npu_bridge r1.9.0 on, "
            "`from npu_bridge.npu_init import *` configures every session, so it may run on the NPU anyway."
        )
        remedy = "To keep its ops on the host, build them inside `with npu_scope.without_npu_compile_scope():`."
        if any(session.ran and session.on_npu for session in run.outcome.sessions):
            yield RunFinding("session-ignored", "note", message, remedy, finding.where)
        else:
            message += " No session of this run has an NPU config."
            yield RunFinding("session-ignored", "warning", message, remedy, finding.where)


def _is_ignored(versions: Versions, where: Location) -> bool:
    content = versions.users_files.get(Path(where.file))
    module = parse(content) if content else None
    if module is None:
        return False
    calls = [call for call in module.nodes(ast.Call) if call.lineno <= where.line <= (call.end_lineno or call.lineno)]
    names = [rule.name for rule in rules() if rule.opens_sessions]
    return any(is_suppressed(module, name, call) for name in names for call in calls)


def _lines_of_call(module: Module, line: int) -> range:
    """All lines of the calls that start on a line. Python 3.7 reports a call at the line of its last argument."""
    ends = [call.end_lineno or line for call in module.nodes(ast.Call) if call.lineno == line]
    return range(line, max(ends, default=line) + 1)
