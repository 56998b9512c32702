"""Leave eager and TensorFlow 2 code alone, and say that it needs npu_device.

npu_bridge runs the graphs of TensorFlow 1.15 sessions. Eager code has no session, and Huawei serves it with another
adapter, npu_device, on TensorFlow 2.

A file counts if it always turns eager execution on. It also counts if it uses GradientTape or a name that only
TensorFlow 2 has, and neither it nor the files around it build a graph. A file that trains a Keras model follows the
files that it runs with. Session code under `tf.compat.v1`, and code with eager execution behind a flag, is migrated as
usual. If this rule is wrong about a file, add `# npumigrate: ignore-file[eager-code]`.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter_2.x/README.md

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks import eager
from npumigrate.frameworks.devices import condition_words
from npumigrate.frameworks.eager import Sign
from npumigrate.rule_api import Finding, Module, Phase, Settings, is_file_suppressed, is_suppressed, per_module
from npumigrate.semantics.entry import is_entry_script

from ._conditions import is_guarded
from ._old_names import short

PHASE = Phase.SCREEN
EXAMPLE = """\
import tensorflow as tf

tf.enable_eager_execution()
model.fit(images, labels)
"""

_NAME = "eager-code"
_REMEDY = "Eager code needs TensorFlow 2 and Huawei's npu_device: start it with npu_device.open().as_default()."
_KERAS_RUNS = ("fit", "fit_generator", "train_on_batch", "evaluate", "predict")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    sign = _own_sign(module) or _borrowed_sign(module)
    if sign is None:
        yield from _advice_for_graph_code(module)
    elif any(map(eager.native_npu_device_import, module.program.related)):
        message = "This file runs with npu_device, the adapter for TensorFlow 2, so it is left alone."
        yield Finding(sign.node, message, advice=True, leave_file=True)
    else:
        message = f"This file {sign.what}, so it is left alone. {_REMEDY}"
        yield Finding(sign.node, message, advice=not is_entry_script(module), leave_file=True)


@per_module
def _own_sign(module: Module) -> Sign | None:
    """Returns the first sign of eager code in a file that no comment overrules."""
    for sign in _signs(module):
        if is_file_suppressed(module, _NAME):
            return None
        if not is_suppressed(module, _NAME, sign.node):
            return sign
    return None


def _signs(module: Module) -> Iterator[Sign]:
    if alias := eager.native_npu_device_import(module):
        yield Sign(alias, "imports npu_device")
    starts = eager.eager_switches(module)
    for call in starts:
        if eager.always_starts_eager(module, call) and not eager.opens_sessions(module):
            yield Sign(call, "turns on eager execution")
    # A file that turns eager execution on behind a flag also runs without it.
    if starts:
        return
    implied = next((sign for sign in eager.implied_signs(module) if not _is_optional(module, sign.node)), None)
    if implied and _is_run(module) and not any(map(eager.builds_graph, module.program.related)):
        yield implied


def _is_run(module: Module) -> bool:
    """Returns False for a library that no script is seen to use. Its real user may build a graph."""
    trains = any(map(module.calls_named, (*_KERAS_RUNS, "apply_gradients")))
    return trains or bool(module.program.scripts)


def _is_optional(module: Module, node: ast.AST) -> bool:
    """Returns True under a test of the version, in a `try` that allows for a missing name, or under `if eager:`."""
    if is_guarded(module, node):
        return True
    return any("eager" in word for branch, _ in module.branches(node) for word in condition_words(branch.test))


def _borrowed_sign(module: Module) -> Sign | None:
    """Returns a sign for Keras code that runs with eager files. Keras code itself looks the same in both modes."""
    runs = [call for name in _KERAS_RUNS for call in module.calls_named(name)]
    if not runs or eager.builds_graph(module):
        return None
    other = _eager_library(module) or _eager_script(module)
    if other is None or other.path is None:
        return None
    return Sign(runs[0], f"runs with the eager code of {other.path.name}")


def _eager_library(module: Module) -> Module | None:
    """Returns an eager file that this one imports."""
    for other in module.program.imported:
        if _own_sign(other) and not is_entry_script(other):
            return other
    return None


def _eager_script(module: Module) -> Module | None:
    """Returns a script that imports this library, if all such scripts are eager."""
    if is_entry_script(module):
        return None
    scripts = module.program.scripts
    return scripts[0] if scripts and all(map(_own_sign, scripts)) else None


def _advice_for_graph_code(module: Module) -> Iterator[Finding]:
    if starts := eager.eager_switches(module):
        yield Finding(
            starts[0],
            "What runs eagerly after this call stays on the CPU, because npu_bridge runs only sessions. "
            "Train without it, or move to TensorFlow 2 and npu_device.",
            advice=True,
        )
    missing = [(node, name) for node, name in eager.version_2_names(module) if not _is_optional(module, node)]
    if missing and eager.opens_sessions(module) and "npu_device" not in module.imported_packages:
        node, name = missing[0]
        yield Finding(
            node,
            f"{short(name)} exists only in TensorFlow 2, and npu_bridge needs 1.15. "
            "Use the TensorFlow 1 name, or run on npu_device's compat.v1 layer.",
            advice=True,
        )
