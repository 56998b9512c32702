"""The reports that programs read: our own JSON, and SARIF 2.1.0."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from npumigrate import __version__
from npumigrate.engine.files import FileResult
from npumigrate.engine.finding import Note
from npumigrate.engine.registry import rules
from npumigrate.report.summary import MigrationSummary
from npumigrate.source.display import shown

Json = dict[str, Any]


def as_json(results: Sequence[FileResult], summary: MigrationSummary) -> str:
    files = [
        {
            "path": str(result.path),
            "status": result.status,
            "error": result.error,
            "created": result.is_new,
            "helpers": [f"{name}.py" for name in result.helpers],
            "findings": [_finding(note) for note in result.findings],
        }
        for result in results
    ]
    totals = {
        "ready": summary.ready,
        "changed": summary.changed,
        "unchanged": summary.unchanged,
        "failed": summary.failed,
        "blocking": dict(summary.blocking),
    }
    return json.dumps({"version": __version__, "files": files, "summary": totals}, indent=2)


def _finding(note: Note) -> Json:
    keys = ("rule", "line", "column", "message", "fix", "blocking", "migrated_line", "cell", "flag")
    return {key: getattr(note, key) for key in keys}


def as_sarif(results: Sequence[FileResult], written: bool) -> str:
    indexes = {rule.name: index for index, rule in enumerate(rules())}
    described = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.summary},
            "help": {"text": rule.details or rule.summary},
        }
        for rule in rules()
    ]
    errors = [
        {"level": "error", "message": _message(result.error), "locations": [_location(result.path)]}
        for result in results
        if result.error
    ]
    run = {
        "tool": {"driver": {"name": "npumigrate", "version": __version__, "rules": described}},
        "invocations": [{"executionSuccessful": not errors, "toolExecutionNotifications": errors}],
        "columnKind": "unicodeCodePoints",
        "results": [
            {"ruleId": note.rule, "ruleIndex": indexes[note.rule], **_result(result.path, note, written)}
            for result in results
            for note in result.findings
        ],
    }
    schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _result(path: Path, note: Note, written: bool) -> Json:
    region = {"startLine": note.migrated_line} if written else {"startLine": note.line, "startColumn": note.column}
    message = note.message
    if note.cell:
        # SARIF counts the lines of the notebook's JSON, so the place in the cell goes into the message.
        message = f"Cell {note.cell}, line {region['startLine']}: {message}"
        region = {"startLine": 1}
    return {
        "level": _level(note, written),
        "message": _message(message),
        "locations": [_location(path, region)],
        "properties": {"fix": note.fix},
    }


def _level(note: Note, written: bool) -> str:
    if note.blocking:
        return "error"
    if note.fix == "opt-in" or (note.fix == "applied" and written):
        return "note"
    return "warning"


def _message(text: str) -> Json:
    return {"text": text}


def _location(path: Path, region: dict[str, int] | None = None) -> Json:
    path = Path(shown(path))
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    location: Json = {"artifactLocation": {"uri": uri}}
    if region:
        location["region"] = region
    return {"physicalLocation": location}
