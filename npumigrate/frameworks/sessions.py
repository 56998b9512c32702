"""The calls that open a session, and where each takes its config."""

from __future__ import annotations

import ast

from npumigrate.frameworks.config_sites import ConfigSite, Family, Receiver
from npumigrate.semantics.arguments import Slot
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.values import Value

_CLIENT = ("tensorflow", "tensorflow.python", "tensorflow.python.client.session")
_MONITORED = ("tensorflow.train", "tensorflow.python.training.monitored_session")
_SUPERVISOR = ("tensorflow.train.Supervisor", "tensorflow.python.training.supervisor.Supervisor")
_MANAGER = ("tensorflow.train.SessionManager", "tensorflow.python.training.session_manager.SessionManager")
_SLIM = "tensorflow.contrib.slim"
_TRAINING = "tensorflow.contrib.training"
_TRAINING_EVALUATION = (_TRAINING, f"{_TRAINING}.python.training.evaluation")

# Each row has the modules or classes where a receiver can be found, and the receiver.
_CLASSES = (
    (_CLIENT, Receiver(Family.SESSION, "Session", Slot("config", 2, is_last=True))),
    (_CLIENT, Receiver(Family.SESSION, "InteractiveSession", Slot("config", 2, is_last=True))),
    (_MONITORED, Receiver(Family.MONITORED_SESSION, "MonitoredSession", Slot("session_creator", 0))),
    (_MONITORED, Receiver(Family.MONITORED_SESSION, "SingularMonitoredSession", Slot("config", 3))),
    (_MONITORED, Receiver(Family.MONITORED_SESSION, "ChiefSessionCreator", Slot("config", 2))),
    (_MONITORED, Receiver(Family.MONITORED_SESSION, "WorkerSessionCreator", Slot("config", 2))),
)
_FUNCTIONS = (
    (_MONITORED, Receiver(Family.MONITORED_SESSION, "MonitoredTrainingSession", Slot("config", 9))),
    ((_SLIM, f"{_SLIM}.learning"), Receiver(Family.SLIM, "train", Slot("session_config", 22))),
    ((f"{_SLIM}.evaluation",), Receiver(Family.SLIM, "evaluate_once", Slot("session_config", 13))),
    ((f"{_SLIM}.evaluation",), Receiver(Family.SLIM, "evaluation_loop", Slot("session_config", 16))),
    ((_TRAINING, f"{_TRAINING}.python.training.training"), Receiver(Family.SLIM, "train", Slot("config", 9))),
    (_TRAINING_EVALUATION, Receiver(Family.SLIM, "evaluate_once", Slot("config", 8))),
    (_TRAINING_EVALUATION, Receiver(Family.SLIM, "evaluate_repeatedly", Slot("config", 9))),
)
_METHODS = (
    (_SUPERVISOR, Receiver(Family.SUPERVISOR, "managed_session", Slot("config", 1))),
    (_SUPERVISOR, Receiver(Family.SUPERVISOR, "prepare_or_wait_for_session", Slot("config", 1))),
    (_SUPERVISOR, Receiver(Family.SUPERVISOR, "PrepareSession", Slot("config", 1))),
    (_MANAGER, Receiver(Family.SUPERVISOR, "prepare_session", Slot("config", 7))),
    (_MANAGER, Receiver(Family.SUPERVISOR, "recover_session", Slot("config", 6))),
    (_MANAGER, Receiver(Family.SUPERVISOR, "wait_for_session", Slot("config", 1))),
)


def _receivers_by_name() -> dict[str, Receiver]:
    table = {}
    for homes, receiver in (*_CLASSES, *_FUNCTIONS):
        for home in homes:
            table[f"{home}.{receiver.title}"] = receiver
    methods = [(f"{home}.{receiver.title}", "__init__", receiver) for homes, receiver in _CLASSES for home in homes]
    methods += [(home, receiver.title, receiver) for homes, receiver in _METHODS for home in homes]
    for cls, method, receiver in methods:
        table[f"{cls}().{method}"] = receiver
        table[f"{cls}.{method}"] = receiver.with_explicit_self()
        if cls in _MANAGER:
            for supervisor in _SUPERVISOR:
                table[f"{supervisor}().session_manager.{method}"] = receiver
    return table


# By canonical name.
SESSION_RECEIVERS = _receivers_by_name()
SUPERVISOR_METHODS = tuple(receiver.title for _, receiver in _METHODS)


@per_module
def session_sites(module: Module) -> list[ConfigSite]:
    """Returns the calls that open a session, including those of subclasses that leave `__init__` to TensorFlow."""
    calls = {*module.possible_calls_to(SESSION_RECEIVERS), *module.class_calls}
    for name in SUPERVISOR_METHODS:
        calls.update(module.calls_named(name))
    return [site for call in sorted(calls, key=start_of) if (site := _site(module, call))]


def _site(module: Module, call: ast.Call) -> ConfigSite | None:
    receivers = []
    may_be_something_else = False
    for callee in _callees(module, call):
        known = [SESSION_RECEIVERS[name] for name in callee.called_names() if name in SESSION_RECEIVERS]
        if known:
            receivers.append(known[0])
        elif not callee.is_none and not callee.is_guess:
            may_be_something_else = True
    if not receivers:
        return None
    first = receivers[0]
    is_sure = not may_be_something_else and all(receiver.slot == first.slot for receiver in receivers)
    return ConfigSite(module, call, first.family, first.title, first.slot, is_sure)


def _callees(module: Module, call: ast.Call) -> tuple[Value, ...]:
    callee = call.func
    # A Supervisor is often passed to a function in another file, so it is also traced through the importers.
    if isinstance(callee, ast.Attribute) and callee.attr in SUPERVISOR_METHODS and not module.names(callee):
        owners = module.values(callee.value, everywhere=True)
        if any(owner.name for owner in owners):
            return tuple(
                owner._replace(name=f"{owner.name}.{callee.attr}") if owner.name else owner for owner in owners
            )
    return module.values(callee)
