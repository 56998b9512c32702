"""What a call does to Keras's session: runs something in it, sets it, or throws it away."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable
from enum import Enum

from npumigrate.frameworks.helper_files import HCCL_STARTERS, HELPERS
from npumigrate.frameworks.npu_names import SESSION_HELPERS, short_name
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import FUNCTIONS, start_of
from npumigrate.semantics.signatures import argument, last_name, package_of
from npumigrate.semantics.values import Value


class Effect(Enum):
    TRAIN = "train"
    USE = "use"  # runs in the session: predicts, or reads or sets weights
    GUESS = "guess"  # `predict` or a similar method, on an object that could be a Keras model
    BUILD = "build"  # makes a model, which needs no session yet
    OTHER = "other"  # any other part of Keras, or a library that could call it
    PREPARE = "prepare"  # must come before the first session
    SET = "set"
    CLEAR = "clear"  # clear_session
    NEW_GRAPH = "new graph"  # reset_default_graph


NPU_SETTERS = SESSION_HELPERS - {"npu_bridge.init_resource", *HCCL_STARTERS}
_TRAINING = frozenset(("fit", "fit_generator", "train_on_batch"))
# Other libraries have methods of these names too.
_COMMON_METHODS = frozenset(("fit", "predict", "evaluate", "predict_proba", "save", "get_weights", "set_weights"))
_METHODS = _TRAINING | _COMMON_METHODS | {
    "evaluate_generator", "load_weights", "predict_classes", "predict_generator", "predict_on_batch", "reset_states",
    "save_weights", "test_on_batch",
}  # fmt: skip
_FIT_KEYWORDS = frozenset(("epochs", "nb_epoch", "steps_per_epoch", "validation_data", "validation_split"))
_SESSION_FUNCTIONS = frozenset((
    "KerasClassifier", "KerasRegressor", "batch_get_value", "batch_set_value", "eval", "export_saved_model",
    "function", "get_session", "get_value", "load_from_saved_model", "load_model", "multi_gpu_model", "save_model",
    "set_value", "_get_available_gpus",
))  # fmt: skip
_HELPERS_IN_THE_SESSION = frozenset(
    ("hccl_allreduce", "hccl_allgather", "hccl_broadcast", "hccl_broadcast_weights", "hccl_load_model")
)
_NO_MODELS_INSIDE = frozenset(("keras", "keras_preprocessing", *HELPERS))
_BUILDERS = frozenset(("Model", "Sequential", "clone_model", "model_from_config", "model_from_json", "model_from_yaml"))
_PREPARATIONS = (
    ".init_resource",
    *HCCL_STARTERS,
    ".initialize_system",
    ".disable_v2_behavior",
    ".disable_eager_execution",
    "_op_parallelism_threads",
)
_NO_KERAS_INSIDE = sys.stdlib_module_names | {
    "absl", "argparse", "cPickle", "click", "coloredlogs", "cv2", "easydict", "gensim", "h5py", "hccl", "horovod",
    "imageio", "IPython", "jieba", "librosa", "matplotlib", "moxing", "nltk", "npu_bridge", "numpy", "pandas", "PIL",
    "pylab", "scipy", "seaborn", "six", "skimage", "sklearn", "tensorflow", "tqdm", "yaml", *HELPERS,
}  # fmt: skip
_BACKEND_SETTINGS = frozenset(
    (
        "backend",
        "epsilon",
        "floatx",
        "image_data_format",
        "image_dim_ordering",
        "set_epsilon",
        "set_floatx",
        "set_image_data_format",
        "set_image_dim_ordering",
    )
)
_DATA_PARTS = frozenset(("datasets", "preprocessing", "utils"))
# These may return anything.
_LOOK_UPS = (
    "builtins.getattr()",
    "builtins.eval()",
    "builtins.globals()",
    "builtins.__import__()",
    "importlib.import_module()",
    "pickle.load()",
)
_PYTHON_2_BUILTINS = ("raw_input", "reload", "unichr", "unicode", "xrange")
# Libraries of Keras models whose names do not say so.
_ON_KERAS = frozenset(("classification_models", "deepctr", "efficientnet", "kashgari", "mrcnn", "segmentation_models"))


def keras_path(name: str) -> list[str]:
    """Returns the parts of a canonical name below `keras` or `tensorflow.keras`.

    That is `[""]` for the package itself, and `[]` for a name outside it.
    """
    package, _, rest = name.removeprefix("tensorflow.").partition(".")
    return rest.split(".") if package == "keras" else []


def is_for_data(name: str) -> bool:
    """Returns whether a name is in the parts of Keras that only load and prepare data."""
    path = keras_path(name)
    return bool(path) and path[0] in _DATA_PARTS and "multi_gpu" not in name


def library_name(value: Value) -> str | None:
    """Returns a value's library name, or None if it has none or is the result of a look-up such as `getattr`."""
    return None if (value.name or "").startswith(_LOOK_UPS) else value.name


def is_keras_library(name: str) -> bool:
    """Returns whether a name is from another library that builds Keras models."""
    package = package_of(name)
    return package in _ON_KERAS or ("keras" in package and package not in _NO_MODELS_INSIDE)


@per_module
def mentions_keras(module: Module) -> bool:
    """Returns whether a file imports something with "keras" in its name, or reads `tf.keras`. This is a cheap test."""
    imports = (module.import_target(alias) for alias in module.nodes(ast.alias))
    return any("keras" in name for name in imports) or bool(reads_of(module, "keras"))


