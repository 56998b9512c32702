"""The signs that a file runs eagerly or needs TensorFlow 2, and the signs that it builds a graph for a session."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.frameworks.names import canonical
from npumigrate.frameworks.sessions import session_sites
from npumigrate.semantics import call_graph
from npumigrate.semantics.mentions import mentions, reads_of
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.signatures import dotted, last_name


def _names(words: str) -> frozenset[str]:
    return frozenset(f"tensorflow.{word}" for word in words.split())


# TensorFlow 1.15 lacks these.
VERSION_2_NAMES = _names(
    """
    config.list_logical_devices config.list_physical_devices config.run_functions_eagerly config.set_visible_devices
    data.AUTOTUNE distribute.MultiWorkerMirroredStrategy distribute.TPUStrategy initializers.GlorotUniform
    keras.layers.MultiHeadAttention keras.layers.Normalization keras.layers.RandomFlip keras.layers.RandomRotation
    keras.layers.Rescaling keras.layers.Resizing keras.layers.StringLookup keras.layers.TextVectorization
    keras.layers.experimental keras.mixed_precision.LossScaleOptimizer keras.mixed_precision.set_global_policy
    keras.optimizers.AdamW keras.optimizers.legacy keras.preprocessing.image_dataset_from_directory
    keras.utils.image_dataset_from_directory keras.utils.set_random_seed keras.utils.text_dataset_from_directory
    losses.BinaryCrossentropy losses.CategoricalCrossentropy losses.MeanSquaredError
    losses.SparseCategoricalCrossentropy metrics.Accuracy metrics.CategoricalAccuracy metrics.Mean
    metrics.SparseCategoricalAccuracy optimizers random.set_seed summary.create_file_writer
    """
)
_EAGER_STARTERS = _names(
    """
    enable_eager_execution enable_v2_behavior compat.v2.enable_v2_behavior contrib.eager.enable_eager_execution
    contrib.eager.run contrib.eager.python.tfe.enable_eager_execution python.framework.ops.enable_eager_execution
    """
)
_TAPES = _names("GradientTape compat.v2.GradientTape")
_TF_FUNCTIONS = _names("function compat.v2.function")
_GRAPH_NAMES = _names(
    "contrib disable_eager_execution disable_v2_behavior get_variable global_variables_initializer placeholder"
)
_ESTIMATOR_NAMES = _names("estimator contrib.learn.Estimator contrib.tpu.TPUEstimator")
_ESTIMATOR_METHODS = ("train", "evaluate", "predict")


class Sign(NamedTuple):
    """Something in a file that shows that it runs eagerly."""

    node: ast.AST
    what: str  # completes "This file ..."


@per_module
def eager_switches(module: Module) -> list[ast.Call]:
    """Returns the calls that turn eager execution on."""
    return module.calls_to(_EAGER_STARTERS)


def always_starts_eager(module: Module, call: ast.Call) -> bool:
    """Returns whether one of `eager_switches` runs whatever the script's flags say."""
    if call_graph.always_runs(module, call, _depends_on_a_flag):
        return True
    # `main` may be started in a way that is not traced, such as `fire.Fire(main)`.
    function = module.function(call)
    if function is None or function.name != "main" or _depends_on_a_flag(module, call):
        return False
    uses = call_graph.references(module, function)
    return not any(_depends_on_a_flag(use.module, use.node) for use in uses)


def _depends_on_a_flag(module: Module, node: ast.AST) -> bool:
    return not all(map(_checks_the_installation, call_graph.conditions_around(module, node)))


def _checks_the_installation(condition: ast.AST) -> bool:
    """Returns True for `except ...:`, `if not tf.executing_eagerly():` and `if tf.__version__ < "2":`."""
    if not isinstance(condition, ast.If | ast.IfExp):
        return isinstance(condition, ast.ExceptHandler)
    match condition.test:
        case ast.UnaryOp(op=ast.Not(), operand=ast.Call(func=func)) if last_name(func) == "executing_eagerly":
            return True
    names = [last_name(node) or "" for node in ast.walk(condition.test)]
    return any(name == "__version__" or "VERSION" in name for name in names)


@per_module
def opens_sessions(module: Module) -> bool:
    """Returns whether a file opens a session, or uses an Estimator, which opens its own."""
    if session_sites(module) or mentions(module, _ESTIMATOR_NAMES):
        return True
    names = {canonical(module.import_target(alias)) for alias in module.nodes(ast.alias)}
    for method in _ESTIMATOR_METHODS:
        for call in module.calls_named(method):
            names |= module.names(call.func)
    return any(name.startswith("tensorflow.estimator.") for name in names)


@per_module
def builds_graph(module: Module) -> bool:
    """Returns whether a file uses something that works only with a graph, such as `tf.placeholder`."""
    imports_contrib = any(".contrib" in module.import_target(alias) for alias in module.nodes(ast.alias))
    return imports_contrib or bool(mentions(module, _GRAPH_NAMES)) or opens_sessions(module)


@per_module
def version_2_names(module: Module) -> list[tuple[ast.expr, str]]:
    """Returns each use of a name that only TensorFlow 2 has, with that name."""
    return [(node, name) for node, name in mentions(module, VERSION_2_NAMES) if "compat.v1" not in (dotted(node) or "")]


def implied_signs(module: Module) -> Iterator[Sign]:
    """Yields what suggests that eager execution is the default. The caller must still check that no graph is built."""
    for node, name in version_2_names(module):
        yield Sign(node, f"uses {name.replace('tensorflow', 'tf', 1)}, which only TensorFlow 2 has")
    for alias in module.nodes(ast.alias):
        if alias.asname == "tf" and module.import_target(alias) == "tensorflow.compat.v2":
            yield Sign(alias, "is written for the TensorFlow 2 API")
    for node, _ in mentions(module, _TAPES):
        yield Sign(node, "takes gradients with GradientTape and opens no session")
    yield from _numpy_signs(module)


def _numpy_signs(module: Module) -> Iterator[Sign]:
    calls = module.calls_named("numpy")
    if all(call.args for call in calls) or "torch" in module.imported_packages:
        return
    for node, _ in mentions(module, _TF_FUNCTIONS):
        yield Sign(node, "reads the results of tf.function eagerly")
    # The function that `tf.py_function` calls runs eagerly in a graph too.
    if not reads_of(module, "py_function"):
        for call in calls:
            if (module.resolve(call.func) or "").startswith("tensorflow."):
                yield Sign(call, "reads tensors with .numpy()")


def native_npu_device_import(module: Module) -> ast.alias | None:
    """Returns the import of npu_device, unless the file uses `npu_device.compat`, its layer for TensorFlow 1 code."""
    if "npu_device" not in module.imported_packages or reads_of(module, "enable_v1"):
        return None
    imports = [alias for alias in module.nodes(ast.alias) if module.import_target(alias).startswith("npu_device")]
    names = [module.import_target(alias) for alias in imports]
    names += [module.resolve(read) or "" for read in reads_of(module, "compat")]
    if any(name.startswith("npu_device.compat") for name in names):
        return None
    return imports[0]
