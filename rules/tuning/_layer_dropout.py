"""Finds dropout layers, and makes their library call the NPU's dropout."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.datasets import in_pipeline
from npumigrate.rule_api import Finding, Fix, Module, Snippet, is_suppressed, per_module
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.signatures import argument, last_name

from ._npu_ops import runs_on_npu

_FOR_TENSORFLOW = "_use_npu_dropout_in_layers"
_FOR_STANDALONE_KERAS = "_use_npu_dropout_in_keras"
_FUNCTIONS = ("tensorflow.layers.dropout", "tensorflow.contrib.slim.dropout", "tensorflow.contrib.layers.dropout")
_CLASS_HOMES = (
    "tensorflow.layers",
    "tensorflow.keras.layers",
    "tensorflow.keras.layers.core",
    "keras.layers",
    "keras.layers.core",
)
_NOISE_SHAPE_POSITIONS = dict.fromkeys(_FUNCTIONS, 2) | {f"{home}.Dropout": 1 for home in _CLASS_HOMES}


@per_module
def dropout_layers(module: Module) -> list[ast.Call]:
    if not (reads_of(module, "dropout") or reads_of(module, "Dropout")):
        return []
    return sorted(module.calls_to(_NOISE_SHAPE_POSITIONS), key=start_of)


def check_layers(module: Module) -> Iterator[Finding]:
    by_switch: dict[str, list[ast.Call]] = {}
    for call in dropout_layers(module):
        if not runs_on_npu(module, call):
            continue
        name = min(module.names(call.func) & _NOISE_SHAPE_POSITIONS.keys())
        noise_shape = argument(call, "noise_shape", _NOISE_SHAPE_POSITIONS[name])
        if noise_shape and not all(value.is_none for value in module.values(noise_shape)):
            message = "This dropout stays TensorFlow's, because the NPU's cannot broadcast the mask of a noise_shape."
            yield Finding(call, message, advice=True)
        else:
            by_switch.setdefault(_FOR_STANDALONE_KERAS if name.startswith("keras") else _FOR_TENSORFLOW, []).append(
                call
            )
    missing = {switch: calls for switch, calls in by_switch.items() if not _is_called(module, switch)}
    if not missing:
        return
    first = min((calls[0] for calls in missing.values()), key=start_of)
    if _has_a_layer_that_must_stay(module):
        message = (
            "Dropout layers stay TensorFlow's. They can only be changed all together, and one of this program's "
            "is in an input pipeline, or has a comment that silences this rule."
        )
        yield Finding(first, message, advice=True)
        return
    fix = Fix(module)
    lines = [f"{fix.define(Snippet('dropout', switch), calls[0])}()" for switch, calls in missing.items()]
    if _loads_tensorflow_at_the_top(module):
        fix.insert_after_definitions(lines)
    else:
        fix.insert_before(module.statement(first), lines)
    yield Finding(first, "Dropout layers now use the NPU's own dropout, which draws other masks.", fix)


def _is_called(module: Module, switch: str) -> bool:
    return any((last_name(call.func) or "").startswith(switch) for call in module.nodes(ast.Call))


def _has_a_layer_that_must_stay(module: Module) -> bool:
    layers = [(file, call) for file in module.program.files for call in dropout_layers(file)]
    return any(in_pipeline(file, call) or is_suppressed(file, "npu-dropout", call) for file, call in layers)


def _loads_tensorflow_at_the_top(module: Module) -> bool:
    imports = [alias for alias in module.nodes(ast.alias) if module.function(alias) is None]
    return any(module.import_target(alias).startswith(("tensorflow", "keras", "tf_slim")) for alias in imports)
