"""Give Keras an NPU session before any weights are set.

Keras opens a session of its own, with no NPU in it. Weights live in the session that they were set in, so the NPU one
has to come first. It goes in the script that you run: after `hvd.init()`, and before the first model, or the import of
a module that loads one. It is set again after `clear_session()` and `reset_default_graph()`, and inside a graph that
you make.

Standalone Keras gets the session through its own `set_session`, if its backend is TensorFlow. A session that you set
or enter yourself stays, and the `session` rule configures it. Keras in another thread or process is reported.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.keras.calls import Effect, mentions_keras
from npumigrate.frameworks.keras.events import Event
from npumigrate.frameworks.keras.flow import Flow, flow_of
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.signatures import last_name

from .remarks import other_backend, remarks, through_a_library
from .resets import resets_to_repair
from .start import graph_blocks, start_of_script

PHASE = Phase.MAIN
OPENS_SESSIONS = True
# A script may reach Keras only through another library.
ANY_FILE = True
EXAMPLE = """\
from tensorflow import keras

model = keras.models.load_model("model.h5")
model.fit(x, y)
"""

_SETTER = "set_keras_session_npu_config"


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    modules = (module, *module.program.imported)
    if not any(mentions_keras(other) or other.calls_named("fit_generator") for other in modules):
        return
    flow = flow_of(module)
    if not flow.uses_keras:
        yield from through_a_library(flow)
        return
    sessions = list(_sessions(flow))
    if sessions and (backend := other_backend(flow)):
        message = f"This program runs Keras on {backend!r}. The NPU needs KERAS_BACKEND set to 'tensorflow'."
        yield Finding(sessions[0].at, message)
    else:
        yield from sessions
        yield from remarks(flow, gets_session=bool(sessions))


def _sessions(flow: Flow) -> Iterator[Finding]:
    if start := start_of_script(flow):
        yield _at_start(flow, start)
    for block, is_entered_once in graph_blocks(flow):
        yield _in_graph(flow, block, is_entered_once)
    for reset in resets_to_repair(flow):
        if not is_for_another_device(flow.module, reset.node):
            yield _after_reset(flow, reset)


def _at_start(flow: Flow, start: ast.stmt) -> Finding:
    module = flow.module
    fix = Fix(module)
    lines = _lines(flow, fix, start)
    if module.parent(start) is module.tree and module.program.may_be_imported:
        # A script that imports this file has set its session already, and may have weights in it.
        lines = ['if __name__ == "__main__":', *(f"    {line}" for line in lines)]
    fix.insert_above_comments(start, lines)
    return Finding(start, "Keras gets an NPU session before any weights are set.", fix)


def _in_graph(flow: Flow, block: ast.With, is_entered_once: bool) -> Finding:
    if not is_entered_once:
        advice = f"Call {_SETTER}() once inside it, before any weights are set."
        return Finding(block, f"Keras opens a session with no NPU for this graph. {advice}")
    fix = Fix(flow.module)
    fix.insert_before(block.body[0], _lines(flow, fix, block))
    return Finding(block, "Keras gets an NPU session for this graph.", fix)


def _after_reset(flow: Flow, reset: Event) -> Finding:
    statement = flow.module.parent(reset.node)
    if not isinstance(statement, ast.Expr | ast.Assign):
        return Finding(reset.node, f"Keras loses its NPU session here. Call {_SETTER}() after this.")
    fix = Fix(flow.module)
    fix.insert_after(statement, _lines(flow, fix, statement))
    what = "session" if reset.effect is Effect.CLEAR else "graph"
    return Finding(reset.node, f"Keras gets a new NPU session after its {what} is reset.", fix)


def _lines(flow: Flow, fix: Fix, at: ast.stmt) -> list[str]:
    """Returns the code that gives Keras an NPU session."""
    session = f"{fix.npu(_SETTER, at)}()"
    if not flow.is_standalone:
        return [session]
    backend = _backend(flow.module, fix, at)
    line = f"{backend}.set_session({session})"
    if any(side and _asks_for_tensorflow(branch.test) for branch, side in flow.module.branches(at)):
        return [line]
    return [f'if {backend}.backend() == "tensorflow":', f"    {line}"]


def _asks_for_tensorflow(test: ast.expr) -> bool:
    """Returns True for `K.backend() == "tensorflow"`."""
    match test:
        case ast.Compare(left=ast.Call(func=func), ops=[ast.Eq()], comparators=[ast.Constant(value="tensorflow")]):
            return last_name(func) == "backend"
    return False


def _backend(module: Module, fix: Fix, at: ast.stmt) -> str:
    """Returns a spelling of `keras.backend`. It is never a bare `backend`, which npu_bridge's star import rebinds."""
    for alias in module.nodes(ast.alias):
        if alias.asname not in (None, "backend") and module.import_target(alias) == "keras.backend":
            probe = Fix(module)
            spelling = probe.member("keras", "backend", at)
            if spelling != "backend" and not probe.imports:
                return spelling
    return f"{fix.module('keras', at)}.backend"
