"""A forecast in one line, and in JSON. docs/placement.md describes the keys."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from npumigrate.execution.report_parts import json_place, short_path
from npumigrate.verify.placement.effects import HostOp, Placement
from npumigrate.verify.placement.forecast import Forecast, RunForecast, StepOutcome

_SUMMARIES: dict[StepOutcome, str] = {
    "device": "The training step stays on the device",
    "split": "Part of the training step leaves the device",
    "host": "The training step runs on the host",
    "error": "The adapter would probably refuse the training step",
    "unknown": "It is not known whether the training step stays on the device",
}
# A run that initialises variables may fetch thousands of ops.
_NAMES_KEPT = 20


def summary(forecast: Forecast) -> str:
    text = _SUMMARIES[forecast.training_step]
    if forecast.training_step == "unknown":
        return f"{text}: the forecast does not cover in_out_pair, or a session of another process."
    if not any(run.training for run in forecast.runs):
        return f"{text}: its session does not use the NPU."
    mode = "mixed mode" if any(run.is_mixed for run in forecast.runs if run.training) else "full offload"
    if forecast.op_list:
        return f"{text} (forecast for {mode}, by {forecast.op_list.file.name})."
    if forecast.training_step == "device":
        text += ", as far as can be told without an op list"
    return f"{text} (forecast for {mode})."


def limits(forecast: Forecast, runtime_kind: str) -> Iterator[str]:
    if forecast.op_list is None:
        yield (
            "With no op list, only ops that no release offloads were judged, such as Python functions and custom ops. "
            "--op-list FILE takes CANN's npu_supported_ops.json."
        )
    elif runtime_kind == "tf2":
        yield "TensorFlow 2 built the graph, and version 1.15 may build it from other ops."


def as_json(forecast: Forecast) -> dict[str, Any]:
    return {
        "training_step": forecast.training_step,
        "summary": summary(forecast),
        "op_list": short_path(forecast.op_list.file) if forecast.op_list else None,
        "runs": [_run(run) for run in forecast.runs],
    }


def _run(run: RunForecast) -> dict[str, Any]:
    return {
        **json_place(run.where),
        "training": run.training,
        "fetches": run.fetches[:_NAMES_KEPT],
        "mode": "mixed" if run.is_mixed else "full",
        "full": _placement(run.full),
        "mixed": _placement(run.mixed),
    }


def _placement(placement: Placement) -> dict[str, Any]:
    alike: dict[object, list[HostOp]] = {}
    for host_op in placement.host_ops:
        culprit = host_op.cause.culprit
        alike.setdefault((culprit.type, culprit.where, host_op.cause.reason, host_op.effect), []).append(host_op)
    return {"outcome": placement.outcome, "host_ops": [_host_ops(group) for group in alike.values()]}


def _host_ops(group: list[HostOp]) -> dict[str, Any]:
    cause = group[0].cause
    variables = dict.fromkeys(variable.name for host_op in group for variable in host_op.variables)
    return {
        "type": cause.culprit.type,
        "name": cause.op.name,
        "count": len(group),
        **json_place(cause.culprit.where),
        "reason": cause.reason,
        "effect": group[0].effect,
        "variables": list(variables)[:_NAMES_KEPT],
        "pulls": sorted({op.type for host_op in group for op in host_op.pulled}),
    }
