"""What the session rules share: giving a call's config the NpuOptimizer, or saying why that cannot be done."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.config_sites import ConfigSite, Family, Receiver
from npumigrate.frameworks.configs.entries import npu_entries
from npumigrate.frameworks.configs.state import ConfigState, config_state
from npumigrate.frameworks.configs.usage import configs_of_sessions
from npumigrate.frameworks.sessions import SESSION_RECEIVERS, session_sites
from npumigrate.rule_api import Finding, Fix, Module, per_module, through, wrap_argument
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument, last_name

# Code that passes a class to one of these does not call it.
_INSPECTORS = ("isinstance", "issubclass", "hasattr", "getattr", "print", "help", "super", "object", "patch")
_CONTAINERS = (ast.Tuple, ast.List, ast.keyword, ast.Dict, ast.Set)


def sites_of(module: Module, family: Family) -> list[ConfigSite]:
    return [site for site in session_sites(module) if site.family is family]


def configure(site: ConfigSite) -> Iterator[Finding]:
    """Passes a site's config through `npu_config_proto`, unless it has the NpuOptimizer already."""
    module, call, title = site.module, site.call, site.title
    states = {config_state(config.module, config.node) for config in site.configs}
    if states == {ConfigState.NPU}:
        return
    by_hand = f"Pass {site.slot.keyword}=npu_config_proto(...) to it."
    if helper := _undefined_helper(site):
        yield Finding(call, f"{helper} is not defined here, nor in npu_bridge r1.6.0 or later. {by_hand}")
    elif not site.is_sure:
        yield Finding(call, f"This call is TensorFlow's {title} only on some paths. {by_hand}")
    elif ConfigState.UNKNOWN in states and _has_entry_without_session(module):
        doubt = f"Cannot tell whether {title} gets the NPU config built in this file."
        yield Finding(call, f"{doubt} If it does not, wrap its config in npu_config_proto(...).", advice=True)
    elif fix := _through_helper(site):
        yield Finding(call, f"{title} gets its config through npu_config_proto(), which adds the NpuOptimizer.", fix)
    else:
        yield Finding(call, f"Unpacked arguments may hide the config of this {title}. {by_hand}")


def _through_helper(site: ConfigSite) -> Fix | None:
    fix = Fix(site.module)
    return wrap_argument(fix, site.call, site.slot, through(fix.npu("npu_config_proto", site.call)))


def _undefined_helper(site: ConfigSite) -> str | None:
    """Returns the name in `config=npu_session_config_init()`, which early releases of Huawei's converter wrote."""
    config = site.given
    if not (isinstance(config, ast.Call) and isinstance(config.func, ast.Name)):
        return None
    name = config.func.id
    if name.startswith("npu_") and not site.module.bindings(name, config) and not site.module.starred_libraries:
        return name
    return None


@per_module
def _has_entry_without_session(module: Module) -> bool:
    """Returns whether the file builds an NPU config by hand that none of its sessions is seen to get."""
    return any(entry.config_ids.isdisjoint(configs_of_sessions(module)) for entry in npu_entries(module))


def uncalled_references(module: Module, family: Family) -> Iterator[Finding]:
    """Reports a session class or function that is passed as a value, as in `partial(tf.Session)`."""
    for title in _titles(family):
        for node in reads_of(module, title):
            if not is_passed_as_value(module, node):
                continue
            receiver = SESSION_RECEIVERS.get(module.resolve(node) or "")
            if receiver is None or receiver.family is not family or node in _traced_callees(module):
                continue
            if not _is_bound_to_npu_config(module, node, receiver):
                yield Finding(
                    node,
                    f"{receiver.title} is passed as a value here, and called elsewhere. "
                    f"Make that call pass {receiver.slot.keyword}=npu_config_proto(...).",
                )


def _titles(family: Family) -> list[str]:
    return sorted({receiver.title for receiver in SESSION_RECEIVERS.values() if receiver.family is family})


@per_module
def _traced_callees(module: Module) -> set[ast.AST]:
    return {value.node for site in session_sites(module) for value in module.values(site.call.func)}


def _is_bound_to_npu_config(module: Module, node: ast.expr, receiver: Receiver) -> bool:
    """Returns True for `partial(tf.Session, config=npu_config_proto())`."""
    outer = module.parent(node)
    config = argument(outer, receiver.slot.keyword) if isinstance(outer, ast.Call) else None
    return config is not None and config_state(module, config) is ConfigState.NPU


def is_passed_as_value(module: Module, node: ast.AST) -> bool:
    """Returns whether a class or function is an argument of a call, or an item of a tuple, list or dictionary."""
    outer = module.parent(node)
    while isinstance(outer, _CONTAINERS):
        node, outer = outer, module.parent(outer)
    if isinstance(outer, ast.Call):
        return node is not outer.func and last_name(outer.func) not in _INSPECTORS
    if isinstance(outer, ast.Assign | ast.Subscript):
        return node is outer.value and isinstance(node, ast.Tuple | ast.List | ast.Dict)
    return False
