"""What the code shows and a short run may not: work that the rewriter left, or would still do."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.engine.finding import Code
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import Location, Session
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


def unchecked_sessions(versions: Versions, sessions: list[Session]) -> Iterator[RunFinding]:
    """A session that ran has been judged by its real config, which is better evidence."""
    for file in versions.session_work:
        ran = [
            found.where.line for found in sessions if found.ran and found.where and found.where.file == str(file.path)
        ]
        for note in file.findings:
            if note.rule == "npu-import" or any(line in _lines_of_call(file.original, note.line) for line in ran):
                continue
            message = "The code shows no NPU config for a session here, so it may stay on the host."
            remedy = f"Run npumigrate on this file: {note.message}" if note.fix == "applied" else note.message
            yield RunFinding("session-not-migrated", "warning", message, remedy, Location(str(file.path), note.line))


def _lines_of_call(code: bytes, line: int) -> range:
    """Python 3.7 places a call on the line of its last argument."""
    try:
        calls = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call) and node.lineno == line]
    except (SyntaxError, ValueError, RecursionError):
        calls = []
    return range(line, max((call.end_lineno or line for call in calls), default=line) + 1)
