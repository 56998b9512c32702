"""Finds the configs that options written on this file's named entries do not reach."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.frameworks.configs import CONFIG_HELPER, State, config_origins, config_state
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.estimators import estimator_sites
from npumigrate.frameworks.npu_settings import RUN_CONFIG, run_configs
from npumigrate.frameworks.run_configs import RUN_CONFIG_HELPER, run_config_state
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Fix, Module, Value, per_module
from npumigrate.semantics.arguments import Slot, hidden_arguments, visible_argument
from npumigrate.semantics.scopes import index_in
from npumigrate.semantics.signatures import argument, dotted
from npumigrate.source.display import shown

from ...sessions._configure import slot_of
from .entries import named_entries
from .helpers import FOR_ESTIMATORS, FOR_SESSIONS, Helper, is_call_of

# These add the NpuOptimizer themselves, to the config that they are given or to a new one.
_CONFIGURING = {f"npu_bridge.{name}" for name in ("init_resource", "set_keras_session_npu_config", "npu_clear_session")}
_CONFIG = Slot("config", 0)


class Gap(NamedTuple):
    """A config that must pass through a helper."""

    node: ast.expr  # the config, or with `is_absent` the call that is given none
    helper: Helper = FOR_SESSIONS
    needs_entry: bool = False  # it must pass through the helper's configurer first
    is_absent: bool = False
    in_place: str | None = None  # the name of the config, if a statement of its own is to change it
    in_kwargs: str | None = None  # the key of the config, if the node is the `**kwargs` that hold it

    def close(self, module: Module, fix: Fix) -> None:
        opening, closing = f"{self.helper.name}(", ")"
        if self.needs_entry:
            opening, closing = f"{opening}{fix.npu(self.helper.configurer, self.node)}(", "))"
        if self.in_place:
            fix.insert_after(module.statement(self.node), [opening + self.in_place + closing])
        elif self.in_kwargs:
            value = f'{dotted(self.node)}.get("{self.in_kwargs}")'
            fix.wrap(self.node, "dict(", f", {self.in_kwargs}={opening}{value}{closing})")
        elif self.is_absent and isinstance(self.node, ast.Call):
            fix.add_argument(self.node, "config", opening + closing)
        else:
            fix.wrap(self.node, opening, closing)


@per_module
def gaps(module: Module) -> list[Gap | Finding]:
    """A finding stands for a config that cannot be reached from this file."""
    found = [
        *_made_by_npu_bridge(module),
        *_of_sessions(module),
        *_of_configuring_calls(module),
        *_of_estimators(module),
    ]
    return list(dict.fromkeys(found))


def opens_sessions(module: Module) -> bool:
    return bool(session_sites(module) or estimator_sites(module) or module.calls_to(_CONFIGURING))


def _made_by_npu_bridge(module: Module) -> Iterator[Gap]:
    for name, keyword, helper in (
        (CONFIG_HELPER, "config_proto", FOR_SESSIONS),
        (RUN_CONFIG_HELPER, "run_config", FOR_ESTIMATORS),
    ):
        for call in module.calls_to({name}):
            given = argument(call, keyword, 0)
            inner = [given]
            if given and helper is FOR_ESTIMATORS:
                inner = [_session_config(module, origin) for origin in module.values(given)]
            is_reached = all(config and _is_reached(module, config, fully=True) for config in inner)
            if not is_reached and not _is_wrapped(module, call, helper):
                yield Gap(call, helper, in_place=_changed_in_place(module, call, given))


def _changed_in_place(module: Module, call: ast.Call, given: ast.expr | None) -> str | None:
    statement = module.parent(call)
    if given is None or dotted(given) is None:
        return None
    if isinstance(statement, ast.Assign):
        return dotted(statement.targets[0])
    return dotted(given) if isinstance(statement, ast.Expr) else None


def _is_wrapped(module: Module, call: ast.Call, helper: Helper) -> bool:
    outer = module.parent(call)
    if not isinstance(outer, ast.Assign | ast.Expr):
        return is_call_of(outer, helper)
    block = module.block_of(outer)
    index = index_in(block, outer) + 1
    return any(isinstance(item, ast.Expr) and is_call_of(item.value, helper) for item in block[index : index + 1])


def _session_config(module: Module, run_config: Value) -> ast.expr | None:
    """That of a run config which is made in this file."""
    call = run_config.node
    return argument(call, "session_config") if run_config.module is module and isinstance(call, ast.Call) else None


@per_module
def _configs_with_named_entries(module: Module) -> dict[ast.AST, bool]:
    """Where each was made, and whether it always gets the entry."""
    return {
        config.node: config.module is module and {*module.branches(entry.add)} <= {*module.branches(config.node)}
        for entry in named_entries(module).values()
        for config in entry.configs
    }


@per_module
def _configs_changed_in_place(module: Module) -> set[ast.AST]:
    """Where each was made that a statement passes to npu_config_proto()."""
    calls = [(call, argument(call, "config_proto", 0)) for call in module.calls_to({CONFIG_HELPER})]
    configs = [given for call, given in calls if given and _changed_in_place(module, call, given)]
    return {origin.node for config in configs for origin in config_origins(module, config) if origin.module is module}


def _is_reached(module: Module, config: ast.expr, fully: bool = False) -> bool:
    """Whether the NpuOptimizer of a config gets the options already. With `fully`, it must have one on every path."""
    origins = config_origins(module, config)
    own = [origin for origin in origins if origin.module is module and origin.name == f"{CONFIG_HELPER}()"]
    # What a helper returns traces to all that it is given, anywhere in the file.
    if is_call_of(config, FOR_SESSIONS) or any(is_call_of(module.parent(item.node), FOR_SESSIONS) for item in own):
        return True
    named = _configs_with_named_entries(module)
    own += [origin for origin in origins if origin.node in _configs_changed_in_place(module) and not fully]
    reached = [item for item in origins if item in own or (named.get(item.node) if fully else item.node in named)]
    rest = [origin for origin in origins if origin not in reached]
    return bool(reached) and not (rest if fully else any(not _is_plain(module, origin) for origin in rest))


def _is_plain(module: Module, origin: Value) -> bool:
    """A config for another device."""
    return origin.is_none or (
        origin.module is module
        and isinstance(origin.node, ast.Call)
        and config_state(module, origin.node) is State.PLAIN
    )


def _of_sessions(module: Module) -> Iterator[Gap | Finding]:
    for site in session_sites(module):
        if site.opener.keyword != "session_creator" and not is_for_another_device(module, site.call):
            yield from _of_argument(module, site.call, slot_of(site))


def _of_argument(module: Module, call: ast.Call, slot: Slot) -> Iterator[Gap | Finding]:
    given = visible_argument(call, slot)
    configs = [(module, given)] if given else list(hidden_arguments(module, call, slot))
    unreached = Finding(call, "The switches do not reach this session. Give it config=npu_config_proto(...) first.")
    if not configs:
        yield unreached._replace(advice=True)
    for home, config in configs:
        if home is module and _is_reached(module, config):
            continue
        state = config_state(home, config)
        if state is not State.NPU or any(origin.is_none for origin in config_origins(home, config)):
            # An entry that is built here and cannot be traced to its session is most likely meant for this one.
            if not (state is State.UNKNOWN and named_entries(module)):
                yield unreached._replace(advice=True)
        elif home is module:
            yield Gap(config)
        else:
            yield _in_kwargs(call, slot) or unreached


def _in_kwargs(call: ast.Call, slot: Slot) -> Gap | None:
    mappings = [item.value for item in call.keywords if item.arg is None]
    is_named = len(mappings) == 1 and dotted(mappings[0])
    return Gap(mappings[0], needs_entry=True, in_kwargs=slot.keyword) if is_named else None


def _of_configuring_calls(module: Module) -> Iterator[Gap | Finding]:
    for call in module.calls_to(_CONFIGURING):
        if given := visible_argument(call, _CONFIG):
            if not _is_reached(module, given, fully=True):
                yield Gap(given, needs_entry=True)
        elif not call.args and not call.keywords:
            yield Gap(call, needs_entry=True, is_absent=True)
        elif not call.args and (gap := _in_kwargs(call, _CONFIG)):
            yield gap
        else:
            yield Finding(call, "The switches do not reach this call. Pass its config as a plain argument.")


def _of_estimators(module: Module) -> Iterator[Gap | Finding]:
    for call, kind, _ in estimator_sites(module):
        if is_for_another_device(module, call):
            continue
        slot = Slot(kind.keyword, kind.position)
        given = visible_argument(call, slot)
        for home, config in [(module, given)] if given else hidden_arguments(module, call, slot):
            origins = home.values(config, everywhere=True)
            if kind.family == "npu":
                yield from _of_npu_estimator(module, call, origins)
            elif is_call_of(config, FOR_ESTIMATORS) or _is_run_config_reached(module, origins):
                continue
            elif run_config_state(home, config) is State.NPU and all(map(_is_for_npu, origins)):
                gap = Gap(config) if home is module else _in_kwargs(call, slot)
                yield gap._replace(helper=FOR_ESTIMATORS) if gap else _unreached_estimator(call)
            elif not named_entries(module):
                yield _unreached_estimator(call)


def _unreached_estimator(call: ast.Call) -> Finding:
    message = "The switches do not reach this Estimator. Give it config=npu_run_config_init(...) first."
    return Finding(call, message, advice=True)


def _is_for_npu(origin: Value) -> bool:
    return not is_for_another_device(origin.module, origin.node)


def _is_run_config_reached(module: Module, origins: tuple[Value, ...]) -> bool:
    own = [origin for origin in origins if origin.module is module and origin.name == f"{RUN_CONFIG_HELPER}()"]
    if any(is_call_of(module.parent(origin.node), FOR_ESTIMATORS) for origin in own):
        return True
    configs = (_session_config(module, origin) for origin in origins if origin not in own and _is_for_npu(origin))
    return all(config and _is_reached(module, config) for config in configs)


def _of_npu_estimator(module: Module, call: ast.Call, origins: tuple[Value, ...]) -> Iterator[Finding]:
    """Its options can be set only where its NPURunConfig is made."""
    made = [origin for origin in origins if origin.name == f"{RUN_CONFIG}()"]
    if not made and not run_configs(module):
        yield Finding(call, "Cannot find this NPUEstimator's NPURunConfig. Pass the options to that by hand.")
    for path in {origin.module.path for origin in made} - {module.path}:
        if path and str(path) not in module.project.selected:
            yield Finding(call, f"This NPURunConfig is made in {shown(path)}. Give the switches for that file too.")
