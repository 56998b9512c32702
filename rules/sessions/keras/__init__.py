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
from itertools import chain

from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.keras.calls import Effect, keras_effects
from npumigrate.frameworks.keras.events import events_by_scope
from npumigrate.frameworks.keras.flow import Flow
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.entry import is_imported

from .limits import other_backend, remarks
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
    modules = chain([module], (other for _, other in module.project.reachable(module)))
    if not any("keras" in other.source.text or ".fit_generator(" in other.source.text for other in modules):
        return
    flow = Flow(module)
    if not flow.names_keras:
        yield from remarks(flow, is_started=False)
        return
    found = list(_sessions(flow))
    refusal = other_backend(flow) if found else None
    if refusal:
        yield Finding(found[0].at, refusal)
    else:
        yield from found
        yield from remarks(flow, is_started=bool(found))


def _sessions(flow: Flow) -> Iterator[Finding]:
    module = flow.module
    if start := start_of_script(flow):
        fix = Fix(module)
        lines = _lines(flow, fix, start)
        if module.parent(start) is module.tree and is_imported(module):
            # A script that imports this file has set its session already, and may have weights in it.
            lines = ['if __name__ == "__main__":', *(f"    {line}" for line in lines)]
        yield Finding(start, "Keras gets an NPU session before any weights are set.", _above(module, fix, start, lines))
    for block, is_entered_once in graph_blocks(flow):
        if is_entered_once:
            fix = Fix(module)
            fix.insert_before(block.body[0], _lines(flow, fix, block))
            yield Finding(block, "Keras gets an NPU session for this graph.", fix)
        else:
            advice = f"Call {_SETTER}() once inside it, before any weights are set."
            yield Finding(block, f"Keras opens a session with no NPU for this graph. {advice}")
    for call, is_sure_of_keras in _resets(flow):
        if not is_for_another_device(module, call) and flow.is_needed_after(call, is_sure_of_keras):
            yield _after_reset(flow, call)


def _resets(flow: Flow) -> Iterator[tuple[ast.AST, bool]]:
    """The calls that lose the session, each with whether only a program that uses Keras would make it."""
    module = flow.module
    may_drop = any("reset_default_graph" in other.source.text for other in flow.modules[1:])
    for event in chain.from_iterable(events_by_scope(module).values()):
        is_elsewhere = any(target.module.path != module.path for target in event.targets)
        if event.effect in (Effect.CLEAR, Effect.NEW_GRAPH):
            yield event.node, event.effect is Effect.CLEAR
        elif is_elsewhere and may_drop and isinstance(event.node, ast.Call) and flow.of_event(module, event).drops:
            yield event.node, False


def _after_reset(flow: Flow, call: ast.AST) -> Finding:
    module = flow.module
    statement = module.parent(call)
    if not isinstance(statement, ast.Expr | ast.Assign):
        return Finding(call, f"Keras loses its NPU session here. Call {_SETTER}() after this.")
    fix = Fix(module)
    is_clear = isinstance(call, ast.Call) and keras_effects(module).get(call) is Effect.CLEAR
    fix.insert_after(statement, _lines(flow, fix, statement))
    return Finding(call, f"Keras gets a new NPU session after its {'session' if is_clear else 'graph'} is reset.", fix)


def _lines(flow: Flow, fix: Fix, at: ast.stmt) -> list[str]:
    session = f"{fix.npu(_SETTER, at)}()"
    if not flow.is_standalone:
        return [session]
    backend = _backend(flow.module, fix, at)
    line, test = f"{backend}.set_session({session})", f'{backend}.backend() == "tensorflow"'
    tests = (
        flow.module.source.code(branch.test).replace("'", '"') for branch, side in flow.module.branches(at) if side
    )
    return [line] if test in tests else [f"if {test}:", f"    {line}"]


def _backend(module: Module, fix: Fix, at: ast.stmt) -> str:
    """Never the bare name `backend`, which npu_bridge's star import takes for tf.keras's."""
    for alias in module.nodes(ast.alias):
        if alias.asname not in (None, "backend") and module.import_target(alias) == "keras.backend":
            probe = Fix(module)
            spelling = probe.member("keras", "backend", at)
            if spelling != "backend" and not probe.imports:
                return spelling
    return f"{fix.module('keras', at)}.backend"


def _above(module: Module, fix: Fix, statement: ast.stmt, lines: list[str]) -> Fix:
    """A comment right above a statement stays with it."""
    source = module.source
    block = module.block_of(statement)
    previous = block[block.index(statement) - 1] if statement is not block[0] else None
    if previous is None or source.is_notebook or isinstance(previous, ast.Import | ast.ImportFrom):
        return fix.insert_before(statement, lines)
    between = source.text[source.span(previous)[1] : source.span(statement)[0]].splitlines()[1:]
    if any(line.lstrip().startswith("#") for line in between) and not hasattr(previous, "body"):
        return fix.insert_after(previous, ["", *lines] if not between[0].strip() else lines)
    return fix.insert_before(statement, lines)
