"""What the keras rule cannot do for a file, as findings."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.state import has_npu_code
from npumigrate.frameworks.keras.calls import NPU_SETTERS, Effect, is_keras_library, session_setters, training_calls
from npumigrate.frameworks.keras.context import WORKER_PACKAGES, worker_kind, worker_kind_of_names
from npumigrate.frameworks.keras.events import all_events, events_of
from npumigrate.frameworks.keras.flow import Flow, flow_of
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Module, per_module
from npumigrate.semantics.call_graph import scope_of
from npumigrate.semantics.signatures import last_name
from npumigrate.source.display import shown

_CALL = "set_keras_session_npu_config()"
_STANDALONE_CALL = f"keras.backend.set_session({_CALL})"
_TF_KERAS_SETTERS = NPU_SETTERS | {"tensorflow.keras.backend.set_session"}


def other_backend(flow: Flow) -> str | None:
    """Returns the backend that a program picks for standalone Keras, if that is not TensorFlow."""
    if not flow.is_standalone:
        return None
    chosen = (name for module in flow.modules for name in _backends_chosen(module))
    return next((name for name in chosen if name != "tensorflow"), None)


@per_module
def _backends_chosen(module: Module) -> list[str]:
    """Returns the name in each `os.environ["KERAS_BACKEND"] = "theano"` that is not under a condition."""
    names = []
    for node in module.nodes(ast.Subscript):
        is_key = isinstance(node.slice, ast.Constant) and node.slice.value == "KERAS_BACKEND"
        if is_key and isinstance(node.ctx, ast.Store) and not any(module.branches(node)):
            value = module.assigned_value(node)
            if isinstance(value, ast.Constant):
                names.append(str(value.value))
    return names


def remarks(flow: Flow, gets_session: bool) -> Iterator[Finding]:
    """Yields the findings for a program that uses Keras. `gets_session` says that the rule sets one in this file."""
    yield from _in_workers(flow)
    yield from _wrong_keras(flow)
    if not gets_session:
        yield from _left_to_the_caller(flow)


def through_a_library(flow: Flow) -> Iterator[Finding]:
    """Yields the finding for a program that trains a model of a library, and never uses Keras itself."""
    module = flow.module
    calls = training_calls(module)
    if not calls or any(map(has_npu_code, flow.modules)):
        return
    has_library = any(is_keras_library(name) for other in flow.modules for name in other.imported_packages)
    if not has_library and not module.calls_named("fit_generator"):
        return
    if flow.when_run.needs:
        yield Finding(
            calls[0],
            f"Cannot tell which Keras trains here. Before the model is built, call {_CALL} for tf.keras, "
            f"or {_STANDALONE_CALL} for standalone Keras.",
        )
    else:
        yield from _left_to_the_caller(flow)


def _call_to_suggest(flow: Flow) -> str:
    return _STANDALONE_CALL if flow.is_standalone else _CALL


def _in_workers(flow: Flow) -> Iterator[Finding]:
    if all(WORKER_PACKAGES.isdisjoint(module.imported_packages) for module in flow.modules):
        return
    for at, name, kind in _workers(flow):
        if kind == "process":
            yield Finding(at, f"{name} uses Keras in another process. Call {_call_to_suggest(flow)} at its start.")
        else:
            message = f"{name} uses Keras in a thread, which may get a session with no NPU."
            yield Finding(at, f"{message} Pass the main thread's session to set_session there.", advice=True)


def _workers(flow: Flow) -> Iterator[tuple[ast.AST, str | None, str]]:
    """Yields the place, name and kind of each thread or process that uses Keras before it sets a session."""
    module = flow.module
    for event in all_events(module):
        kind = worker_kind(module, event)
        if kind and flow.of_event(module, event).needs:
            yield event.node, last_name(event.node), kind
    for cls in module.nodes(ast.ClassDef):
        kind = worker_kind_of_names({name for base in cls.bases for name in module.names(base)})
        runs = (item for item in cls.body if isinstance(item, ast.FunctionDef) and item.name == "run")
        if kind and any(flow.of_scope(module, run).needs for run in runs):
            yield cls, cls.name, kind


def _wrong_keras(flow: Flow) -> Iterator[Finding]:
    """Reports a session that is set for tf.keras alone, in a program on standalone Keras."""
    module = flow.module
    setters = [call for call in session_setters(module) if module.names(call.func) & _TF_KERAS_SETTERS]
    if setters and flow.is_standalone and not any(map(_sets_standalone_session, flow.modules)):
        message = "This sets the session of tf.keras, which standalone Keras shares only from 2.3 on."
        yield Finding(setters[0], f"{message} For an older one, pass it to keras.backend.set_session too.", advice=True)


def _sets_standalone_session(module: Module) -> bool:
    return any(name.startswith("keras.") for call in session_setters(module) for name in module.names(call.func))


def _left_to_the_caller(flow: Flow) -> Iterator[Finding]:
    """Reports a module that relies on the session of the script that imports it, unless that script has one."""
    module = flow.module
    at = _use_without_session(flow)
    if at is None or flow.when_run.sets or session_sites(module):
        return
    scripts = module.program.importers
    waiting = next((script.path for script in scripts if flow_of(script).when_run.needs), None)
    message = "Keras runs here in the session of the script that calls this code."
    if waiting:
        yield Finding(at, f"{message} That is set in {shown(waiting)}, once that file is migrated.", advice=True)
    elif not has_npu_code(module) and not any(map(_has_session, scripts)):
        advice = f"Migrate that script too, or call {_call_to_suggest(flow)} there first."
        yield Finding(at, f"{message} {advice}", advice=True)


def _use_without_session(flow: Flow) -> ast.AST | None:
    """Returns the first call that trains, or else uses Keras while the file loads, before a session is set."""
    module = flow.module
    for call in training_calls(module):
        if flow.of_scope(module, scope_of(module, call)).needs:
            return call
    use = next((event.node for event in events_of(module, module.tree) if event.effect is Effect.USE), None)
    return use if use and flow.of_scope(module, module.tree).needs else None


def _has_session(script: Module) -> bool:
    return flow_of(script).when_run.sets or bool(session_sites(script))
