"""Finds the configs that options written on this file's named entries do not reach."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.analysis.configs import CONFIG_HELPER, State, config_origins, config_state, is_for_another_device
from npumigrate.analysis.module import Module, per_module
from npumigrate.analysis.npu_settings import RUN_CONFIG
from npumigrate.analysis.sessions import session_sites
from npumigrate.analysis.signatures import argument, dotted, last_name
from npumigrate.analysis.values import Value
from npumigrate.engine.finding import Finding
from npumigrate.engine.fix import Fix
from npumigrate.engine.statements import index_in
from npumigrate.source.paths import shown

from ._arguments import Slot, hidden_arguments, visible_argument
from ._entry_options import named_entries
from ._option_helpers import FOR_ESTIMATORS, FOR_SESSIONS, Helper, is_call_of
from ._sessions import slot_of

_RUN_CONFIG_HELPER = "npu_bridge.npu_run_config_init"
# These add the NpuOptimizer themselves, to the config that they are given or to a new one.
_CONFIGURING = {f"npu_bridge.{name}" for name in ("init_resource", "set_keras_session_npu_config", "npu_clear_session")}
_CONFIG = Slot("config", 0)


class Gap(NamedTuple):
    """A config that must pass through a helper."""

    node: ast.expr  # the config, or with `is_absent` the call that is given none
    helper: Helper = FOR_SESSIONS
    needs_entry: bool = False  # it must pass through npu_config_proto() first
    is_absent: bool = False
    in_place: str | None = None  # the name of the config, if a statement of its own is to change it
    in_kwargs: str | None = None  # the key of the config, if the node is the `**kwargs` that hold it

    def close(self, module: Module, fix: Fix) -> None:
        opening, closing = f"{self.helper.name}(", ")"
        if self.needs_entry:
            opening, closing = f"{opening}{fix.npu('npu_config_proto', self.node)}(", "))"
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


def _made_by_npu_bridge(module: Module) -> Iterator[Gap]:
    for name, keyword, helper in (
        (CONFIG_HELPER, "config_proto", FOR_SESSIONS),
        (_RUN_CONFIG_HELPER, "run_config", FOR_ESTIMATORS),
    ):
        for call in module.calls_to({name}):
            given = argument(call, keyword, 0)
            inner = _session_config(module, given) if given and helper is FOR_ESTIMATORS else given
            if not _is_wrapped(module, call, helper) and not (inner and _is_reached(module, inner, fully=True)):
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


def _session_config(module: Module, run_config: ast.expr) -> ast.expr | None:
    """That of a run config which is made by one call in this file."""
    origin, *others = module.values(run_config)
    is_plain = not others and origin.module is module and origin.name and isinstance(origin.node, ast.Call)
    return argument(origin.node, "session_config") if is_plain and isinstance(origin.node, ast.Call) else None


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
    return Gap(mappings[0], in_kwargs=slot.keyword) if len(mappings) == 1 and dotted(mappings[0]) else None


def _of_configuring_calls(module: Module) -> Iterator[Gap | Finding]:
    for call in module.calls_to(_CONFIGURING):
        if given := visible_argument(call, _CONFIG):
            if not _is_reached(module, given, fully=True):
                yield Gap(given, needs_entry=True)
        elif not call.args and not call.keywords:
            yield Gap(call, needs_entry=True, is_absent=True)
        elif not call.args and (gap := _in_kwargs(call, _CONFIG)):
            yield gap._replace(needs_entry=True)
        else:
            yield Finding(call, "The switches do not reach this call. Pass its config as a plain argument.")


def _of_estimators(module: Module) -> Iterator[Gap | Finding]:
    for item in module.nodes(ast.keyword):
        call = module.parent(item)
        if item.arg not in ("config", "session_config") or not isinstance(call, ast.Call):
            continue
        if item.arg == "session_config":
            names = module.names(call.func) - {RUN_CONFIG}
            if any("RunConfig" in name or "npu_run_config_init" in name for name in names):
                yield from (gap for gap in _of_argument(module, call, Slot(item.arg)) if isinstance(gap, Gap))
        elif not is_call_of(item.value, FOR_ESTIMATORS):
            yield from _of_foreign_run_config(module, call, item.value)


def _of_foreign_run_config(module: Module, call: ast.Call, config: ast.expr) -> Iterator[Gap | Finding]:
    if not any(name.startswith(("tensorflow", "npu_bridge")) for name in _classes(module, call)):
        return
    origins = module.values(config, everywhere=True)
    if any(item.module is module and item.name == f"{_RUN_CONFIG_HELPER}()" for item in origins):
        return
    for origin in origins:
        path = origin.module.path
        if path is None or path == module.path:
            continue
        if origin.name == f"{RUN_CONFIG}()":
            if str(path) not in module.project.selected:
                message = f"This NPURunConfig is made in {shown(path)}. Give the switches for that file too."
                yield Finding(call, message)
        elif origin.name == f"{_RUN_CONFIG_HELPER}()" or _has_npu_session_config(origin):
            yield Gap(config, FOR_ESTIMATORS)


def _classes(module: Module, call: ast.Call) -> list[str]:
    return [name for callee in module.values(call.func) for name in module.library_bases(callee)]


def _has_npu_session_config(origin: Value) -> bool:
    if not (
        origin.name and isinstance(origin.node, ast.Call) and last_name(origin.node.func) in ("RunConfig", "replace")
    ):
        return False
    config = argument(origin.node, "session_config")
    return config is not None and config_state(origin.module, config) is State.NPU
