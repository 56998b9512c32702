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

from npumigrate.engine.suppression import is_file_suppressed, is_suppressed
from npumigrate.frameworks import eager
from npumigrate.frameworks.eager import Sign
from npumigrate.rule_api import Finding, Module, Phase, Settings, per_module
from npumigrate.semantics.entry import is_entry_script
from npumigrate.semantics.mentions import all_importers, relatives

from ._old_names import is_guarded, short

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
        yield from _remarks(module)
    elif any(map(eager.native_npu_device_import, relatives(module))):
        message = "This file runs with npu_device, the adapter for TensorFlow 2, so it is left alone."
        yield Finding(sign.node, message, advice=True, leave_file=True)
    else:
        message = f"This file {sign.what}, so it is left alone. {_REMEDY}"
        yield Finding(sign.node, message, advice=not is_entry_script(module), leave_file=True)


@per_module
def _own_sign(module: Module) -> Sign | None:
    if is_file_suppressed(module, _NAME):
        return None
    return next((sign for sign in _signs(module) if not is_suppressed(module, _NAME, sign.node)), None)


def _signs(module: Module) -> Iterator[Sign]:
    if alias := eager.native_npu_device_import(module):
        yield Sign(alias, "imports npu_device")
    switches = eager.eager_switches(module)
    for call in switches:
        if eager.always_runs(module, call) and not eager.opens_sessions(module):
            yield Sign(call, "turns on eager execution")
    # Behind a flag, the switch shows that the file also runs without it.
    implied = None if switches else next(_unguarded_signs(module), None)
    if implied and _is_run(module) and not any(map(eager.builds_graph, relatives(module))):
        yield implied


def _is_run(module: Module) -> bool:
    """A library that nothing is seen to use may belong to a graph."""
    trains = any(map(module.calls_named, (*_KERAS_RUNS, "apply_gradients")))
    return trains or is_entry_script(module) or any(map(is_entry_script, all_importers(module)))


def _unguarded_signs(module: Module) -> Iterator[Sign]:
    return (sign for sign in eager.implied_signs(module) if not _is_optional(module, sign.node))


def _is_optional(module: Module, node: ast.AST) -> bool:
    tests = (module.source.code(branch.test) for branch, _ in module.branches(node))
    return is_guarded(module, node) or any("eager" in test.lower() for test in tests)


def _borrowed_sign(module: Module) -> Sign | None:
    """Keras code looks the same in both modes, so the rest of the program decides."""
    run = next((call for name in _KERAS_RUNS for call in module.calls_named(name)), None)
    if run is None or eager.builds_graph(module):
        return None
    imported = (other for _, other in module.project.reachable(module) if not is_entry_script(other))
    source = next(filter(_own_sign, imported), None)
    if source is None and not is_entry_script(module):
        scripts = list(filter(is_entry_script, all_importers(module)))
        source = scripts[0] if scripts and all(map(_own_sign, scripts)) else None
    return Sign(run, f"runs with the eager code of {source.path.name}") if source and source.path else None


def _remarks(module: Module) -> Iterator[Finding]:
    """For a file that is migrated all the same."""
    for call in eager.eager_switches(module)[:1]:
        yield Finding(
            call,
            "What runs eagerly after this call stays on the CPU, because npu_bridge runs only sessions. "
            "Train without it, or move to TensorFlow 2 and npu_device.",
            advice=True,
        )
    missing = [item for item in eager.version_2_names(module) if not _is_optional(module, item[0])]
    if missing and eager.opens_sessions(module) and "npu_device" not in module.imported_packages:
        node, name = missing[0]
        yield Finding(
            node,
            f"{short(name)} exists only in TensorFlow 2, and npu_bridge needs 1.15. "
            "Use the TensorFlow 1 name, or run on npu_device's compat.v1 layer.",
            advice=True,
        )
