"""Which RunConfigs give an Estimator's sessions the NpuOptimizer already."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs import State, config_state, identity, npu_entries
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.signatures import argument, may_hide
from npumigrate.semantics.values import Value

RUN_CONFIG_HELPER = "npu_bridge.npu_run_config_init"
NPU_RUN_CONFIG = "npu_bridge.NPURunConfig()"
_LONGEST_CHAIN = 8


def is_run_config(value: Value) -> bool:
    """Whether a value is an instance of one of TensorFlow's RunConfig classes."""
    names = [f"{base}()" for base in value.module.library_bases(value.instance_of)] if value.instance_of else []
    made = ((name or "").replace(".replace()", "") for name in (value.name, *names))
    return any(name.startswith("tensorflow") and name.endswith(".RunConfig()") for name in made)


def run_config_state(module: Module, config: ast.expr, hops: int = _LONGEST_CHAIN) -> State:
    origins = module.values(config, everywhere=True)
    # The GPU branch of a script that chooses its device does not count.
    meant = [origin for origin in origins if not is_for_another_device(origin.module, origin.node)] or origins
    states = {_state(module, origin, hops) for origin in meant}
    if states == {State.NPU}:
        return State.NPU
    return State.UNKNOWN if State.UNKNOWN in states else State.PLAIN


def _state(user: Module, origin: Value, hops: int) -> State:
    module, call = origin.module, origin.node
    if origin.name == f"{RUN_CONFIG_HELPER}()" or any(identity(origin) in _marked(item) for item in (user, module)):
        return State.NPU
    if not isinstance(call, ast.Call):
        return State.PLAIN if origin.is_none else State.UNKNOWN
    owner = _replaced(call)
    if not (owner or is_run_config(origin) or origin.name == NPU_RUN_CONFIG):
        return State.UNKNOWN
    if given := _session_config(origin):
        return config_state(module, given)
    if may_hide(call) or origin.instance_of or not hops:
        return State.UNKNOWN
    return run_config_state(module, owner, hops - 1) if owner else State.PLAIN


def _session_config(made: Value) -> ast.expr | None:
    is_core = (made.name or "").endswith(("estimator.RunConfig()", "estimator.run_config.RunConfig()"))
    return argument(made.node, "session_config", 5 if is_core else None) if isinstance(made.node, ast.Call) else None


def has_session_config(module: Module, config: ast.expr, hops: int = _LONGEST_CHAIN) -> bool:
    """Whether a RunConfig is sure to have been given a ConfigProto."""

    def has(origin: Value) -> bool:
        if given := _session_config(origin):
            return all((proto.name or "").endswith("ConfigProto()") for proto in origin.module.values(given))
        owner = _replaced(origin.node)
        return owner is not None and hops > 0 and has_session_config(origin.module, owner, hops - 1)

    return all(map(has, module.values(config)))


def _replaced(call: ast.AST) -> ast.expr | None:
    """The `config` of `config.replace(...)`."""
    method = call.func if isinstance(call, ast.Call) else None
    return method.value if isinstance(method, ast.Attribute) and method.attr == "replace" else None


@per_module
def _marked(module: Module) -> set[tuple[object, ...]]:
    """The RunConfigs that this file makes NPU ones in place."""
    return {identity(value) for config in _changed_in_place(module) for value in module.values(config, everywhere=True)}


def _changed_in_place(module: Module) -> Iterator[ast.AST]:
    if "npu_run_config_init" in module.source.text:
        for call in module.calls_to({RUN_CONFIG_HELPER}):
            given = argument(call, "run_config", 0)
            if given and isinstance(module.parent(call), ast.Expr | ast.Assign):
                yield given
    for entry in npu_entries(module):
        for config in entry.configs:
            if config.module is module and isinstance(config.node, ast.Attribute):
                yield from [config.node.value] if config.node.attr in ("session_config", "_session_config") else []
