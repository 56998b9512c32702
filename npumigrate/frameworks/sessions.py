"""The calls that open a session, and where each takes its config."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.values import Value


class Opener(NamedTuple):
    family: str  # the rule that configures it
    title: str
    position: int
    keyword: str = "config"
    is_last: bool = False  # no parameter follows the config


class Site(NamedTuple):
    call: ast.Call
    opener: Opener
    is_sure: bool = True  # False if the callee is something else on some paths


_CLIENT = ("tensorflow", "tensorflow.python", "tensorflow.python.client.session")
_MONITORED = ("tensorflow.train", "tensorflow.python.training.monitored_session")
_SUPERVISOR = ("tensorflow.train.Supervisor", "tensorflow.python.training.supervisor.Supervisor")
_MANAGER = ("tensorflow.train.SessionManager", "tensorflow.python.training.session_manager.SessionManager")
_SLIM = "tensorflow.contrib.slim"
_TRAINING = "tensorflow.contrib.training"
_TRAINING_EVALUATION = (_TRAINING, f"{_TRAINING}.python.training.evaluation")

_CLASSES = (
    (_CLIENT, Opener("session", "Session", 2, is_last=True)),
    (_CLIENT, Opener("session", "InteractiveSession", 2, is_last=True)),
    (_MONITORED, Opener("monitored-session", "MonitoredSession", 0, "session_creator")),
    (_MONITORED, Opener("monitored-session", "SingularMonitoredSession", 3)),
    (_MONITORED, Opener("monitored-session", "ChiefSessionCreator", 2)),
    (_MONITORED, Opener("monitored-session", "WorkerSessionCreator", 2)),
)
_FUNCTIONS = (
    (_MONITORED, Opener("monitored-session", "MonitoredTrainingSession", 9)),
    ((_SLIM, f"{_SLIM}.learning"), Opener("slim", "train", 22, "session_config")),
    ((f"{_SLIM}.evaluation",), Opener("slim", "evaluate_once", 13, "session_config")),
    ((f"{_SLIM}.evaluation",), Opener("slim", "evaluation_loop", 16, "session_config")),
    ((_TRAINING, f"{_TRAINING}.python.training.training"), Opener("slim", "train", 9)),
    (_TRAINING_EVALUATION, Opener("slim", "evaluate_once", 8)),
    (_TRAINING_EVALUATION, Opener("slim", "evaluate_repeatedly", 9)),
)
_METHODS = (
    (_SUPERVISOR, Opener("supervisor", "managed_session", 1)),
    (_SUPERVISOR, Opener("supervisor", "prepare_or_wait_for_session", 1)),
    (_SUPERVISOR, Opener("supervisor", "PrepareSession", 1)),
    (_MANAGER, Opener("supervisor", "prepare_session", 7)),
    (_MANAGER, Opener("supervisor", "recover_session", 6)),
    (_MANAGER, Opener("supervisor", "wait_for_session", 1)),
)


def _table() -> Iterator[tuple[str, Opener]]:
    for homes, opener in (*_CLASSES, *_FUNCTIONS):
        yield from ((f"{home}.{opener.title}", opener) for home in homes)
    methods = [(f"{home}.{opener.title}", "__init__", opener) for homes, opener in _CLASSES for home in homes]
    methods += [(home, opener.title, opener) for homes, opener in _METHODS for home in homes]
    for cls, method, opener in methods:
        yield f"{cls}().{method}", opener
        yield f"{cls}.{method}", opener._replace(position=opener.position + 1)
        if cls in _MANAGER:
            yield from ((f"{owner}().session_manager.{method}", opener) for owner in _SUPERVISOR)


OPENERS = dict(_table())
METHOD_NAMES = tuple(opener.title for _, opener in _METHODS)


@per_module
def session_sites(module: Module) -> list[Site]:
    """Also the calls of the user's subclasses that leave `__init__` to TensorFlow."""
    calls = set(module.possible_calls_to(OPENERS))
    calls.update(call for name in METHOD_NAMES for call in module.calls_named(name))
    calls.update(module.class_calls)
    sites = []
    for call in sorted(calls, key=start_of):
        callees = [value for value in _callees(module, call) if not value.is_none]
        openers = [_opener(value) for value in callees]
        first = next(filter(None, openers), None)
        if first:
            slots = {
                opener and opener[2:4]
                for opener, value in zip(openers, callees, strict=True)
                if opener or not value.is_guess
            }
            sites.append(Site(call, first, len(slots) == 1))
    return sites


def _callees(module: Module, call: ast.Call) -> tuple[Value, ...]:
    """A Supervisor is often handed to a function in another file, so its methods are traced to the importers."""
    callee = call.func
    if isinstance(callee, ast.Attribute) and callee.attr in METHOD_NAMES and not module.names(callee):
        owners = module.values(callee.value, everywhere=True)
        if any(owner.name for owner in owners):
            return tuple(owner._replace(name=owner.name and f"{owner.name}.{callee.attr}") for owner in owners)
    return module.values(callee)


def _opener(callee: Value) -> Opener | None:
    return next(filter(None, map(OPENERS.get, callee.called_names())), None)
