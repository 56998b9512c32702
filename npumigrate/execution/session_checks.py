"""Judges a recorded config. Stock TensorFlow accepts any, so a clean run says nothing about it."""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.execution.findings import RunFinding, Severity
from npumigrate.execution.records import NPU_OPTIMIZER, Session
from npumigrate.frameworks.npu_options import check_options

_REWRITES = "config.graph_options.rewrite_options"


def check_session(session: Session) -> Iterator[RunFinding]:
    def finding(rule: str, message: str, remedy: str = "", severity: Severity = "error") -> RunFinding:
        return RunFinding(rule, severity, message, remedy, session.where)

    count = session.optimizers.count(NPU_OPTIMIZER)
    others = ", ".join(repr(name) for name in session.optimizers if name != NPU_OPTIMIZER)
    if not count and others:
        message = f"This session's optimizer entry is named {others}, so it would stay on the host."
        yield finding("optimizer-misspelt", message, f'Name it exactly "{NPU_OPTIMIZER}".')
    elif not count and session.by_keras:
        message = f"Keras opened its own session here, with no {NPU_OPTIMIZER}, so it would stay on the host."
        remedy = "Call set_keras_session_npu_config() before the model is built, and again after each clear_session()."
        yield finding("session-not-configured", message, remedy)
    elif not count:
        message = f"This session has no {NPU_OPTIMIZER}, so it would stay on the host."
        yield finding("session-not-configured", message, "Pass it the NPU config: config=npu_config_proto(...).")
    elif count > 1:
        message = f"This session has {count} {NPU_OPTIMIZER} entries, and a later one resets options of the first."
        yield finding("optimizer-repeated", message, "Call custom_optimizers.add() once, and reuse that entry.")
    elif others:
        message = f"Beside {NPU_OPTIMIZER}, this session has an entry named {others}, whose options go unread."
        yield finding("optimizer-stray", message, "Remove it, unless it is a Grappler pass of yours.", "warning")
    if not count:
        return
    if session.lacks_bridge:
        message = f"This session ran before anything imported npu_bridge. Without that, {NPU_OPTIMIZER} has no effect."
        yield finding("npu-bridge-not-imported", message, "Add `from npu_bridge.npu_init import *` to the imports.")
    if session.remaps:
        message = "Remapping is on in this session, so TensorFlow fuses ops into ones that the NPU lacks."
        yield finding("remapping-on", message, f"Set {_REWRITES}.remapping = RewriterConfig.OFF.")
    if session.memory_optimization not in ("OFF", "NO_MEM_OPT") and not session.passes:
        message = "memory_optimization is on in this session, and Huawei's guide asks for it to be off."
        remedy = f"Set {_REWRITES}.memory_optimization = RewriterConfig.OFF."
        yield finding("memory-optimization-on", message, remedy, "warning")
    if session.options.get("use_off_line") is False:
        message = "use_off_line is false in this session, which keeps the whole graph on the host."
        yield finding("npu-switched-off", message, "Set it to True, or leave it out.")
    for problem in check_options(session.settings):
        message = problem.message if problem.message.endswith((".", "?")) else problem.message + "."
        if problem.fatal:
            yield finding("illegal-option", message)
        else:
            yield finding("unknown-option", message, severity="warning")
