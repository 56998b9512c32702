"""`npumigrate profile --format json`. What was not measured is null."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

from npumigrate.profiling.host import advice as host_advice
from npumigrate.profiling.host.figures import LineCost
from npumigrate.profiling.host.script import ScriptProfile
from npumigrate.profiling.host.sources import source_line
from npumigrate.profiling.msprof.advice import advise, checks_of
from npumigrate.profiling.msprof.comparison import Comparison, TimeChange
from npumigrate.profiling.msprof.export import Export
from npumigrate.profiling.msprof.tasks import PIPES, Tally, combined, slowest
from npumigrate.profiling.report_parts import advice_json


def export_json(export: Export, comparison: Comparison | None, top: int) -> str:
    tasks = export.tasks
    return _dump(
        {
            "files": [str(path) for paths in export.files.values() for path in paths],
            "total_us": tasks.total_us if export.has_tasks else None,
            "computing_us": tasks.computing.total_us if export.has_tasks else None,
            "communication_us": tasks.communication_us if "op_summary" in export.files else None,
            "aicore_time_us": tasks.core_us.get("aicore_time"),
            "aiv_time_us": tasks.core_us.get("aiv_time"),
            "pipes": _pipes(tasks.computing),
            "op_types": _by_type(tasks.types),
            "communication": _by_type(tasks.communication),
            "slowest_ops": [
                {"name": name, "type": kind, **_amounts(tally), "pipes": _pipes(tally), "bound": tally.bound}
                for (name, kind), tally in slowest(tasks.ops)[:top]
            ],
            "ai_cpu": [
                {"type": kind, "input_64_bit": dtype or None, **_amounts(tally)}
                for (kind, dtype), tally in slowest(tasks.ai_cpu)
            ],
            "preprocessing": _by_type(export.preprocessing),
            "iterations": asdict(export.iterations) if export.iterations else None,
            "checks": [
                {
                    "rule": check.rule,
                    "share": check.share,
                    "threshold": check.limit,
                    "threshold_source": check.source,
                }
                for check in checks_of(export)
            ],
            "findings": advice_json(advise(export)),
            "baseline": _comparison(comparison) if comparison else None,
            "notes": export.notes,
        }
    )


def script_json(result: ScriptProfile, top: int) -> str:
    profile = result.profile
    in_tensorflow = {f"{part}_us": profile.mean(part) * 1e6 for part in ("training", "preparation", "other")}
    return _dump(
        {
            "steps": len(profile.steps),
            "warmup_steps": len(profile.warmup),
            "step_us": profile.mean("seconds") * 1e6,
            "tensorflow_us": sum(in_tensorflow.values()),
            "tensorflow": in_tensorflow,
            "host_us": profile.mean("host") * 1e6,
            "input_us": profile.input_seconds * 1e6,
            "each_step": [
                {"tensorflow_us": (step.seconds - step.host) * 1e6, "host_us": step.host * 1e6}
                for step in profile.steps
            ],
            "batch_size": profile.batch_size,
            "samples_per_second": profile.samples_per_second,
            "max_speedup": profile.max_speedup,
            "lines": [_line(line) for line in profile.lines()[:top]],
            "background_lines": [_line(line) for line in profile.lines(background=True)[:top]],
            "functions": [
                {"path": where.file, "line": where.line, "name": name, "calls": calls, "us": seconds * 1e6}
                for where, name, calls, seconds in profile.functions[:top]
            ],
            "findings": advice_json(host_advice.advise(profile)),
            "notes": result.notes,
        }
    )


def _line(line: LineCost) -> dict[str, Any]:
    return {
        "path": line.where.file,
        "line": line.where.line,
        "code": source_line(line.where),
        "us": line.seconds * 1e6,
        "statement": {"path": line.statement.file, "line": line.statement.line},
    }


def _amounts(tally: Tally) -> dict[str, Any]:
    return {"count": tally.count, "total_us": tally.total_us}


def _pipes(tally: Tally) -> dict[str, float | None]:
    return dict(zip(PIPES, tally.ratios, strict=True))


def _by_type(tallies: dict[str, Tally]) -> list[dict[str, Any]]:
    whole = combined(tallies.values()).total_us or 1
    return [{"type": kind, **_amounts(tally), "share": tally.total_us / whole} for kind, tally in slowest(tallies)]


def _comparison(comparison: Comparison) -> dict[str, Any]:
    def change(item: TimeChange) -> dict[str, Any]:
        return {**asdict(item), "delta_us": item.delta_us}

    baseline = comparison.baseline
    return {
        "path": str(baseline.path),
        "total_us": baseline.tasks.total_us if baseline.has_tasks else None,
        "totals": list(map(change, comparison.totals)),
        "op_types": list(map(change, comparison.op_types)),
        "notes": comparison.notes,
    }


def _dump(report: dict[str, Any]) -> str:
    # Rounded, so that the noise of adding floats does not show.
    return json.dumps(json.loads(json.dumps(report), parse_float=lambda text: round(float(text), 6)), indent=2)
