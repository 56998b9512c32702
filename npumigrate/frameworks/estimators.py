"""The calls that build an Estimator, and where each takes its RunConfig."""

from __future__ import annotations

import ast

from npumigrate.frameworks.config_sites import ConfigSite, Family, Receiver
from npumigrate.semantics.arguments import Slot
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.values import Value

# The position of `config` in each signature of TensorFlow 1.15, or None where it is not known.
_CORE = {
    "ARRegressor": 12, "BaselineClassifier": 5, "BaselineEstimator": 3, "BaselineRegressor": 4,
    "BoostedTreesClassifier": 13, "BoostedTreesEstimator": 12, "BoostedTreesRegressor": 12,
    "CoreTensorForestEstimator": 5, "DNNClassifier": 10, "DNNClassifierWithLayerAnnotations": 10, "DNNEstimator": 8,
    "DNNLinearCombinedClassifier": 12, "DNNLinearCombinedEstimator": 10, "DNNLinearCombinedRegressor": 11,
    "DNNRegressor": 9, "DNNRegressorWithLayerAnnotations": 9, "Estimator": 2, "GANEstimator": None, "KMeans": 9,
    "KMeansClustering": 9, "LSTMAutoRegressor": 10, "LinearClassifier": 6, "LinearEstimator": 4, "LinearRegressor": 5,
    "RNNClassifier": 12, "RNNEstimator": 10, "StateSpaceRegressor": 4, "StructuralEnsembleRegressor": 11,
    "TimeSeriesRegressor": 4, "boosted_trees_classifier_train_in_memory": 13,
    "boosted_trees_regressor_train_in_memory": 12, "model_to_estimator": 4,
}  # fmt: skip
_LEARN = {
    "BaseEstimator": 1, "DNNClassifier": 10, "DNNEstimator": 8, "DNNLinearCombinedClassifier": 13,
    "DNNLinearCombinedEstimator": 11, "DNNLinearCombinedRegressor": 13, "DNNRegressor": 9, "DynamicRnnEstimator": 15,
    "Estimator": 2, "KMeansClustering": 9, "LinearClassifier": 8, "LinearEstimator": 7, "LinearRegressor": 8,
    "LogisticRegressor": 3, "StateSavingRnnEstimator": None, "SVM": 8,
}  # fmt: skip
# Built on contrib.learn, in other packages of contrib.
_LEARN_ELSEWHERE = {
    "GMM": 6, "GradientBoostedDecisionTreeClassifier": None, "GradientBoostedDecisionTreeEstimator": None,
    "GradientBoostedDecisionTreeRegressor": None, "KernelLinearClassifier": 6, "MultiForestMultiHeadEstimator": 5,
    "SDCALinearRegressor": 7, "SDCALogisticClassifier": 7, "TensorForestEstimator": 5, "WALSMatrixFactorization": 15,
}  # fmt: skip
_TPU = {"TPUEstimator": 2}
_NPU = {"NPUEstimator": 2, "model_to_npu_estimator": 5}
ESTIMATOR_TITLES = frozenset((*_CORE, *_LEARN, *_LEARN_ELSEWHERE, *_TPU, *_NPU))
_PACKAGES = ("tensorflow.", "tensorflow_estimator.", "tensorflow_gan.", "npu_bridge.")


def estimator_named(name: str) -> Receiver | None:
    """Returns the Estimator with this canonical name, which may also be that of its `__init__`."""
    home, _, title = name.removesuffix("().__init__").removesuffix(".__init__").rpartition(".")
    if title not in ESTIMATOR_TITLES or not name.startswith(_PACKAGES) or "(" in home:
        return None
    is_in_learn = home.startswith("tensorflow.contrib.learn")
    if title in _TPU:
        receiver = Receiver(Family.TPU_ESTIMATOR, title, Slot("config", _TPU[title]))
    elif title in _NPU:
        receiver = Receiver(Family.NPU_ESTIMATOR, title, Slot("config", _NPU[title]))
    elif title in _LEARN_ELSEWHERE:
        receiver = Receiver(Family.LEARN_ESTIMATOR, title, Slot("config", _LEARN_ELSEWHERE[title]))
    elif is_in_learn and title in _LEARN:
        receiver = Receiver(Family.LEARN_ESTIMATOR, title, Slot("config", _LEARN[title]))
    elif not is_in_learn and title in _CORE:
        receiver = Receiver(Family.ESTIMATOR, title, Slot("config", _CORE[title]))
    else:
        return None
    passes_self = name.endswith(".__init__") and not name.endswith("().__init__")
    return receiver.with_explicit_self() if passes_self else receiver


@per_module
def estimator_sites(module: Module) -> list[ConfigSite]:
    """Returns the calls that build an Estimator.

    They include `super().__init__` in a subclass, and calls of subclasses that leave `__init__` to TensorFlow.
    """
    names = {name for file in (module, *module.program.imported) for name in _estimators_named_in(file)}
    if not names:
        return []
    calls = {*module.possible_calls_to(names), *module.calls_named("__init__"), *module.class_calls}
    return [site for call in sorted(calls, key=start_of) if (site := _site(module, call))]


@per_module
def _estimators_named_in(module: Module) -> set[str]:
    """Returns the canonical names of the Estimators that a file reads, imports or looks up with `getattr`."""
    nodes: list[ast.AST] = [read for title in ESTIMATOR_TITLES for read in reads_of(module, title)]
    nodes += [alias for alias in module.nodes(ast.alias) if alias.name in ESTIMATOR_TITLES]
    nodes += module.calls_named("getattr")
    return {name for node in nodes for name in module.names(node) if estimator_named(name)}


def _site(module: Module, call: ast.Call) -> ConfigSite | None:
    receivers = []
    may_be_something_else = False
    for callee in module.values(call.func):
        if receiver := _estimator_of(callee):
            receivers.append(receiver)
        elif not callee.is_none and not callee.is_guess:
            may_be_something_else = True
    if not receivers:
        return None
    # A call that may build an NPUEstimator is left alone, so that one wins.
    npu_estimators = [receiver for receiver in receivers if receiver.family is Family.NPU_ESTIMATOR]
    first = (npu_estimators or receivers)[0]
    is_sure = not may_be_something_else and all(_take_same_edit(call, receiver, first) for receiver in receivers)
    return ConfigSite(module, call, first.family, first.title, first.slot, is_sure)


def _take_same_edit(call: ast.Call, one: Receiver, other: Receiver) -> bool:
    """Returns whether one edit of a call is right for both Estimators."""
    positions = {one.slot.position, other.slot.position}
    is_by_keyword = all(position is None or position >= len(call.args) for position in positions)
    return one.family is other.family and (len(positions) == 1 or is_by_keyword)


def _estimator_of(callee: Value) -> Receiver | None:
    for name in callee.called_names():
        if receiver := estimator_named(name):
            return receiver
    return None
