"""The signs that a file runs eagerly or needs TensorFlow 2, and the signs that it builds a graph for a session."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.frameworks.sessions import session_sites
from npumigrate.semantics.entry import is_main_guard
from npumigrate.semantics.mentions import mentions, reads_of
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import FUNCTIONS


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
_SWITCHES = _names(
    """
    enable_eager_execution enable_v2_behavior compat.v2.enable_v2_behavior contrib.eager.enable_eager_execution
    contrib.eager.run contrib.eager.python.tfe.enable_eager_execution python.framework.ops.enable_eager_execution
    """
)
_TAPES = _names("GradientTape compat.v2.GradientTape")
_TRACERS = _names("function compat.v2.function")
_GRAPH_NAMES = _names(
    "contrib disable_eager_execution disable_v2_behavior get_variable global_variables_initializer placeholder"
)
_ESTIMATOR_NAMES = _names("estimator contrib.learn.Estimator contrib.tpu.TPUEstimator")
_ALWAYS_TRUE = re.compile(r"not .*executing_eagerly\(\)$|.*(?:__version__|VERSION)")


class Sign(NamedTuple):
    node: ast.AST
    what: str  # completes "This file ..."


@per_module
def eager_switches(module: Module) -> list[ast.Call]:
    """The calls that turn eager execution on."""
    text = module.source.text
    return module.calls_to(_SWITCHES) if "eager" in text or "v2_behavior" in text else []


def always_runs(module: Module, node: ast.AST, hops: int = 3) -> bool:
    """Whether a run of this file reaches a node whatever its flags say."""
    for branch, _ in module.branches(node):
        if not (is_main_guard(branch) or _ALWAYS_TRUE.match(module.source.code(branch.test))):
            return False
    if any(isinstance(outer, ast.BoolOp | ast.Lambda) for outer in module.ancestors(node)):
        return False
    function = module.function(node)
    if not isinstance(function, FUNCTIONS):
        return True
    kind = ast.Attribute if isinstance(module.parent(function), ast.ClassDef) else ast.Name
    uses = [read for read in reads_of(module, function.name) if isinstance(read, kind)]
    # `tf.app.run()` calls main without naming it.
    return any(always_runs(module, use, hops - 1) for use in uses) if uses and hops else function.name == "main"


@per_module
def opens_sessions(module: Module) -> bool:
    return bool(session_sites(module) or mentions(module, _ESTIMATOR_NAMES)) or any(
        name.startswith("tensorflow.estimator.") for name in module.library_calls
    )


@per_module
def builds_graph(module: Module) -> bool:
    uses_contrib = any(".contrib" in module.import_target(alias) for alias in module.nodes(ast.alias))
    return uses_contrib or bool(mentions(module, _GRAPH_NAMES)) or opens_sessions(module)


def version_2_names(module: Module) -> list[tuple[ast.expr, str]]:
    return [item for item in mentions(module, VERSION_2_NAMES) if "compat.v1" not in module.source.code(item[0])]


def implied_signs(module: Module) -> Iterator[Sign]:
    """What makes sense only where eager execution is the default. A graph may hold a tape too, so check for one."""
    for node, name in version_2_names(module):
        yield Sign(node, f"uses {name.replace('tensorflow', 'tf', 1)}, which only TensorFlow 2 has")
    for alias in module.nodes(ast.alias):
        if alias.asname == "tf" and module.import_target(alias) == "tensorflow.compat.v2":
            yield Sign(alias, "is written for the TensorFlow 2 API")
    for node, _ in mentions(module, _TAPES):
        yield Sign(node, "takes gradients with GradientTape and opens no session")
    if any(not call.args for call in module.calls_named("numpy")) and "torch" not in module.imported_packages:
        for node, _ in mentions(module, _TRACERS):
            yield Sign(node, "reads the results of tf.function eagerly")
        for call in module.calls_named("numpy"):
            if (module.resolve(call.func) or "").startswith("tensorflow.") and not reads_of(module, "py_function"):
                yield Sign(call, "reads tensors with .numpy()")


def native_npu_device_import(module: Module) -> ast.alias | None:
    """The import of npu_device in a file that does not use its layer for TensorFlow 1 code."""
    if "npu_device" not in module.imported_packages or re.search(r"npu_device\.compat|enable_v1", module.source.text):
        return None
    return next(alias for alias in module.nodes(ast.alias) if module.import_target(alias).startswith("npu_device"))
