"""The NPU options that a file sets: in the parameter_map of an NpuOptimizer entry, or as arguments of NPURunConfig."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

from npumigrate.frameworks.configs.entries import OptimizerEntry, npu_entries, optimizer_adds
from npumigrate.frameworks.configs.origins import is_made_by
from npumigrate.frameworks.npu_names import NPU_RUN_CONFIG
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.module import Module
from npumigrate.semantics.signatures import argument, last_name


class OptionGroup(NamedTuple):
    """Options that NPURunConfig takes as one object."""

    keyword: str
    cls: str
    keys: tuple[str, ...]  # in the order of the class's parameters


GROUPS = (
    OptionGroup("profiling_config", "ProfilingConfig", ("profiling_mode", "profiling_options")),
    OptionGroup(
        "dump_config",
        "DumpConfig",
        ("enable_dump", "dump_path", "dump_step", "dump_mode", "enable_dump_debug", "dump_debug_mode"),
    ),
    OptionGroup("dynamic_input_config", "DynamicInputConfig", ("input_shape", "dynamic_dims", "dynamic_node_type")),
)
# Later parameters have moved between releases, so nobody passes them by position.
RUN_CONFIG_POSITIONS = {
    "iterations_per_loop": 0,
    "profiling_config": 1,
    "enable_data_pre_proc": 12,
    "precision_mode": 13,
}


class OptionStore(NamedTuple):
    """One place that gives an option a value."""

    key: str
    value: ast.expr
    # The `entry.parameter_map[key].s` that is assigned, or the call that takes the value as an argument.
    target: ast.Attribute | ast.Call
    # Where the entry comes from: a `custom_optimizers.add()`, a loop variable, a parameter. Or the NPURunConfig call.
    owners: tuple[ast.AST, ...]


def all_stores(module: Module) -> list[OptionStore]:
    """Returns the options on a file's entries, and then those of its NPURunConfigs."""
    stores = list(entry_stores(module))
    for call in run_configs(module):
        stores += run_config_stores(module, call)
    return stores


@per_module
def entry_stores(module: Module) -> list[OptionStore]:
    """Returns every `entry.parameter_map[key].field = value`, except on other optimizers, such as TensorRT's."""
    if not reads_of(module, "parameter_map"):
        return []
    other_optimizers = set(optimizer_adds(module)) - {entry.add for entry in npu_entries(module)}
    stores = []
    for target in module.nodes(ast.Attribute):
        if not (isinstance(target.ctx, ast.Store) and isinstance(target.value, ast.Subscript)):
            continue
        key, value = constant(module, target.value.slice), module.assigned_value(target)
        owners = _owners_of_map(module, target.value.value)
        if isinstance(key, str) and value and not other_optimizers.issuperset(owners):
            stores.append(OptionStore(key, value, target, owners))
    return stores


def _owners_of_map(module: Module, mapping: ast.expr) -> tuple[ast.AST, ...]:
    """Returns where `entry` comes from, if an expression is `entry.parameter_map`."""
    owners: list[ast.AST] = []
    for origin in module.values(mapping):
        node = origin.node
        if origin.module is module and isinstance(node, ast.Attribute) and node.attr == "parameter_map":
            owners += [owner.node for owner in module.values(node.value)]
    return tuple(owners)


def is_kept_on_host(module: Module, entry: OptimizerEntry) -> bool:
    """Returns whether an entry always sets `use_off_line` to False, as a session for preprocessing may."""
    return entry.add in _entries_kept_on_host(module)


@per_module
def _entries_kept_on_host(module: Module) -> set[ast.AST]:
    entries: set[ast.AST] = set()
    for store in entry_stores(module):
        is_off = store.key == "use_off_line" and constant(module, store.value) is False
        if is_off and not any(module.branches(store.target)):
            entries.update(store.owners)
    return entries


def run_configs(module: Module) -> list[ast.Call]:
    """Returns the calls of NPURunConfig."""
    return module.calls_to({NPU_RUN_CONFIG})


def run_config_stores(module: Module, call: ast.Call) -> Iterator[OptionStore]:
    """Yields the arguments of an NPURunConfig, whether or not they are options, and then those of its groups."""
    arguments = run_config_arguments(call)
    for key, (taker, value) in arguments.items():
        yield OptionStore(key, value, taker, (call,))
    for group in GROUPS:
        if group.keyword not in arguments:
            continue
        _, given = arguments[group.keyword]
        for inner in group_calls(module, group, given):
            for position, key in enumerate(group.keys):
                if option := argument(inner, parameter_of(key), position):
                    yield OptionStore(key, option, inner, (call,))


def run_config_arguments(call: ast.Call) -> dict[str, tuple[ast.Call, ast.expr]]:
    """Returns each visible argument with the call that takes it: this one, or a `**dict(...)` in it."""
    found = {}
    for key, position in RUN_CONFIG_POSITIONS.items():
        if value := argument(call, key, position):
            found[key] = (call, value)
    for taker in (call, *inline_dicts(call)):
        for item in taker.keywords:
            if item.arg:
                found[item.arg] = (taker, item.value)
    return found


def inline_dicts(call: ast.Call) -> list[ast.Call]:
    """Returns the `dict(...)` of each `**dict(...)` in a call."""
    mappings = [item.value for item in call.keywords if item.arg is None]
    return [node for node in mappings if isinstance(node, ast.Call) and last_name(node.func) == "dict"]


def group_calls(module: Module, group: OptionGroup, given: ast.expr) -> list[ast.Call]:
    """Returns the calls in this file that make the object that is passed for a group."""
    made = [value for value in module.values(given) if is_made_by(value, f"npu_bridge.{group.cls}")]
    return [value.node for value in made if value.module is module and isinstance(value.node, ast.Call)]


def parameter_of(key: str) -> str:
    """Returns the name that the classes of `GROUPS` use for an option."""
    return "enable_profiling" if key == "profiling_mode" else key


def without_encoding(node: ast.expr) -> ast.expr:
    """Returns the `text` of `tf.compat.as_bytes(text)` and of `text.encode()`."""
    if isinstance(node, ast.Call) and last_name(node.func) == "as_bytes" and node.args:
        return node.args[0]
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "encode":
        return node.func.value
    return node


def constant(module: Module, node: ast.expr) -> Any:
    """Returns the one value that an expression has, with bytes as text, or None if that is not known."""
    origins = module.values(without_encoding(node))
    if len(origins) != 1 or not isinstance(origins[0].node, ast.expr):
        return None
    literal = without_encoding(origins[0].node)
    if not isinstance(literal, ast.Constant):
        return None
    return literal.value.decode(errors="replace") if isinstance(literal.value, bytes) else literal.value


def profiling_options(text: object) -> dict[str, Any]:
    """Returns the JSON object in a text, or an empty one for anything else."""
    if not isinstance(text, str):
        return {}
    import json  # most runs do not need it

    try:
        options = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return options if isinstance(options, dict) else {}


def profiling_folders(module: Module) -> dict[str, ast.expr]:
    """Returns the folders that the NPU profiler is told to write to, each with the JSON text that first names it."""
    folders: dict[str, ast.expr] = {}
    for store in all_stores(module):
        if store.key == "profiling_options":
            folder = profiling_options(constant(module, store.value)).get("output")
            if folder and isinstance(folder, str):
                folders.setdefault(folder, store.value)
    return folders
