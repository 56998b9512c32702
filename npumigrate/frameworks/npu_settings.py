"""The NPU options that a file sets: in an NpuOptimizer entry's parameter_map, or as arguments of NPURunConfig."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from npumigrate.frameworks.configs import npu_entries, optimizer_adds
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.signatures import argument, last_name

RUN_CONFIG = "npu_bridge.NPURunConfig"


class Group(NamedTuple):
    """Options that NPURunConfig takes as one object."""

    keyword: str
    cls: str
    keys: tuple[str, ...]  # in the order of the class's parameters


GROUPS = (
    Group("profiling_config", "ProfilingConfig", ("profiling_mode", "profiling_options")),
    Group(
        "dump_config",
        "DumpConfig",
        ("enable_dump", "dump_path", "dump_step", "dump_mode", "enable_dump_debug", "dump_debug_mode"),
    ),
    Group("dynamic_input_config", "DynamicInputConfig", ("input_shape", "dynamic_dims", "dynamic_node_type")),
)
# Later parameters have moved between releases, so nobody passes them by position.
RUN_CONFIG_POSITIONS = {
    "iterations_per_loop": 0,
    "profiling_config": 1,
    "enable_data_pre_proc": 12,
    "precision_mode": 13,
}


class Stored(NamedTuple):
    """One place that gives an option a value."""

    key: str
    value: ast.expr
    # The `entry.parameter_map[key].s` that is assigned, or the call that takes the value as an argument.
    target: ast.Attribute | ast.Call
    # Where the entry comes from: a `custom_optimizers.add()`, a loop variable, a parameter. Or the NPURunConfig call.
    owners: tuple[ast.AST, ...]


def parameter_of(key: str) -> str:
    """What the classes of `GROUPS` call an option."""
    return "enable_profiling" if key == "profiling_mode" else key


@per_module
def entry_stores(module: Module) -> list[Stored]:
    """Every `parameter_map[key].field = value`, except those of other optimizers, such as TensorRT's."""
    if "parameter_map" not in module.source.text:
        return []
    others = set(optimizer_adds(module)) - {entry.add for entry in npu_entries(module)}
    stores = []
    for target in module.nodes(ast.Attribute):
        if not (isinstance(target.ctx, ast.Store) and isinstance(target.value, ast.Subscript)):
            continue
        key, value = constant(module, target.value.slice), module.assigned_value(target)
        maps = (origin.node for origin in module.values(target.value.value) if origin.module is module)
        entries = [node.value for node in maps if isinstance(node, ast.Attribute) and node.attr == "parameter_map"]
        owners = tuple(owner.node for entry in entries for owner in module.values(entry))
        if isinstance(key, str) and value and not others.issuperset(owners):
            stores.append(Stored(key, value, target, owners))
    return stores


def run_configs(module: Module) -> list[ast.Call]:
    return module.calls_to({RUN_CONFIG}) if "NPURunConfig" in module.source.text else []


def run_config_arguments(call: ast.Call) -> dict[str, tuple[ast.Call, ast.expr]]:
    """Each argument that can be seen, with the call that holds it: this one, or a `**dict(...)` in it."""
    found = {key: (call, value) for key, at in RUN_CONFIG_POSITIONS.items() if (value := argument(call, key, at))}
    for holder in (call, *inline_dicts(call)):
        found.update((item.arg, (holder, item.value)) for item in holder.keywords if item.arg)
    return found


def inline_dicts(call: ast.Call) -> list[ast.Call]:
    mappings = (item.value for item in call.keywords if item.arg is None)
    return [node for node in mappings if isinstance(node, ast.Call) and last_name(node.func) == "dict"]


def group_calls(module: Module, group: Group, given: ast.expr) -> list[ast.Call]:
    """The calls in this file that make the object that is passed for a group."""
    made = (value for value in module.values(given) if value.name == f"npu_bridge.{group.cls}()")
    return [value.node for value in made if value.module is module and isinstance(value.node, ast.Call)]


def run_config_stores(module: Module, call: ast.Call) -> Iterator[Stored]:
    """Its arguments, options or not, and those of its groups."""
    arguments = run_config_arguments(call)
    yield from (Stored(key, value, holder, (call,)) for key, (holder, value) in arguments.items())
    for group in GROUPS:
        for inner in group_calls(module, group, arguments[group.keyword][1]) if group.keyword in arguments else ():
            for position, key in enumerate(group.keys):
                if value := argument(inner, parameter_of(key), position):
                    yield Stored(key, value, inner, (call,))


def all_stores(module: Module) -> list[Stored]:
    return [*entry_stores(module), *(item for call in run_configs(module) for item in run_config_stores(module, call))]


def without_encoding(node: ast.expr) -> ast.expr:
    """The `text` of `tf.compat.as_bytes(text)` and of `text.encode()`."""
    if isinstance(node, ast.Call) and last_name(node.func) == "as_bytes" and node.args:
        return node.args[0]
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "encode":
        return node.func.value
    return node


def constant(module: Module, node: ast.expr) -> Any:
    """The one value that an expression has, with bytes as text, or None if that is not known."""
    origins = module.values(without_encoding(node))
    literal = origins[0].node if len(origins) == 1 else None
    literal = without_encoding(literal) if isinstance(literal, ast.expr) else None
    if not isinstance(literal, ast.Constant):
        return None
    return literal.value.decode(errors="replace") if isinstance(literal.value, bytes) else literal.value


def profiling_options(text: object) -> dict[str, Any]:
    """Empty unless it is the text of a JSON object."""
    try:
        options = json.loads(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        return {}
    return options if isinstance(options, dict) else {}


def profiling_folders(module: Module) -> dict[str, ast.expr]:
    """The folders that the NPU profiler is told to write to, each with the JSON text that first names it."""
    folders: dict[str, ast.expr] = {}
    if "profiling_options" in module.source.text or "ProfilingConfig" in module.source.text:
        for store in all_stores(module):
            if store.key == "profiling_options":
                folder = profiling_options(constant(module, store.value)).get("output")
                if folder and isinstance(folder, str):
                    folders.setdefault(folder, store.value)
    return folders
