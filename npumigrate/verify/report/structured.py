"""The JSON report of `npumigrate verify`. docs/verify.md describes its keys."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import Any

from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import RecordedSession
from npumigrate.execution.report_parts import json_place, short_path
from npumigrate.verify.comparison import Difference
from npumigrate.verify.placement import report as placement
from npumigrate.verify.recording import Recording
from npumigrate.verify.report.summary import limits
from npumigrate.verify.result import Metric, VerifyResult
from npumigrate.verify.transfers import Transfer

Json = dict[str, Any]


def as_json(result: VerifyResult) -> Any:
    request, divergence = result.request, result.divergence
    runs = {"reference": result.reference, "migrated": result.migrated, "rounded": result.rounded}
    report = {
        "verdict": result.verdict,
        "steps": result.migrated.last_step,
        "findings": [_finding(finding) for finding in result.findings],
        "script": short_path(request.program.script),
        "backend": request.backend,
        "runtime": request.runtime.description,
        "ranks": request.ranks,
        "rank_checks": result.job.shown if result.job else [],
        "original": _original(result),
        "agreement": result.agreement,
        "tolerance": result.tolerance,
        "first_difference": _difference(divergence.first if divergence else None),
        "first_variable": _difference(divergence.first_variable if divergence else None),
        "precision_mode": result.precision_mode,
        "placement": placement.as_json(result.placement) if result.placement else None,
        "metrics": [_metric(metric) for metric in result.metrics],
        "step_seconds": {
            "reference": result.reference.step_seconds if result.reference else None,
            "migrated": result.migrated.step_seconds,
        },
        "loop_lengths": result.migrated.loop_lengths,
        "checkpoint_steps": {
            "reference": result.reference.checkpoint_steps if result.reference else None,
            "migrated": result.migrated.checkpoint_steps,
        },
        "losses": {side: _losses(recording) for side, recording in runs.items()},
        "sessions": [_session(session) for session in result.migrated.outcome.sessions],
        "downloads": [{**_transfer(record), "assumed": record["assumed"]} for record in result.staging.downloads],
        "uploads": [_transfer(record) for record in result.staging.uploads],
        "unstaged_inputs": [short_path(path) for path in result.staging.unstaged_inputs],
        "lost_results": [short_path(path) for path in result.staging.lost_results],
        "limits": list(limits(result)),
    }
    return _without_nan(report)


def _original(result: VerifyResult) -> Json | None:
    original = result.request.versions.original
    if original is None:
        return None
    conversions = {short_path(file): rules for file, rules in result.conversions.items()}
    return {"kind": original.kind, "name": original.name, "import_fixes": list(conversions), "conversions": conversions}


def _losses(recording: Recording | None) -> Json | None:
    if recording is None:
        return None
    return {loss.label: list(loss.curve.values()) for loss in recording.losses}


def _finding(finding: RunFinding) -> Json:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "message": finding.message,
        "remedy": finding.remedy,
        "output": finding.output,
        **json_place(finding.where),
    }


def _difference(difference: Difference | None) -> Json | None:
    return {"step": difference.step, "name": difference.name} if difference else None


def _metric(metric: Metric) -> Json:
    return {
        **asdict(metric),
        "accuracy_loss": metric.accuracy_loss(metric.migrated),
        "rounded_accuracy_loss": metric.accuracy_loss(metric.rounded),
    }


def _session(session: RecordedSession) -> Json:
    return {
        **json_place(session.where),
        "ran": session.ran,
        "optimizers": session.optimizers,
        "remapping": session.remapping,
        "memory_optimization": session.memory_optimization,
        "options": session.options,
    }


def _transfer(record: Transfer) -> Json:
    return {"url": record["url"], "local": short_path(record["local"])}


def _without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
