"""The calls with which a script trains, in its own file or in those that it imports."""

from __future__ import annotations

import ast
from enum import Enum
from typing import NamedTuple

from npumigrate.frameworks.estimators import estimator_sites
from npumigrate.frameworks.imports import uses_tensorflow
from npumigrate.frameworks.keras.calls import training_calls
from npumigrate.frameworks.training import train_ops
from npumigrate.rule_api import Module, per_module
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import last_name

_ESTIMATOR_TRAINING = ("train", "train_and_evaluate", "fit")


class Style(Enum):
    ESTIMATOR = "estimator"
    KERAS = "keras"
    SESSION = "session"


class Trainer(NamedTuple):
    style: Style
    module: Module
    call: ast.Call


@per_module
def files_of(script: Module) -> list[Module]:
    """Returns the script and the files it imports, without those that have nothing to do with TensorFlow."""
    return [file for file in (script, *script.program.imported) if uses_tensorflow(file)]


@per_module
def trainers_of(script: Module) -> list[Trainer]:
    files = files_of(script)
    estimators = [Trainer(Style.ESTIMATOR, file, site.call) for file in files for site in estimator_sites(file)]
    if estimators:
        trains = any(file.calls_named(name) for file in files for name in _ESTIMATOR_TRAINING)
        return estimators if trains else []
    found = [Trainer(Style.KERAS, file, call) for file in files for call in training_calls(file)]
    for file in files:
        calls = [op.call for op in train_ops(file)] + scipy_optimizers(file)
        found += [Trainer(Style.SESSION, file, call) for call in calls if _may_run(script, file, call)]
    return found


def scipy_optimizers(module: Module) -> list[ast.Call]:
    return module.calls_named("ScipyOptimizerInterface")


def _may_run(script: Module, module: Module, call: ast.Call) -> bool:
    """False for `self.train_op = ...` in a model's file, if the script and its imports never read `train_op`."""
    statement = module.statement(call)
    if module is script or not isinstance(statement, ast.Assign):
        return True
    names = [last_name(target) for target in statement.targets]
    return any(name is None or reads_of(file, name) for name in names for file in files_of(script))
