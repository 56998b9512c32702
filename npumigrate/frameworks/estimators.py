"""The calls that build an Estimator, and where each takes its RunConfig."""

from __future__ import annotations

import ast
from typing import NamedTuple

from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.values import Value


class Kind(NamedTuple):
    family: str  # "core", "learn" and "tpu" each need their own RunConfig class; "npu" is NPUEstimator
    title: str
    position: int | None  # None where it is not known
    keyword: str = "config"
    is_last: bool = False


class EstimatorSite(NamedTuple):
    call: ast.Call
    kind: Kind
    is_sure: bool = True  # False if the callee is something else on some paths


# Where `config` stands in each signature of TensorFlow 1.15.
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
_OWN_FAMILY = {"TPUEstimator": ("tpu", 2), "NPUEstimator": ("npu", 2), "model_to_npu_estimator": ("npu", 5)}
TITLES = frozenset((*_CORE, *_LEARN, *_LEARN_ELSEWHERE, *_OWN_FAMILY))
_PACKAGES = ("tensorflow.", "tensorflow_estimator.", "tensorflow_gan.", "npu_bridge.")


def kind_named(name: str) -> Kind | None:
    """For the canonical name of a class or function, or of an `__init__`."""
    unbound = name.endswith(".__init__") and not name.endswith("().__init__")
    home, _, title = name.removesuffix("().__init__").removesuffix(".__init__").rpartition(".")
    if title not in TITLES or not name.startswith(_PACKAGES) or "(" in home:
        return None
    position: int | None
    if title in _OWN_FAMILY:
        family, position = _OWN_FAMILY[title]
    elif title in _LEARN_ELSEWHERE:
        family, position = "learn", _LEARN_ELSEWHERE[title]
    else:
        family, table = ("learn", _LEARN) if home.startswith("tensorflow.contrib.learn") else ("core", _CORE)
        if title not in table:
            return None
        position = table[title]
    return Kind(family, title, None if position is None else position + unbound)


@per_module
def estimator_sites(module: Module) -> list[EstimatorSite]:
    """Also `super().__init__` in a subclass, and the calls of subclasses that leave `__init__` to TensorFlow."""
    calls = {call for name, found in module.library_calls.items() if kind_named(name) for call in found}
    calls.update(module.class_calls)
    sites = []
    for call in sorted(calls, key=start_of):
        callees = [(value, _kind_of(value)) for value in module.values(call.func) if not value.is_none]
        kinds = [kind for value, kind in callees if kind or not value.is_guess]
        known = [kind for kind in kinds if kind]
        if known:
            first = next((kind for kind in known if kind.family == "npu"), known[0])
            sites.append(EstimatorSite(call, first, all(kind and _agree(call, kind, first) for kind in kinds)))
    return sites


def _agree(call: ast.Call, one: Kind, other: Kind) -> bool:
    """Whether one edit suits a call of either."""
    is_by_keyword = all(kind.position is None or kind.position >= len(call.args) for kind in (one, other))
    return one.family == other.family and (one.position == other.position or is_by_keyword)


def _kind_of(callee: Value) -> Kind | None:
    return next(filter(None, map(kind_named, callee.called_names())), None)
