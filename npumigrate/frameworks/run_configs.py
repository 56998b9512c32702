"""Whether a RunConfig gives an Estimator's sessions the NpuOptimizer already."""

from __future__ import annotations

import ast

from npumigrate.frameworks.configs.entries import npu_entries
from npumigrate.frameworks.configs.helpers import changed_in_place
from npumigrate.frameworks.configs.origins import ConfigId, config_id, is_config_proto, is_made_by
from npumigrate.frameworks.configs.state import ConfigState, config_state
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.npu_names import NPU_RUN_CONFIG, RUN_CONFIG_HELPER
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.module import Module
from npumigrate.semantics.signatures import argument, may_hide
from npumigrate.semantics.values import Value

_CORE_RUN_CONFIGS = ("estimator.RunConfig()", "estimator.run_config.RunConfig()")
_SESSION_CONFIG_POSITION = 5


def is_run_config(value: Value) -> bool:
    """Returns whether a value is an instance of one of TensorFlow's RunConfig classes, or of a subclass."""
    names = [value.name] if value.name else []
    if value.instance_of:
        names += [f"{base}()" for base in value.module.library_bases(value.instance_of)]
    names = [name.replace(".replace()", "") for name in names]
    return any(name.startswith("tensorflow") and name.endswith(".RunConfig()") for name in names)


def session_config_of(run_config: Value) -> ast.expr | None:
    """Returns the `session_config` argument of the `RunConfig(...)` or `.replace(...)` call that makes a value."""
    if not isinstance(run_config.node, ast.Call):
        return None
    is_core = (run_config.name or "").endswith(_CORE_RUN_CONFIGS)
    return argument(run_config.node, "session_config", _SESSION_CONFIG_POSITION if is_core else None)


def run_config_state(module: Module, config: ast.expr) -> ConfigState:
    """Returns whether a RunConfig's session config has the NpuOptimizer. Follows any number of `.replace(...)`."""
    states = set()
    seen = {config}
    pending = [(module, config)]
    while pending:
        user, expression = pending.pop()
        for origin in _origins_for_npu(user, expression):
            if state := _own_state(user, origin):
                states.add(state)
            elif (source := _copied_from(origin.node)) and source not in seen:
                seen.add(source)
                pending.append((origin.module, source))
    if not states or ConfigState.UNKNOWN in states:
        return ConfigState.UNKNOWN
    return ConfigState.PLAIN if ConfigState.PLAIN in states else ConfigState.NPU


def _origins_for_npu(module: Module, config: ast.expr) -> list[Value]:
    """Returns where a RunConfig may be made, without the GPU branch of a script that chooses its device."""
    origins = list(module.values(config, everywhere=True))
    return [origin for origin in origins if not is_for_another_device(origin.module, origin.node)] or origins


def _own_state(user: Module, origin: Value) -> ConfigState | None:
    """Returns None for a `.replace(...)` that keeps the session config of the RunConfig that it copies."""
    if is_made_by(origin, RUN_CONFIG_HELPER):
        return ConfigState.NPU
    if any(config_id(origin) in _changed_run_configs(file) for file in (user, origin.module)):
        return ConfigState.NPU
    if not isinstance(origin.node, ast.Call):
        return ConfigState.PLAIN if origin.is_none else ConfigState.UNKNOWN
    is_copy = _copied_from(origin.node) is not None
    if not (is_copy or is_run_config(origin) or is_made_by(origin, NPU_RUN_CONFIG)):
        return ConfigState.UNKNOWN
    if given := session_config_of(origin):
        return config_state(origin.module, given)
    if may_hide(origin.node) or origin.instance_of:
        return ConfigState.UNKNOWN
    return None if is_copy else ConfigState.PLAIN


def has_session_config(module: Module, config: ast.expr) -> bool:
    """Returns whether a RunConfig is sure to have been given a ConfigProto."""
    seen = {config}
    pending = list(module.values(config))
    is_given = False
    while pending:
        origin = pending.pop()
        given, source = session_config_of(origin), _copied_from(origin.node)
        if given:
            if not all(map(is_config_proto, origin.module.values(given))):
                return False
            is_given = True
        elif source is None:
            return False
        elif source not in seen:
            seen.add(source)
            pending += origin.module.values(source)
    return is_given


def _copied_from(node: ast.AST) -> ast.expr | None:
    """Returns the `config` of `config.replace(...)`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "replace":
        return node.func.value
    return None


@per_module
def _changed_run_configs(module: Module) -> set[ConfigId]:
    """Returns the RunConfigs to which a file adds the NpuOptimizer in place.

    npu_run_config_init(run_config)
    run_config.session_config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
    """
    changed = [config for _, config in changed_in_place(module, RUN_CONFIG_HELPER)]
    for entry in npu_entries(module):
        for origin in entry.configs:
            node = origin.node
            if (
                origin.module is module
                and isinstance(node, ast.Attribute)
                and node.attr.lstrip("_") == "session_config"
            ):
                changed.append(node.value)
    return {config_id(origin) for config in changed for origin in module.values(config, everywhere=True)}
