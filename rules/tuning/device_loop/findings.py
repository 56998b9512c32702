"""Gives each kind of training in a file its edit, or a finding."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.config_sites import Family
from npumigrate.frameworks.configs.options import run_configs
from npumigrate.frameworks.estimators import estimator_sites
from npumigrate.frameworks.keras.calls import mentions_keras, training_calls
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Module

from .._fetches import training_runs
from .estimators import offload_estimators, trainings_of
from .obstacles import hand_made_loops, not_offloaded
from .sessions import offload_sessions, offloaded_loops


def offload_loops(module: Module, length: int) -> Iterator[Finding]:
    if by_hand := hand_made_loops(module):
        yield Finding(by_hand[0], "This loop is offloaded by hand, so --loop-offload leaves it as it is.", advice=True)
    if any(hand_made_loops(file) for file in module.program.related):
        return
    yield from offload_sessions(module, length)
    yield from offload_estimators(module, length)
    for call in _keras_trainings(module):
        yield not_offloaded(call, "Keras calls the device once for each batch. Only an Estimator made from it can loop")
    for call in _slim_trainings(module):
        yield not_offloaded(call, "this function runs the loop itself, and logs and checks every step")


def has_training(module: Module) -> bool:
    """Whether `offload_loops` has an edit or a finding for a file, or has had one."""
    if training_runs(module) or offloaded_loops(module) or hand_made_loops(module) or run_configs(module):
        return True
    is_estimator_trained = any(trainings_of(site) for site in estimator_sites(module))
    return bool(is_estimator_trained or _keras_trainings(module) or _slim_trainings(module))


def _keras_trainings(module: Module) -> list[ast.Call]:
    return training_calls(module) if any(map(mentions_keras, module.program.related)) else []


def _slim_trainings(module: Module) -> list[ast.Call]:
    return [site.call for site in session_sites(module) if site.family is Family.SLIM and site.title == "train"]
