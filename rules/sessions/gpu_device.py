"""Keep `tf.device("/gpu:0")` scopes and towers working on a machine with no GPU.

TensorFlow refuses a graph that names a missing device, unless the session allows soft placement. `npu_config_proto`
allows it. A config that is built by hand gets `allow_soft_placement = True` when its program has such a scope, in any
of its files. The scopes stay as they are, so towers compute what they did, all on one NPU.

Code that counts or demands GPUs is reported, since it will find none.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs import CONFIG_HELPER, Entry, config_origins, identity, npu_entries
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.devices import DeviceScope, device_scopes
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.entry import ends_the_run, is_entry_script
from npumigrate.semantics.mentions import all_importers, relatives
from npumigrate.semantics.signatures import argument, dotted, last_name

PHASE = Phase.FOLLOW_UP
EXAMPLE = """\
import tensorflow as tf

with tf.device("/gpu:0"):
    total = tf.constant(1) + 2
config = tf.ConfigProto()
config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
"""

_FIELD = "allow_soft_placement"
# These allow soft placement in the config that they are given, by keyword.
_SOFTENERS = {
    CONFIG_HELPER: "config_proto",
    "npu_bridge.set_keras_session_npu_config": "config",
    "npu_bridge.npu_clear_session": "config",
    "npu_bridge.init_resource": "config",
}
_GPU_TESTS = ("is_gpu_available", "gpu_device_name", "is_built_with_cuda")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    strict = [entry for entry in npu_entries(module) if entry.configs and not _allows_soft_placement(module, entry)]
    if strict and _program_names_a_gpu(module):
        yield from (_soften(module, entry) for entry in strict)
    yield from _without_a_session(module)
    yield from _counts_and_demands(module)


def _allows_soft_placement(module: Module, entry: Entry) -> bool:
    """Also if the config comes from somewhere that we cannot see."""
    if not all((config.name or "").endswith("ConfigProto()") for config in entry.configs):
        return True
    changed = [node.value for node in module.nodes(ast.Attribute) if node.attr == _FIELD and _turns_on(module, node)]
    for name, keyword in _SOFTENERS.items():
        changed += filter(None, (argument(call, keyword, 0) for call in module.calls_to({name})))
    soft = {identity(origin) for node in changed for origin in config_origins(module, node)}
    return all(
        identity(config) in soft or (isinstance(config.node, ast.Call) and _may_be_on(argument(config.node, _FIELD)))
        for config in entry.configs
    )


def _turns_on(module: Module, field: ast.Attribute) -> bool:
    return isinstance(field.ctx, ast.Store) and _may_be_on(module.assigned_value(field))


def _may_be_on(value: ast.expr | None) -> bool:
    return value is not None and not (isinstance(value, ast.Constant) and not value.value)


def _program_names_a_gpu(module: Module) -> bool:
    """A config that someone migrated by hand is changed only for a scope that is sure to be entered."""
    if npu_entries(module.original):
        return any(
            scope.is_gpu and not any(module.branches(scope.call)) and not module.function(scope.call)
            for scope in _scopes(module)
        )
    program = dict.fromkeys(relatives(module))
    program.update((other, None) for user in all_importers(module) for _, other in module.project.reachable(user))
    return any(_scopes(other) or _imports_by_name(other) for other in program)


def _scopes(module: Module) -> list[DeviceScope]:
    return [scope for scope in device_scopes(module) if not is_for_another_device(module, scope.call)]


def _imports_by_name(module: Module) -> bool:
    """Then we cannot see which files the program has."""
    return "import_module(" in module.source.text or "__import__(" in module.source.text


def _soften(module: Module, entry: Entry) -> Finding:
    owner: ast.expr = entry.add.func
    while isinstance(owner, ast.Attribute) and owner.attr != "graph_options":
        owner = owner.value
    config = dotted(owner.value) if isinstance(owner, ast.Attribute) else None
    if config is None:
        return Finding(entry.add, f"This program names a GPU, which an NPU machine lacks. Set {_FIELD} in this config.")
    fix = Fix(module).insert_before(module.statement(entry.add), [f"{config}.{_FIELD} = True"])
    return Finding(entry.add, "This config allows soft placement, so that scopes which name a GPU go on working.", fix)


def _without_a_session(module: Module) -> Iterator[Finding]:
    scope = next((scope for scope in _scopes(module) if scope.is_gpu), None)
    if scope and not (is_entry_script(module) or any(all_importers(module)) or "Session" in module.source.text):
        message = f"No script nearby imports this file. The session that runs this GPU scope needs {_FIELD}=True."
        yield Finding(scope.call, message, advice=True)


def _counts_and_demands(module: Module) -> Iterator[Finding]:
    for call in (*module.calls_named("list_local_devices"), *module.calls_named("_get_available_gpus")):
        scope = module.function(call) or module.statement(call)
        picks_gpus = last_name(call.func) == "_get_available_gpus" or "GPU'" in module.source.code(scope).replace(
            '"', "'"
        )
        if picks_gpus and module.names(call.func) and _is_kept(module, call):
            message = "This finds no GPU on an NPU machine. Check that the code which counts them can work with none."
            yield Finding(call, message, advice=True)
    for call in (call for name in _GPU_TESTS for call in module.calls_named(name)):
        is_ours = (module.resolve(call.func) or "").startswith("tensorflow.") and not is_for_another_device(
            module, call
        )
        if is_ours and _stops_without(module, call):
            yield Finding(call, "This stops the script on a machine with no GPU. Remove the check.")


def _is_kept(module: Module, call: ast.Call) -> bool:
    return not isinstance(module.statement(call), ast.Expr) and not is_for_another_device(module, call)


def _stops_without(module: Module, call: ast.Call) -> bool:
    statement = module.statement(call)
    test = getattr(statement, "test", None)
    is_negated = isinstance(test, ast.UnaryOp) and test.operand is call
    if isinstance(statement, ast.If) and (test is call or is_negated):
        return any(ends_the_run(item) for item in (statement.body if is_negated else statement.orelse))
    return isinstance(statement, ast.Assert) and test is call
