"""The JSON report of `npumigrate verify`. docs/verify.md describes its keys."""

from __future__ import annotations

import math
from typing import Any

from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import Location, Record, Session
from npumigrate.execution.report_parts import short_path
from npumigrate.verify.comparison import Difference
from npumigrate.verify.report.summary import limits
from npumigrate.verify.result import Metric, Result


def as_json(result: Result) -> Any:
    request, original, divergence = result.request, result.request.versions.original, result.divergence
    runs = {"reference": result.reference, "migrated": result.migrated, "rounded": result.rounded}
    fixes = [short_path(file) for file in result.import_fixes]
    report = {
        "verdict": result.verdict,
        "steps": len(result.migrated.steps),
        "findings": [_finding(finding) for finding in result.findings],
        "script": short_path(request.program.script),
        "backend": request.backend,
        "runtime": request.runtime.description,
        "ranks": request.ranks,
        "original": original and {"kind": original.kind, "name": original.name, "import_fixes": fixes},
        "agreement": result.agreement,
        "tolerance": result.tolerance,
        "first_difference": _difference(divergence.first if divergence else None),
        "first_variable": _difference(divergence.first_variable if divergence else None),
        "precision_mode": result.precision_mode,
        "metrics": [_metric(metric) for metric in result.metrics],
        "step_seconds": {side: trace and trace.step_seconds for side, trace in runs.items() if side != "rounded"},
        "losses": {
            side: trace and {loss.label: list(loss.curve.values()) for loss in trace.losses}
            for side, trace in runs.items()
        },
        "sessions": [_session(session) for session in result.migrated.outcome.sessions],
        "downloads": [
            {**_transfer(record), "assumed": record["assumed"]}
            for record in (result.staging.data if result.staging else ())
        ],
        "uploads": [_transfer(record) for record in (result.staging.uploads if result.staging else ())],
        "limits": list(limits(result)),
    }
    return _without_nan(report)


def _place(where: Location | None) -> Record:
    return {"file": where and short_path(where.file), "line": where and where.line}


def _finding(finding: RunFinding) -> Record:
    texts = {name: getattr(finding, name) for name in ("rule", "severity", "message", "remedy", "output")}
    return {**texts, **_place(finding.where)}


def _difference(difference: Difference | None) -> Record | None:
    return {"step": difference.step, "name": difference.name} if difference else None


def _metric(metric: Metric) -> Record:
    losses = {"accuracy_loss": metric.migrated, "rounded_accuracy_loss": metric.rounded}
    return {**vars(metric), **{key: metric.loss_of(value) for key, value in losses.items()}}


def _session(session: Session) -> Record:
    names = ("ran", "optimizers", "remapping", "memory_optimization", "options")
    return {**_place(session.where), **{name: getattr(session, name) for name in names}}


def _transfer(record: Record) -> Record:
    return {"url": record["url"], "local": short_path(record["local"])}


def _without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
