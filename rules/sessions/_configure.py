"""What the session rules share: giving a call's config the NpuOptimizer, or saying why that cannot be done."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.engine.arguments import through, wrap_argument
from npumigrate.frameworks.configs import State, config_origins, config_state, identity, npu_entries
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.sessions import OPENERS, Site, session_sites
from npumigrate.rule_api import Finding, Module, per_module
from npumigrate.semantics.arguments import Slot, hidden_arguments, visible_argument
from npumigrate.semantics.signatures import argument, last_name

_TITLES = frozenset(opener.title for opener in OPENERS.values())
# Code that names a class in these ways does not call it.
_INSPECTORS = ("isinstance", "issubclass", "hasattr", "getattr", "print", "help", "super", "object", "patch")


def slot_of(site: Site) -> Slot:
    return Slot(site.opener.keyword, site.opener.position, site.opener.is_last)


def sites_of(module: Module, family: str) -> Iterator[Site]:
    """Those of one rule that are meant for the NPU."""
    for site in session_sites(module):
        if site.opener.family == family and not is_for_another_device(module, site.call):
            yield site


def configure(module: Module, site: Site) -> Iterator[Finding]:
    call, slot, title = site.call, slot_of(site), site.opener.title
    by_hand = f"Pass {slot.keyword}=npu_config_proto(...) to it."
    given = visible_argument(call, slot)
    configs = [(module, given)] if given else list(hidden_arguments(module, call, slot))
    states = {config_state(*config) for config in configs}
    if states == {State.NPU}:
        return
    if given and (helper := _undefined_helper(module, given)):
        yield Finding(call, f"{helper} is not defined here, nor in npu_bridge r1.6.0 or later. {by_hand}")
    elif not site.is_sure:
        yield Finding(call, f"This call is TensorFlow's {title} only on some paths. {by_hand}")
    elif State.UNKNOWN in states and _has_unused_entry(module):
        doubt = f"Cannot tell whether {title} gets the NPU config built in this file."
        yield Finding(call, f"{doubt} If it does not, wrap its config in npu_config_proto(...).", advice=True)
    elif fix := wrap_argument(module, call, slot, lambda fix: through(fix.npu("npu_config_proto", call))):
        yield Finding(call, f"{title} gets its config through npu_config_proto(), which adds the NpuOptimizer.", fix)
    else:
        yield Finding(call, f"Unpacked arguments may hide the config of this {title}. {by_hand}")


def _undefined_helper(module: Module, config: ast.expr) -> str | None:
    """Early releases of Huawei's converter wrote calls such as `npu_session_config_init()`."""
    name = config.func.id if isinstance(config, ast.Call) and isinstance(config.func, ast.Name) else ""
    is_undefined = name.startswith("npu_") and not module.bindings(name, config) and not module.starred_libraries
    return name if is_undefined else None


@per_module
def _has_unused_entry(module: Module) -> bool:
    """Whether the file builds an NPU config by hand that no session in it is seen to get."""
    configs = (visible_argument(site.call, slot_of(site)) for site in session_sites(module))
    passed = {identity(origin) for config in configs if config for origin in config_origins(module, config)}
    return any(passed.isdisjoint(map(identity, entry.configs)) for entry in npu_entries(module))


def references(module: Module, family: str) -> Iterator[Finding]:
    """Openers that are handed on instead of called, as in `partial(tf.Session)`."""
    aliases = {alias.asname for alias in module.nodes(ast.alias) if alias.name in _TITLES}
    nodes: list[ast.expr] = [node for node in module.nodes(ast.Attribute) if node.attr in _TITLES]
    nodes += [node for node in module.nodes(ast.Name) if node.id in _TITLES or node.id in aliases]
    for node in nodes:
        if is_handed_on(module, node) and (opener := OPENERS.get(module.resolve(node) or "")):
            outer = module.parent(node)
            bound = argument(outer, opener.keyword) if isinstance(outer, ast.Call) else None
            is_traced = any(
                value.node is node for site in session_sites(module) for value in module.values(site.call.func)
            )
            if opener.family == family and not is_traced and not (bound and config_state(module, bound) is State.NPU):
                yield Finding(
                    node,
                    f"{opener.title} is handed on here and called elsewhere. "
                    f"Make that call pass {opener.keyword}=npu_config_proto(...).",
                )


def is_handed_on(module: Module, node: ast.expr) -> bool:
    outer = module.parent(node)
    while isinstance(outer, ast.Tuple | ast.List | ast.keyword | ast.Dict | ast.Set):
        node, outer = outer, module.parent(outer)  # type: ignore[assignment]
    if isinstance(outer, ast.Call):
        return node is not outer.func and last_name(outer.func) not in _INSPECTORS
    return (
        isinstance(outer, ast.Assign | ast.Subscript)
        and isinstance(node, ast.Tuple | ast.List | ast.Dict)
        and node is outer.value
    )