@per_module
def training_calls(module: Module) -> list[ast.Call]:
    """Returns the calls that train a Keras model, such as `model.fit(x, y)`."""
    return _calls_with(module, Effect.TRAIN, _TRAINING)


@per_module
def session_setters(module: Module) -> list[ast.Call]:
    """Returns the calls that give Keras a session, such as `backend.set_session(session)`."""
    words = ["set_session", "InteractiveSession", *map(short_name, NPU_SETTERS)]
    return _calls_with(module, Effect.SET, words)


def _calls_with(module: Module, effect: Effect, last_names: Iterable[str]) -> list[ast.Call]:
    calls = []
    for name in last_names:
        for read in reads_of(module, name):
            call = module.call_of(read)
            if call and effect_of(module, call) is effect:
                calls.append(call)
    return sorted(calls, key=start_of)


@per_module
def effect_of(module: Module, call: ast.Call) -> Effect | None:
    """Returns what a call itself does with Keras. The bodies of the user's functions are not looked at."""
    if isinstance(call.func, ast.Attribute) and call.func.attr in _METHODS:
        return _method_effect(module, call, call.func)
    callees = module.values(call.func)
    for callee in callees:
        effect = _library_effect(call, callee.name) if callee.name else _class_effect(callee)
        if effect:
            return effect
    return Effect.OTHER if any(_could_reach_keras(call, callee) for callee in callees) else None


def _could_reach_keras(call: ast.Call, callee: Value) -> bool:
    if not callee.name:
        is_own = isinstance(callee.node, (*FUNCTIONS, ast.ClassDef, ast.Lambda))
        return (
            not is_own and not isinstance(call.func, ast.Attribute) and last_name(call.func) not in _PYTHON_2_BUILTINS
        )
    if keras_path(callee.name):
        return not (_is_on_data(callee.name) or callee.name.rpartition(".")[2] in _BACKEND_SETTINGS)
    if callee.name.startswith(("pickle.", "importlib.", *_LOOK_UPS)):
        return True
    return package_of(callee.name) not in _NO_KERAS_INSIDE


def _class_effect(callee: Value) -> Effect | None:
    """Returns BUILD for one of the user's subclasses of `keras.Model`."""
    if not isinstance(callee.node, ast.ClassDef) or not callee.node.bases:
        return None
    bases = callee.module.library_bases(callee)
    return Effect.BUILD if any(keras_path(base) and base.rpartition(".")[2] in _BUILDERS for base in bases) else None


def _library_effect(call: ast.Call, name: str) -> Effect | None:
    path, last = keras_path(name), name.rpartition(".")[2]
    if name in NPU_SETTERS or (name.startswith("tensorflow.") and last == "InteractiveSession"):
        return Effect.SET
    if name.endswith(_PREPARATIONS) or (last == "init" and package_of(name) == "horovod"):
        return Effect.PREPARE
    if name.startswith("tensorflow.") and last == "reset_default_graph":
        return Effect.NEW_GRAPH
    if package_of(name) in HELPERS:
        return Effect.USE if last in _HELPERS_IN_THE_SESSION else None
    if last in ("set_session", "clear_session") and (path or is_keras_library(name)):
        return Effect.SET if last == "set_session" else Effect.CLEAR
    if is_keras_library(name):
        return Effect.USE if _may_load_weights(call, last.startswith("load") or last[:1].isupper()) else Effect.BUILD
    if not path or "(" in name:
        return None
    return _keras_function_effect(call, path[0], last)


def _keras_function_effect(call: ast.Call, subpackage: str, last: str) -> Effect | None:
    if last in _SESSION_FUNCTIONS or (last == "model_to_estimator" and argument(call, "keras_model_path", 1)):
        return Effect.USE
    is_application = subpackage == "applications" and last[:1].isupper()
    if subpackage in ("applications", "layers") and _may_load_weights(call, is_application):
        return Effect.USE
    return Effect.BUILD if is_application or last in _BUILDERS else None


def _may_load_weights(call: ast.Call, by_default: bool) -> bool:
    weights = argument(call, "weights")
    if weights is None:
        return by_default
    return not (isinstance(weights, ast.Constant) and weights.value is None)


def _method_effect(module: Module, call: ast.Call, method: ast.Attribute) -> Effect | None:
    """Returns the effect of `model.fit(...)` or a similar method, whose owner often cannot be traced."""
    used = Effect.TRAIN if method.attr in _TRAINING else Effect.USE
    keywords = {item.arg for item in call.keywords}
    looks_like_keras = method.attr not in _COMMON_METHODS or (used is Effect.TRAIN and bool(keywords & _FIT_KEYWORDS))
    callees = module.values(method)
    names = [name for callee in callees if (name := library_name(callee))]
    if any(is_keras_library(name) or (keras_path(name) and not _is_on_data(name)) for name in names):
        return used
    if "input_fn" in keywords or any(isinstance(callee.node, FUNCTIONS) for callee in callees):
        return None
    if looks_like_keras and not any(name.startswith(("tensorflow.", "tflearn.", "torch.")) for name in names):
        return used
    return None if names or last_name(method) == "save" else Effect.GUESS


def _is_on_data(name: str) -> bool:
    return is_for_data(name.partition("(")[0])
