"""Finds the configs that do not get the options of a named entry, and so must be passed to a helper function."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.frameworks.config_sites import ConfigSite, Family
from npumigrate.frameworks.configs.helpers import HELPER_SLOTS, HelperCall, changed_in_place, helper_calls
from npumigrate.frameworks.configs.options import run_configs
from npumigrate.frameworks.configs.origins import ConfigId, config_id, config_origins, is_made_by
from npumigrate.frameworks.configs.state import ConfigState, config_state
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.estimators import estimator_sites
from npumigrate.frameworks.npu_names import (
    CONFIG_HELPER,
    NPU_RUN_CONFIG,
    RUN_CONFIG_HELPER,
    SESSION_HELPERS,
    short_name,
)
from npumigrate.frameworks.run_configs import run_config_state, session_config_of
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Fix, Module, Value, Wrapping, per_module, through, wrap_argument
from npumigrate.semantics.arguments import Slot, visible_argument
from npumigrate.semantics.scopes import index_in
from npumigrate.semantics.signatures import dotted
from npumigrate.source.display import shown

from .entries import named_entries
from .helpers import FOR_ESTIMATORS, FOR_SESSIONS, Helper


class ConfigToWrap(NamedTuple):
    """A config that must be passed to a helper function."""

    node: ast.expr  # the config, or with `slot` the call that takes it
    helper: Helper
    # The config is not written in the call: it is left out, or it is in `**kwargs`.
    slot: Slot | None = None
    # It may have no NpuOptimizer yet, so it goes through npu_bridge's function first.
    may_lack_entry: bool = False
    # Its variable, if the helper is to be called in a statement of its own.
    variable: str | None = None

    def wrap(self, fix: Fix, function: str) -> None:
        wrapping = through(function)
        if self.may_lack_entry:
            opening = f"{function}({fix.npu(short_name(self.helper.adds_entry), self.node)}("
            wrapping = Wrapping(opening, "))", absent=f"{opening}))")
        if self.variable:
            statement = fix.file.statement(self.node)
            fix.insert_after(statement, [wrapping.opening + self.variable + wrapping.closing])
        elif self.slot and isinstance(self.node, ast.Call):
            wrap_argument(fix, self.node, self.slot, wrapping)
        else:
            fix.wrap(self.node, wrapping.opening, wrapping.closing)


def configs_to_wrap(module: Module) -> list[ConfigToWrap | Finding]:
    """Returns a finding in place of each config that no edit to this file can give the options to."""
    found: list[ConfigToWrap | Finding] = [*_from_npu_bridge(module)]
    for site in session_sites(module):
        if not site.takes_session_creator and not is_for_another_device(module, site.call):
            found += _for_session(site)
    for opener in helper_calls(module, SESSION_HELPERS):
        found += _for_npu_bridge_session(module, opener)
    for site in estimator_sites(module):
        if is_for_another_device(module, site.call):
            continue
        if site.family is Family.NPU_ESTIMATOR:
            found += _for_npu_estimator(site)
        else:
            found += _for_estimator(site)
    return list(dict.fromkeys(found))


def opens_sessions(module: Module) -> bool:
    return bool(session_sites(module) or estimator_sites(module) or module.calls_to(SESSION_HELPERS))


# Where npu_bridge adds the entry


def _from_npu_bridge(module: Module) -> Iterator[ConfigToWrap]:
    """Yields the calls of `npu_config_proto()` and `npu_run_config_init()`, whose entry has no name in the file."""
    for helper in (FOR_SESSIONS, FOR_ESTIMATORS):
        for item in helper_calls(module, {helper.adds_entry}):
            if not _is_given_the_options(module, item) and not _is_wrapped(module, item.call, helper):
                yield ConfigToWrap(item.call, helper, variable=_changed_variable(module, item))


def _is_given_the_options(module: Module, item: HelperCall) -> bool:
    if item.given is None:
        return False
    if item.helper == CONFIG_HELPER:
        return _always_gets_options(module, item.given)
    configs = [_own_session_config(module, origin) for origin in module.values(item.given)]
    return all(config and _always_gets_options(module, config) for config in configs)


def _changed_variable(module: Module, item: HelperCall) -> str | None:
    """Returns `config` for the statements `npu_config_proto(config)` and `config = npu_config_proto(other)`."""
    if not (item.is_statement and item.given and dotted(item.given)):
        return None
    statement = module.parent(item.call)
    return dotted(statement.targets[0] if isinstance(statement, ast.Assign) else item.given)


def _is_wrapped(module: Module, call: ast.Call, helper: Helper) -> bool:
    """Whether the helper is called on a call's result, at once or in the next statement."""
    outer = module.parent(call)
    if not isinstance(outer, ast.Assign | ast.Expr):
        return helper.is_called_by(outer)
    block = module.block_of(outer)
    if outer is block[-1]:
        return False
    following = block[index_in(block, outer) + 1]
    return isinstance(following, ast.Expr) and helper.is_called_by(following.value)


