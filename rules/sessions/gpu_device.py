"""Keep `tf.device("/gpu:0")` scopes and towers working on a machine with no GPU.

TensorFlow refuses a graph that names a missing device, unless the session allows soft placement. `npu_config_proto`
allows it. A config that is built by hand gets `allow_soft_placement = True` when its program has such a scope, in any
of its files. The scopes stay as they are, so towers compute what they did, all on one NPU.

Code that counts or demands GPUs is reported, since it will find none.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.entries import OptimizerEntry, npu_entries
from npumigrate.frameworks.configs.fields import SOFT_PLACEMENT, lacks_soft_placement
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.devices import DeviceScope, device_scopes
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.call_graph import always_runs
from npumigrate.semantics.entry import ends_the_run, is_entry_script
from npumigrate.semantics.signatures import dotted

PHASE = Phase.FOLLOW_UP
SKIPS_OTHER_DEVICES = True
EXAMPLE = """\
import tensorflow as tf

with tf.device("/gpu:0"):
    total = tf.constant(1) + 2
config = tf.ConfigProto()
config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
"""

_GPU_TESTS = ("is_gpu_available", "gpu_device_name", "is_built_with_cuda")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    strict_entries = [entry for entry in npu_entries(module) if lacks_soft_placement(module, entry)]
    if strict_entries and _needs_soft_placement(module):
        for entry in strict_entries:
            yield _allow_soft_placement(module, entry)
    yield from _scope_without_session(module)
    yield from _gpu_counts(module)
    yield from _gpu_requirements(module)


def _needs_soft_placement(module: Module) -> bool:
    program = module.program
    if npu_entries(module.original):
        # A config that was there before this run is changed only for a scope that is sure to be entered.
        scripts_without_session = [script for script in program.scripts if not session_sites(script)]
        return any(map(_always_enters_gpu_scope, (module, *scripts_without_session)))
    # A file that we cannot see may have a scope too.
    return not program.is_complete or any(map(_scopes, program.files))


def _always_enters_gpu_scope(module: Module) -> bool:
    return any(scope.is_gpu and always_runs(module, scope.call) for scope in _scopes(module))


def _scopes(module: Module) -> list[DeviceScope]:
    return [scope for scope in device_scopes(module) if not is_for_another_device(module, scope.call)]


def _allow_soft_placement(module: Module, entry: OptimizerEntry) -> Finding:
    part = entry.add.func
    while isinstance(part, ast.Attribute) and part.attr != "graph_options":
        part = part.value
    config = dotted(part.value) if isinstance(part, ast.Attribute) else None
    if config is None:
        message = f"This program names a GPU, which an NPU machine lacks. Set {SOFT_PLACEMENT} in this config."
        return Finding(entry.add, message)
    fix = Fix(module).insert_before(module.statement(entry.add), [f"{config}.{SOFT_PLACEMENT} = True"])
    return Finding(entry.add, "This config allows soft placement, so that scopes which name a GPU go on working.", fix)


def _scope_without_session(module: Module) -> Iterator[Finding]:
    """Reports a GPU scope in a library whose users were not found, so that their configs cannot be checked."""
    scopes = [scope for scope in _scopes(module) if scope.is_gpu]
    if scopes and not (session_sites(module) or is_entry_script(module) or module.program.direct_importers):
        remedy = f"The session that runs this GPU scope needs {SOFT_PLACEMENT}=True."
        yield Finding(scopes[0].call, f"No script nearby imports this file. {remedy}", advice=True)


def _gpu_counts(module: Module) -> Iterator[Finding]:
    """Reports code such as `[x for x in list_local_devices() if x.device_type == "GPU"]`."""
    calls = [call for call in module.calls_named("list_local_devices") if _is_near_gpu_literal(module, call)]
    for call in (*calls, *module.calls_named("_get_available_gpus")):
        is_result_used = not isinstance(module.statement(call), ast.Expr)
        if is_result_used and module.names(call.func):
            message = "This finds no GPU on an NPU machine. Check that the code which counts them can work with none."
            yield Finding(call, message, advice=True)


def _is_near_gpu_literal(module: Module, call: ast.Call) -> bool:
    around = module.function(call) or module.statement(call)
    literals = [node.value for node in ast.walk(around) if isinstance(node, ast.Constant)]
    return any(isinstance(text, str) and text.endswith("GPU") and " " not in text for text in literals)


def _gpu_requirements(module: Module) -> Iterator[Finding]:
    """Reports code such as `assert tf.test.is_gpu_available()`."""
    for name in _GPU_TESTS:
        for call in module.calls_named(name):
            if (module.resolve(call.func) or "").startswith("tensorflow.") and _stops_if_false(module, call):
                yield Finding(call, "This stops the script on a machine with no GPU. Remove the check.")


def _stops_if_false(module: Module, call: ast.Call) -> bool:
    statement = module.statement(call)
    if isinstance(statement, ast.Assert):
        return statement.test is call
    if not isinstance(statement, ast.If):
        return False
    if statement.test is call:
        return any(map(ends_the_run, statement.orelse))
    is_negated = isinstance(statement.test, ast.UnaryOp) and statement.test.operand is call
    return is_negated and any(map(ends_the_run, statement.body))
