"""Turns a forecast into findings: one for each line of the user's code whose host ops matter."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from npumigrate.execution.findings import RunFinding, Severity
from npumigrate.execution.records import Location
from npumigrate.terminal import listed
from npumigrate.verify.placement.candidates import Reason
from npumigrate.verify.placement.effects import Effect, HostOp
from npumigrate.verify.placement.forecast import Forecast, RunForecast

_REASONS: dict[Reason, str] = {
    "python": "{types} calls Python, which an NPU cannot run.",
    "custom": "{types} is a custom op, for which the NPU has no kernel unless you install one.",
    "scope": "without_npu_compile_scope keeps {types} on the host.",
    "unlisted": "The op list lacks {types}.",
    "gray": "Mixed mode keeps {types} on the host, as it does every type that the op list marks gray.",
    "resource": "Mixed mode keeps {types} on the host, as it does every op on a resource other than a plain variable.",
    "host-work": "{types} always runs on the host.",
}
# From worst to best.
_EFFECTS: dict[Effect, str] = {
    "ref-crosses": (
        "It cuts {run} in two, and only the largest part goes to the device. That separates {variables} from an "
        'update, so expect the error "Ref Tensors (e.g., Variables) are not supported".'
    ),
    "ref-on-host": (
        "It pulls {variables} to the host in {run}, which mixed mode refuses. "
        'Expect the error "Ref Tensors (e.g., Variables) output ... is not in white list".'
    ),
    "variable-on-host": (
        "In {run} it takes {variables} to the host. The host and the device do not share variables, "
        'so expect an "uninitialized" error.'
    ),
    "model-on-host": "It cuts {run} in two. Only the largest part goes to the device, and the rest runs on the host.",
    "crossing": "It is in the middle of the model, so in {run} tensors go to the host and back, which is slow.",
}
_REMEDIES: dict[Reason, str] = {
    "python": "Rewrite it with TensorFlow ops, or move it into Dataset.map.",
    "custom": "Rewrite it with TensorFlow's own ops, or install an Ascend op package for it.",
    "scope": "Keep only input and output work in that scope, and make the variables outside it.",
    "unlisted": "Rewrite it with listed ops.",
    "gray": "Rewrite it with other ops.",
    "resource": "Rewrite it with other ops.",
    "host-work": "Fetch it beside the train op, so that no part of the model waits for it.",
}
# Known replacements, by op type.
_REPLACEMENTS = {
    r"(Resource)?SparseApply.*": (
        "Make the gradient dense with tf.convert_to_tensor before apply_gradients, or use Adam for this variable."
    ),
    r"(LSTMBlockCell|BlockLSTM).*": "Use tf.nn.rnn_cell.LSTMCell, which is made of plain ops.",
    r"GRUBlockCell.*": "Use tf.nn.rnn_cell.GRUCell, which is made of plain ops.",
    r"SeluGrad": "Write it as 1.0507 * tf.where(x > 0, x, 1.67326 * tf.nn.elu(x)).",
    r"(Empty)?TensorList.*": "Turn control flow v2 off, or unroll the loop.",
    r"(TensorArray|Stack).*V\d": "Unroll the loop, for example with tf.nn.static_rnn.",
}
# The open sources of CANN 9 have these, and older lists do not.
_IN_NEWER_RELEASES = re.compile(r"SeluGrad|(Empty)?TensorList.*")


def check_placement(forecast: Forecast) -> Iterator[RunFinding]:
    by_line: dict[tuple[Location | None, bool], list[tuple[RunForecast, HostOp]]] = {}
    for run in forecast.runs:
        for host_op in run.placement.host_ops:
            is_python = host_op.cause.reason == "python"
            if host_op.effect != "harmless" or (is_python and run.training):
                where = host_op.cause.culprit.where or run.where
                by_line.setdefault((where, is_python), []).append((run, host_op))
    for (where, is_python), found in by_line.items():
        run, worst = min(found, key=lambda pair: _rank(*pair))
        if worst.effect == "harmless":
            yield _harmless_python(run, worst, where)
            continue
        alike = [host_op for _, host_op in found if host_op.cause.reason == worst.cause.reason]
        types = list(dict.fromkeys(host_op.cause.culprit.type for host_op in alike))
        message = f"{_REASONS[worst.cause.reason].format(types=listed(types))} {_effect(run, worst, alike)}"
        rule = "py-func" if is_python else "host-op"
        yield RunFinding(rule, _severity(worst), message, _remedy(run, worst, types), where)


def without_repeats(older: list[RunFinding], found: list[RunFinding]) -> list[RunFinding]:
    """Where the rewriter has named a call as unsupported, keep the forecast's finding under the rewriter's name."""
    unsupported = {finding.where for finding in older if finding.rule == "unsupported-api"}
    repeated = unsupported & {finding.where for finding in found if finding.rule == "host-op"}
    kept = [finding for finding in older if not (finding.rule == "unsupported-api" and finding.where in repeated)]
    for finding in found:
        is_repeat = finding.rule == "host-op" and finding.where in repeated
        kept.append(replace(finding, rule="unsupported-api") if is_repeat else finding)
    return kept


def _rank(run: RunForecast, host_op: HostOp) -> tuple[bool, bool, bool, int]:
    order = [*_EFFECTS, "harmless"].index(host_op.effect)
    return not host_op.is_certain, host_op.effect == "harmless", not run.training, order


def _severity(host_op: HostOp) -> Severity:
    """Only what needs no op list can fail a script: the list may be older than the CANN that runs the job."""
    if host_op.is_certain:
        return "error"
    was_asked_for = host_op.cause.reason == "scope" and host_op.effect == "crossing"
    return "note" if was_asked_for else "warning"


def _effect(run: RunForecast, worst: HostOp, alike: list[HostOp]) -> str:
    names = [variable.name for host_op in alike if host_op.effect == worst.effect for variable in host_op.variables]
    title = "the training step" if run.training else f"the run that fetches {listed(run.fetches)}"
    text = _EFFECTS[worst.effect].format(run=title, variables=listed(list(dict.fromkeys(names))))
    if any(op.type == "LoopCond" for host_op in alike for op in host_op.pulled):
        text += " Its whole loop runs on the host."
    elif worst.cuts_loop and worst.effect in ("model-on-host", "crossing"):
        text += " It is inside a loop, and a loop that is split between host and device may not run at all."
    return text


def _remedy(run: RunForecast, host_op: HostOp, types: list[str]) -> str:
    reason = host_op.cause.reason
    known = [text for pattern, text in _REPLACEMENTS.items() if any(re.fullmatch(pattern, name) for name in types)]
    parts = known[:1] if known and reason != "scope" else [_REMEDIES[reason]]
    if run.is_mixed and run.full.outcome == "device":
        parts.append("Or turn mix_compile_mode off: without it the whole model stays on the device.")
    elif not run.is_mixed and host_op.effect != "crossing" and _works_in_mixed_mode(run):
        parts.append("Or send the parts around it to the device: --npu-option mix_compile_mode=true.")
    if reason == "unlisted" and all(_IN_NEWER_RELEASES.fullmatch(name) for name in types):
        parts.insert(0, "CANN 9 has this, so first check that the list is from the CANN that will run the job.")
    elif reason == "unlisted":
        parts.append("A newer CANN may have it.")
    return " ".join(parts)


def _works_in_mixed_mode(run: RunForecast) -> bool:
    effects = {host_op.effect for host_op in run.mixed.host_ops}
    return not run.loops and run.mixed.outcome != "host" and effects <= {"crossing", "harmless"}


def _harmless_python(run: RunForecast, host_op: HostOp, where: Location | None) -> RunFinding:
    message = f"{host_op.cause.culprit.type} calls Python, so it runs on the host."
    if run.loops and host_op.feeds_update:
        message += " The device repeats the step by itself, and would use one result for all steps of a loop."
        return RunFinding("py-func", "warning", message, "Move it into Dataset.map.", where)
    if host_op.feeds_update:
        message += " It is outside the model, and takes no part of it along."
        return RunFinding("py-func", "note", message, "In Dataset.map it would not hold up each step.", where)
    return RunFinding("py-func", "note", f"{message} No update depends on it.", where=where)