def _for_npu_bridge_session(module: Module, opener: HelperCall) -> Iterator[ConfigToWrap | Finding]:
    """For `init_resource()` and the others that add the NpuOptimizer to their config, or to a new one."""
    call, slot = opener.call, HELPER_SLOTS[opener.helper]
    given = visible_argument(call, slot)
    if given is None:
        message = "The NPU options cannot be added to this call. Pass its config as a plain argument."
        yield _unwritten_config(module, call, slot, FOR_SESSIONS) or Finding(call, message)
    elif not _always_gets_options(module, given):
        yield ConfigToWrap(given, FOR_SESSIONS, may_lack_entry=True)


def _unwritten_config(module: Module, call: ast.Call, slot: Slot, helper: Helper) -> ConfigToWrap | None:
    """For a config that is not written in the call. Returns None if the call's `*` or `**` cannot be rewritten."""
    if wrap_argument(Fix(module), call, slot, through(helper.name)) is None:
        return None
    return ConfigToWrap(call, helper, slot, may_lack_entry=True)


# Sessions


def _for_session(site: ConfigSite) -> Iterator[ConfigToWrap | Finding]:
    module = site.module
    message = "The NPU options cannot be added to this session. Give it config=npu_config_proto(...) first."
    if not site.configs:
        yield Finding(site.call, message, advice=True)
    for file, config in site.configs:
        if file is module and _gets_options_on_npu(module, config):
            continue
        state = config_state(file, config)
        if state is ConfigState.UNKNOWN and named_entries(module):
            continue  # An entry that is built here and cannot be traced to a session is most likely meant for this one.
        if state is not ConfigState.NPU or any(origin.is_none for origin in config_origins(file, config)):
            yield Finding(site.call, message, advice=True)
        elif file is module:
            yield ConfigToWrap(config, FOR_SESSIONS)
        else:
            yield _unwritten_config(module, site.call, site.slot, FOR_SESSIONS) or Finding(site.call, message)


def _always_gets_options(module: Module, config: ast.expr) -> bool:
    """Whether a session config has an NpuOptimizer with the options on every path."""
    origins = config_origins(module, config)
    if _comes_from_helper(module, config, origins):
        return True
    return bool(origins) and all(
        _is_made_here_by(module, origin, CONFIG_HELPER) or config_id(origin) in _configs_sure_of_named_entry(module)
        for origin in origins
    )


def _gets_options_on_npu(module: Module, config: ast.expr) -> bool:
    """Whether a session config gets the options wherever it has an NpuOptimizer. On other paths it may have none."""
    origins = config_origins(module, config)
    if _comes_from_helper(module, config, origins):
        return True
    others = [
        origin
        for origin in origins
        if not _is_made_here_by(module, origin, CONFIG_HELPER) and config_id(origin) not in _configs_given_entry(module)
    ]
    return len(others) < len(origins) and all(_has_no_entry(module, origin) for origin in others)


