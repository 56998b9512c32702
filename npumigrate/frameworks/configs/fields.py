"""The fields of a ConfigProto that matter on an NPU: two of Grappler's passes, and soft placement."""

from __future__ import annotations

import ast
from typing import NamedTuple

from npumigrate.frameworks.configs.entries import OptimizerEntry
from npumigrate.frameworks.configs.helpers import helper_calls
from npumigrate.frameworks.configs.origins import ConfigId, config_id, config_ids, config_origins, is_config_proto
from npumigrate.frameworks.configs.usage import all_arguments, files_with_access, may_leave_file
from npumigrate.frameworks.npu_names import CONFIG_PROTO_HELPERS, NPU_RUN_CONFIG, RUN_CONFIG_HELPER, short_name
from npumigrate.frameworks.sessions import session_sites
from npumigrate.semantics.bindings import in_other_branch
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import end_of, start_of
from npumigrate.semantics.signatures import argument
from npumigrate.semantics.values import Value

REMAPPING = "remapping"
MEMORY_OPTIMIZATION = "memory_optimization"
SOFT_PLACEMENT = "allow_soft_placement"


class GrapplerStore(NamedTuple):
    """A place that sets one of Grappler's passes, as in `config.graph_options.rewrite_options.remapping = value`."""

    module: Module
    value: ast.expr
    is_traced: bool  # False if it is not known which config it changes


class _FileStores(NamedTuple):
    """One file's stores of one field."""

    by_config: dict[ConfigId, list[GrapplerStore]]
    untraced: list[GrapplerStore]


def grappler_stores(module: Module, entry: OptimizerEntry, field: str) -> list[GrapplerStore]:
    """Returns the stores that may apply to an entry's config. Other files count only if its own file has none."""
    for file in files_with_access(module, entry):
        known = _grappler_stores(file)[field]
        stores = [store for config in entry.configs for store in known.by_config.get(config_id(config), ())]
        stores = list(dict.fromkeys(stores + known.untraced))
        if file is module:
            stores = [store for store in stores if not in_other_branch(module, store.value, entry.add)]
        if stores:
            return stores
    return []


@per_module
def _grappler_stores(module: Module) -> dict[str, _FileStores]:
    found = {field: _FileStores({}, []) for field in (REMAPPING, MEMORY_OPTIMIZATION)}
    for node in module.nodes(ast.Attribute):
        if node.attr in found and isinstance(node.ctx, ast.Store) and (value := module.assigned_value(node)):
            origins = config_origins(module, node.value)
            if origins and all(origin.name for origin in origins):
                store = GrapplerStore(module, value, is_traced=True)
                for origin in origins:
                    found[node.attr].by_config.setdefault(config_id(origin), []).append(store)
            else:
                found[node.attr].untraced.append(GrapplerStore(module, value, is_traced=False))
    for item in module.nodes(ast.keyword):
        if item.arg in found:
            found[item.arg].untraced.append(GrapplerStore(module, item.value, is_traced=False))
    return found


class _HelpedConfigs(NamedTuple):
    """The configs that one file passes to npu_bridge."""

    traced: frozenset[ConfigId]
    has_untraced: bool


def helper_turns_remapping_off(module: Module, entry: OptimizerEntry) -> bool:
    """Returns whether an entry's config passes through one of npu_bridge's helpers before a session gets it."""
    configs = entry.config_ids
    if may_leave_file(module, entry):
        # Not every path between two files is traced, so a helper that gets an unknown config counts too.
        helped = map(_helped_configs, files_with_access(module, entry))
        return any(item.has_untraced or item.traced & configs for item in helped)
    return bool(configs & _helped_configs(module).traced) and not configs & _opened_before_helper(module)


def _remapping_helper_calls(module: Module) -> list[ast.Call]:
    # By last name, because many projects have their own copies of the helpers.
    return [call for name in CONFIG_PROTO_HELPERS | {NPU_RUN_CONFIG} for call in module.calls_named(short_name(name))]


@per_module
def _helped_configs(module: Module) -> _HelpedConfigs:
    given = [value for call in _remapping_helper_calls(module) for value in all_arguments(call)]
    if module.calls_named(short_name(RUN_CONFIG_HELPER)):
        given += [item.value for item in module.nodes(ast.keyword) if item.arg == "session_config"]
    origins = [origin for value in given for origin in config_origins(module, value)]
    return _HelpedConfigs(
        traced=frozenset(config_id(origin) for origin in origins if origin.name),
        has_untraced=any(not origin.name and not isinstance(origin.node, ast.Constant) for origin in origins),
    )


@per_module
def _opened_before_helper(module: Module) -> frozenset[ConfigId]:
    """Returns the configs that a session gets above the first call of a helper in its function."""
    first_helper: dict[ast.AST | None, ast.Call] = {}
    for call in sorted(_remapping_helper_calls(module), key=start_of):
        first_helper.setdefault(module.function(call), call)
    early = []
    for site in session_sites(module):
        helper = first_helper.get(module.function(site.call))
        if helper and site.given and end_of(site.call) < start_of(helper):
            early.append(site.given)
    return config_ids(module, early)


def lacks_soft_placement(module: Module, entry: OptimizerEntry) -> bool:
    """Returns whether an entry's config is seen to come from `ConfigProto()`, and does not allow soft placement."""
    if not all(map(is_config_proto, entry.configs)):
        return False
    return not all(_allows_soft_placement(module, config) for config in entry.configs)


def _allows_soft_placement(module: Module, config: Value) -> bool:
    if isinstance(config.node, ast.Call) and _may_be_true(argument(config.node, SOFT_PLACEMENT)):
        return True
    return config_id(config) in _given_soft_placement(module)


@per_module
def _given_soft_placement(module: Module) -> frozenset[ConfigId]:
    """Returns the configs in which a file allows soft placement, by an assignment or through a helper."""
    configs = [item.given for item in helper_calls(module, CONFIG_PROTO_HELPERS) if item.given]
    for node in module.nodes(ast.Attribute):
        if (
            node.attr == SOFT_PLACEMENT
            and isinstance(node.ctx, ast.Store)
            and _may_be_true(module.assigned_value(node))
        ):
            configs.append(node.value)
    return config_ids(module, configs)


def _may_be_true(value: ast.expr | None) -> bool:
    if isinstance(value, ast.Constant):
        return bool(value.value)
    return value is not None
