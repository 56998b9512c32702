"""Checks the recorded config of each session. Plain TensorFlow accepts any config, so a clean run proves nothing."""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.execution.device_checks import check_device_runs
from npumigrate.execution.findings import RunFinding, Severity
from npumigrate.execution.global_options import check_global_options
from npumigrate.execution.records import NPU_OPTIMIZER, Outcome, RecordedSession
from npumigrate.frameworks.npu_options import check_options

_REWRITES = "config.graph_options.rewrite_options"


def check_sessions(outcome: Outcome) -> Iterator[RunFinding]:
    """Check the sessions that ran."""
    for session in outcome.sessions:
        if session.ran:
            yield from _check_entries(session)
            if NPU_OPTIMIZER in session.optimizers:
                yield from _check_npu_config(session)
    yield from check_global_options(outcome)
    yield from check_device_runs(outcome)


def _finding(
    session: RecordedSession, rule: str, message: str, remedy: str = "", severity: Severity = "error"
) -> RunFinding:
    return RunFinding(rule, severity, message, remedy, session.where)


def _check_entries(session: RecordedSession) -> Iterator[RunFinding]:
    """A session needs exactly one custom optimizer entry, named NpuOptimizer."""
    count = session.optimizers.count(NPU_OPTIMIZER)
    others = ", ".join(repr(name) for name in session.optimizers if name != NPU_OPTIMIZER)
    if not count and others:
        message = f"This session's optimizer entry is named {others}, so it would stay on the host."
        yield _finding(session, "optimizer-misspelt", message, f'Name it exactly "{NPU_OPTIMIZER}".')
    elif not count and session.by_keras:
        message = f"Keras opened its own session here, with no {NPU_OPTIMIZER}, so it would stay on the host."
        remedy = "Call set_keras_session_npu_config() before the model is built, and again after each clear_session()."
        yield _finding(session, "session-not-configured", message, remedy)
    elif not count:
        message = f"This session has no {NPU_OPTIMIZER}, so it would stay on the host."
        remedy = "Pass it the NPU config: config=npu_config_proto(...)."
        yield _finding(session, "session-not-configured", message, remedy)
    elif count > 1:
        message = f"This session has {count} {NPU_OPTIMIZER} entries, and a later one resets options of the first."
        remedy = "Call custom_optimizers.add() once, and reuse that entry."
        yield _finding(session, "optimizer-repeated", message, remedy)
    elif others:
        message = f"This session also has an optimizer entry named {others}. The NPU does not read its options."
        remedy = "Remove it, unless it is your own Grappler pass."
        yield _finding(session, "optimizer-stray", message, remedy, "warning")


def _check_npu_config(session: RecordedSession) -> Iterator[RunFinding]:
    if session.lacks_bridge:
        message = f"This session ran before anything imported npu_bridge. Without that, {NPU_OPTIMIZER} has no effect."
        remedy = "Add `from npu_bridge.npu_init import *` to the imports."
        yield _finding(session, "npu-bridge-not-imported", message, remedy)
    if session.remaps:
        message = "Remapping is on in this session, so TensorFlow fuses ops into ones that the NPU lacks."
        remedy = f"Set {_REWRITES}.remapping = RewriterConfig.OFF."
        yield _finding(session, "remapping-on", message, remedy)
    if session.memory_optimization not in ("OFF", "NO_MEM_OPT") and not session.passes:
        message = "memory_optimization is on in this session, and Huawei's guide asks for it to be off."
        remedy = f"Set {_REWRITES}.memory_optimization = RewriterConfig.OFF."
        yield _finding(session, "memory-optimization-on", message, remedy, "warning")
    if session.options.get("use_off_line") is False:
        message = "use_off_line is false in this session, which keeps the whole graph on the host."
        remedy = "Set it to True, or leave it out."
        yield _finding(session, "npu-switched-off", message, remedy)
    for problem in check_options(session.settings):
        message = problem.message if problem.message.endswith((".", "?")) else problem.message + "."
        if problem.fatal:
            yield _finding(session, "illegal-option", message)
        else:
            yield _finding(session, "unknown-option", message, severity="warning")