def _comes_from_helper(module: Module, config: ast.expr, origins: list[Value]) -> bool:
    # The helper returns its parameter, so its result is traced to every config that it is given anywhere in the file.
    made_here = [origin.node for origin in origins if _is_made_here_by(module, origin, CONFIG_HELPER)]
    return any(FOR_SESSIONS.is_called_by(node) for node in (config, *map(module.parent, made_here)))


def _is_made_here_by(module: Module, origin: Value, name: str) -> bool:
    return origin.module is module and is_made_by(origin, name)


def _has_no_entry(module: Module, origin: Value) -> bool:
    if origin.module is module and isinstance(origin.node, ast.Call):
        return config_state(module, origin.node) is ConfigState.PLAIN
    return origin.is_none


@per_module
def _configs_sure_of_named_entry(module: Module) -> set[ConfigId]:
    """Returns the configs that this file makes, and gives a named entry under no further condition."""
    return {
        config_id(config)
        for entry in named_entries(module).values()
        for config in entry.configs
        if config.module is module and set(module.branches(entry.add)) <= set(module.branches(config.node))
    }


@per_module
def _configs_given_entry(module: Module) -> set[ConfigId]:
    """Returns the configs that may get a named entry, and those that this file makes and passes to npu_config_proto."""
    found = {key for entry in named_entries(module).values() for key in entry.config_ids}
    for _, given in changed_in_place(module, CONFIG_HELPER):
        if dotted(given):
            found.update(config_id(origin) for origin in config_origins(module, given) if origin.module is module)
    return found


# Estimators


def _for_estimator(site: ConfigSite) -> Iterator[ConfigToWrap | Finding]:
    module = site.module
    message = "The NPU options cannot be added to this Estimator. Give it config=npu_run_config_init(...) first."
    by_hand = Finding(site.call, message, advice=True)
    for file, config in site.configs:
        origins = file.values(config, everywhere=True)
        for_npu = [origin for origin in origins if not is_for_another_device(origin.module, origin.node)]
        if FOR_ESTIMATORS.is_called_by(config) or _run_configs_get_options(module, for_npu):
            continue
        if run_config_state(file, config) is not ConfigState.NPU or len(for_npu) < len(origins):
            if not named_entries(module):
                yield by_hand
        elif file is module:
            yield ConfigToWrap(config, FOR_ESTIMATORS)
        else:
            yield _unwritten_config(module, site.call, site.slot, FOR_ESTIMATORS) or by_hand


def _run_configs_get_options(module: Module, origins: list[Value]) -> bool:
    from_npu_bridge = [origin for origin in origins if _is_made_here_by(module, origin, RUN_CONFIG_HELPER)]
    if any(FOR_ESTIMATORS.is_called_by(module.parent(origin.node)) for origin in from_npu_bridge):
        return True
    configs = [_own_session_config(module, origin) for origin in origins if origin not in from_npu_bridge]
    return all(config and _gets_options_on_npu(module, config) for config in configs)


def _own_session_config(module: Module, run_config: Value) -> ast.expr | None:
    return session_config_of(run_config) if run_config.module is module else None


def _for_npu_estimator(site: ConfigSite) -> Iterator[Finding]:
    """An NPUEstimator's options can be set only where its NPURunConfig is made."""
    module = site.module
    for file, config in site.configs:
        origins = file.values(config, everywhere=True)
        makers = [origin.module for origin in origins if is_made_by(origin, NPU_RUN_CONFIG)]
        if not makers and not run_configs(module):
            yield Finding(site.call, "Cannot find this NPUEstimator's NPURunConfig. Pass the options to that by hand.")
        for maker in makers:
            if maker.path and maker.path != module.path and module.program.is_left_out(maker):
                message = f"This NPURunConfig is made in {shown(maker.path)}. Give the flags for that file too."
                yield Finding(site.call, message)
