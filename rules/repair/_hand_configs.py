"""What the rules about configs built by hand share: whether one is used, and which rewrites it switches off."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.frameworks.configs import CONFIG_HELPER, Entry, config_origins, identity, npu_entries
from npumigrate.frameworks.npu_settings import constant, entry_stores
from npumigrate.rule_api import Module, Value, per_module
from npumigrate.semantics.bindings import in_other_branch
from npumigrate.semantics.mentions import imported_by_name, readers, relatives
from npumigrate.semantics.signatures import last_name

_PROTO_PARTS = ("graph_options", "gpu_options", "device_count", "experimental")


class Switch(NamedTuple):
    """A place that sets one of Grappler's rewrites."""

    module: Module
    value: ast.expr
    configs: frozenset[tuple[object, ...]]  # empty if they are not known


def unread_name(module: Module, config: Value) -> ast.Name | None:
    """The variable of a config that this file makes and fills in, if nothing else ever looks at it."""
    assignment = module.parent(config.node) if config.module is module and config.name else None
    target = assignment.targets[0] if isinstance(assignment, ast.Assign) and len(assignment.targets) == 1 else None
    if not isinstance(target, ast.Name) or not isinstance(config.node, ast.Call):
        return None
    scope = module.index.scope_of(target).node
    if isinstance(scope, ast.ClassDef) or (scope is module.tree and any(imported_by_name(module, target.id))):
        return None
    # npu_config_proto() returns its argument, which may be used under another name.
    if config.name == f"{CONFIG_HELPER}()" and any(
        not isinstance(given, ast.Call) for given in (*config.node.args, *(item.value for item in config.node.keywords))
    ):
        return None
    return target if all(_only_fills_in(module, read) for read in readers(module, target.id, target)) else None


def _only_fills_in(module: Module, read: ast.expr) -> bool:
    outer = module.parent(read)
    if not isinstance(outer, ast.Attribute):
        return False
    is_handed_on = isinstance(module.parent(outer), ast.Call | ast.keyword)
    return isinstance(outer.ctx, ast.Store) or (outer.attr in _PROTO_PARTS and not is_handed_on)


def used_entries(module: Module) -> Iterator[Entry]:
    """The entries whose config is seen to be made, and to go somewhere."""
    for entry in npu_entries(module):
        is_known = all((config.name or "").endswith("ConfigProto()") for config in entry.configs)
        if is_known and not all(unread_name(module, config) for config in entry.configs):
            yield entry


def is_kept_on_host(module: Module, entry: Entry) -> bool:
    """Whether an entry switches the NPU off, as a session for preprocessing may."""
    return entry.add in _switched_off(module)


@per_module
def _switched_off(module: Module) -> set[ast.AST]:
    stores = (store for store in entry_stores(module) if store.key == "use_off_line")
    off = (store for store in stores if constant(module, store.value) is False)
    return {owner for store in off for owner in store.owners if not any(module.branches(store.target))}


def switches_of(module: Module, entry: Entry, field: str) -> list[Switch]:
    """Those that may apply to an entry's config. Other files count only if this one has none."""
    configs = set(map(identity, entry.configs))
    for other in relatives(module) if may_leave_file(module, entry) else [module]:
        found = [
            switch
            for key in (*configs, ())
            for switch in (_switches(other).get((field, key), ()) if field in other.source.text else ())
            if not (other is module and in_other_branch(module, switch.value, entry.add))
        ]
        if found:
            return found
    return []


def may_leave_file(module: Module, entry: Entry) -> bool:
    """Whether code elsewhere may go on to change an entry's config."""
    for config in entry.configs:
        assignment = config.module.parent(config.node)
        target = assignment.targets[0] if isinstance(assignment, ast.Assign) else None
        if config.module is not module or not isinstance(target, ast.Name):
            return True
        if module.function(target) is None and any(imported_by_name(module, target.id)):
            return True
        if not all(_stays(module, read) for read in readers(module, target.id, target)):
            return True
    return False


def _stays(module: Module, read: ast.expr) -> bool:
    outer = module.parent(read)
    outer = module.parent(outer) if isinstance(outer, ast.keyword) else outer
    return isinstance(outer, ast.Attribute) or (isinstance(outer, ast.Call) and bool(module.resolve(outer.func)))


@per_module
def _switches(module: Module) -> dict[tuple[str, tuple[object, ...]], list[Switch]]:
    """By field and config. Those of an unknown config stand under `()`."""
    found: dict[tuple[str, tuple[object, ...]], list[Switch]] = {}
    fields = ("remapping", "memory_optimization")
    for node in module.nodes(ast.Attribute):
        if node.attr in fields and isinstance(node.ctx, ast.Store) and (value := module.assigned_value(node)):
            origins = config_origins(module, node.value)
            configs = frozenset(map(identity, origins) if all(origin.name for origin in origins) else ())
            for key in configs or [()]:
                found.setdefault((node.attr, key), []).append(Switch(module, value, configs))
    for item in module.nodes(ast.keyword):
        if item.arg in fields:
            found.setdefault((item.arg, ()), []).append(Switch(module, item.value, frozenset()))
    return found


def is_surely_on(switch: Switch) -> bool:
    """For remapping, whose OFF is 2. False is DEFAULT, which is on."""
    values = switch.module.values(switch.value)
    return bool(switch.configs) and all(
        value.node.value in (0, 1, 3)
        if isinstance(value.node, ast.Constant)
        else last_name(value.node) in ("ON", "DEFAULT", "AGGRESSIVE")
        for value in values
    )


def rewrite_options_of(entry: Entry) -> ast.expr | None:
    """The `config.graph_options.rewrite_options` of the call that adds an entry, however it is spelt."""
    optimizers = entry.add.func.value if isinstance(entry.add.func, ast.Attribute) else None
    return optimizers.value if isinstance(optimizers, ast.Attribute) else None
