"""What the keras rule cannot do for a file, as findings."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import chain, islice

from npumigrate.frameworks.configs import has_npu_code
from npumigrate.frameworks.keras.calls import NPU_SETTERS, Effect, is_keras_library, keras_effects, training_calls
from npumigrate.frameworks.keras.context import kind_of_worker, worker_kind
from npumigrate.frameworks.keras.events import events_by_scope
from npumigrate.frameworks.keras.flow import Flow
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Module
from npumigrate.semantics.mentions import all_importers
from npumigrate.semantics.signatures import last_name
from npumigrate.source.display import shown

from .start import when_run

_CALL = "set_keras_session_npu_config()"
_STANDALONE_CALL = f"keras.backend.set_session({_CALL})"
_MOST_IMPORTERS = 12


def other_backend(flow: Flow) -> str | None:
    """Why a program gets no session, if it picks another backend for standalone Keras."""
    for module in flow.modules if flow.is_standalone else ():
        for name in _backends_chosen(module):
            if name != "tensorflow":
                return f"This program runs Keras on {name!r}. The NPU needs KERAS_BACKEND set to 'tensorflow'."
    return None


def _backends_chosen(module: Module) -> Iterator[object]:
    for node in module.nodes(ast.Subscript) if "KERAS_BACKEND" in module.source.text else ():
        if isinstance(node.slice, ast.Constant) and node.slice.value == "KERAS_BACKEND":
            value = module.assigned_value(node) if isinstance(node.ctx, ast.Store) else None
            if isinstance(value, ast.Constant) and not any(module.branches(node)):
                yield value.value


def remarks(flow: Flow, is_started: bool) -> Iterator[Finding]:
    """`is_started` says that the file is being given a session."""
    if not flow.names_keras:
        yield from _through_a_library(flow)
        return
    yield from _in_workers(flow)
    yield from _wrong_keras(flow)
    if not is_started:
        yield from _left_to_the_caller(flow)


def _through_a_library(flow: Flow) -> Iterator[Finding]:
    module = flow.module
    libraries = {name for other in flow.modules for name in other.imported_packages if is_keras_library(name)}
    calls = training_calls(module)
    if calls and not any(map(has_npu_code, flow.modules)) and (libraries or module.calls_named("fit_generator")):
        if when_run(flow).needs:
            yield Finding(
                calls[0],
                f"Cannot tell which Keras trains here. Before the model is built, call {_CALL} for tf.keras, "
                f"or {_STANDALONE_CALL} for standalone Keras.",
            )
        else:
            yield from _left_to_the_caller(flow)


def _in_workers(flow: Flow) -> Iterator[Finding]:
    for at, name, kind in _workers(flow):
        if kind == "process":
            call = _STANDALONE_CALL if flow.is_standalone else _CALL
            yield Finding(at, f"{name} uses Keras in another process. Call {call} at its start.")
        else:
            message = f"{name} uses Keras in a thread, which may get a session with no NPU."
            yield Finding(at, f"{message} Pass the main thread's session to set_session there.", advice=True)


def _workers(flow: Flow) -> Iterator[tuple[ast.AST, str | None, str]]:
    """The functions and classes that use Keras in a "thread" or "process" before they set a session."""
    module = flow.module
    for event in chain.from_iterable(events_by_scope(module).values()):
        kind = worker_kind(module, event) if event.targets else None
        if kind and flow.of_event(module, event).needs:
            yield event.node, last_name(event.node), kind
    for cls in module.nodes(ast.ClassDef):
        kind = kind_of_worker({name for base in cls.bases for name in module.names(base)})
        runs = (item for item in cls.body if isinstance(item, ast.FunctionDef) and item.name == "run")
        if kind and any(flow.of_scope(module, run).needs for run in runs):
            yield cls, cls.name, kind


def _wrong_keras(flow: Flow) -> Iterator[Finding]:
    """A session that is set for tf.keras alone, in a program on standalone Keras."""
    module = flow.module
    setters = [call for call, effect in keras_effects(module).items() if effect is Effect.SET]
    ours = [
        call for call in setters if module.names(call.func) & {*NPU_SETTERS, "tensorflow.keras.backend.set_session"}
    ]
    names = (name for other in flow.modules for name in other.library_calls)
    if ours and flow.is_standalone and not any(name.startswith("keras.") and "set_session" in name for name in names):
        message = "This sets the session of tf.keras, which standalone Keras shares only from 2.3 on."
        yield Finding(ours[0], f"{message} For an older one, pass it to keras.backend.set_session too.", advice=True)


def _left_to_the_caller(flow: Flow) -> Iterator[Finding]:
    """A module that trains, or uses Keras as it loads, in whichever session the running script has set."""
    module = flow.module
    scopes = ((call, module.function(call) or module.tree) for call in training_calls(module))
    at: ast.AST | None = next((call for call, scope in scopes if flow.of_scope(module, scope).needs), None)
    if at is None and flow.of_scope(module, module.tree).needs:
        at = next((event.node for event in flow.events(module.tree) if event.effect is Effect.USE), None)
    if at is None or when_run(flow).sets or session_sites(module):
        return
    scripts = [(script, when_run(Flow(script))) for script in islice(all_importers(module), _MOST_IMPORTERS)]
    waiting = next((script.path for script, found in scripts if found.needs), None)
    message = "Keras runs here in the session of the script that calls this code."
    if waiting:
        yield Finding(at, f"{message} That is set in {shown(waiting)}, once that file is migrated.", advice=True)
    elif not (has_npu_code(module) or any(found.sets or session_sites(script) for script, found in scripts)):
        call = _STANDALONE_CALL if flow.is_standalone else _CALL
        yield Finding(at, f"{message} Migrate that script too, or call {call} there first.", advice=True)
