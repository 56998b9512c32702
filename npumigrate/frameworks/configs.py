"""Which session configs have the NpuOptimizer already, by hand or through npu_bridge's helpers."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from npumigrate.frameworks.imports import npu_imports
from npumigrate.semantics.mentions import words_in
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.signatures import argument, last_name
from npumigrate.semantics.values import Value

OPTIMIZER_NAME = "NpuOptimizer"
CONFIG_HELPER = "npu_bridge.npu_config_proto"

_PROTO_FIELDS = ("graph_options", "rewrite_options", "custom_optimizers")
_NPU_WORDS = frozenset(("npu", "npus", "ascend", "davinci"))
_OTHER_DEVICE_WORDS = frozenset(("gpu", "gpus", "cpu", "cuda", "tpu"))
_DEVICE_WORDS = _NPU_WORDS | _OTHER_DEVICE_WORDS | {"chip", "device", "platform", "hardware"}


class Entry(NamedTuple):
    """A `custom_optimizers.add()` that the file names NpuOptimizer."""

    add: ast.Call
    configs: tuple[Value, ...]  # where the config that it goes into was made


class State(Enum):
    NPU = "npu"
    PLAIN = "plain"  # on at least one path
    UNKNOWN = "unknown"


def config_origins(module: Module, node: ast.AST, hops: int = 8) -> list[Value]:
    """Where a config was made, given it or a part of it such as `config.graph_options.rewrite_options`."""
    while isinstance(node, ast.Attribute) and node.attr in _PROTO_FIELDS:
        node = node.value
    origins: list[Value] = []
    for value in module.values(node, everywhere=True):
        is_part = isinstance(value.node, ast.Attribute) and value.node.attr in _PROTO_FIELDS
        origins += config_origins(value.module, value.node, hops - 1) if is_part and hops else [value]
    return origins


def optimizer_adds(module: Module) -> list[ast.Call]:
    """Every `custom_optimizers.add()`, whatever name the entry gets."""
    if "custom_optimizers" not in module.source.text:
        return []
    return [
        call
        for call in module.calls_named("add")
        if isinstance(call.func, ast.Attribute)
        and any(last_name(value.node) == "custom_optimizers" for value in module.values(call.func.value))
    ]


def entry_names(module: Module, add: ast.Call) -> list[ast.expr]:
    """The expressions that an added entry's name is set to."""
    names = [given] if (given := argument(add, "name")) else []
    return names + _name_stores(module).get(add, [])


@per_module
def _name_stores(module: Module) -> dict[ast.AST, list[ast.expr]]:
    stores: dict[ast.AST, list[ast.expr]] = {}
    for node in module.nodes(ast.Attribute):
        if node.attr == "name" and isinstance(node.ctx, ast.Store) and (assigned := module.assigned_value(node)):
            for owner in module.values(node.value):
                stores.setdefault(owner.node, []).append(assigned)
    return stores


@per_module
def npu_entries(module: Module) -> list[Entry]:
    return [
        Entry(add, tuple(config_origins(module, add.func.value)))
        for add in optimizer_adds(module)
        if isinstance(add.func, ast.Attribute)
        and any(_is_optimizer_name(value.node) for name in entry_names(module, add) for value in module.values(name))
    ]


def _is_optimizer_name(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and node.value in (OPTIMIZER_NAME, OPTIMIZER_NAME.encode())


def identity(value: Value) -> tuple[object, ...]:
    """The same for one object, whether it is seen in a file being edited or through that file's importers."""
    located: ast.AST = value.node
    return value.module.path, type(located), getattr(located, "lineno", 0), getattr(located, "col_offset", 0)


@per_module
def _marks(module: Module) -> dict[tuple[object, ...], list[ast.AST]]:
    """For each config that this file makes an NPU one in place, the code that does it."""
    marked: list[tuple[ast.AST, Value]] = [
        (entry.add, config) for entry in npu_entries(module) for config in entry.configs
    ]
    if "npu_config_proto" in module.source.text:
        for call in module.calls_to({CONFIG_HELPER}):
            given = argument(call, "config_proto", 0)
            if given and isinstance(module.parent(call), ast.Expr | ast.Assign):
                marked += [(call, config) for config in config_origins(module, given)]
    if OPTIMIZER_NAME in module.source.text:
        marked += _marks_in_one_expression(module)
    marks: dict[tuple[object, ...], list[ast.AST]] = {}
    for node, config in marked:
        marks.setdefault(identity(config), []).append(node)
    return marks


def _marks_in_one_expression(module: Module) -> Iterator[tuple[ast.AST, Value]]:
    """`ConfigProto(graph_options=...(name="NpuOptimizer"))`, `custom_optimizers.extend([...])` and text protos."""
    for constant in module.nodes(ast.Constant):
        if isinstance(constant.value, str) and OPTIMIZER_NAME in constant.value:
            for call in (node for node in module.ancestors(constant) if isinstance(node, ast.Call)):
                owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
                for part in (call, *owner, *call.args):
                    yield from ((call, config) for config in config_origins(module, part))


def config_state(module: Module, config: ast.expr) -> State:
    origins = config_origins(module, config)
    modules = {module: None, **{origin.module: None for origin in origins}}
    modules.update((other, None) for _, other in module.project.imports(module) if _mentions_npu(other))
    npu = [
        (origin, [(other, node) for other in modules for node in _marks(other).get(identity(origin), ())])
        for origin in origins
    ]
    npu = [(origin, marks) for origin, marks in npu if marks or origin.name == f"{CONFIG_HELPER}()"]
    if not npu:
        is_known = all(origin.is_none or (origin.name or "").endswith("ConfigProto()") for origin in origins)
        return State.PLAIN if is_known else State.UNKNOWN
    if len(npu) == len(origins):
        return State.NPU
    # An NPU config in one branch and a GPU config in the other is a correct migration.
    places = [place for origin, marks in npu for place in [(origin.module, origin.node), *marks]]
    places += [(origin.module, origin.node) for origin in origins]
    is_chosen = any(_words(branch.test) & _DEVICE_WORDS for other, node in places for branch, _ in other.branches(node))
    return State.NPU if is_chosen else State.PLAIN


def _mentions_npu(module: Module) -> bool:
    return OPTIMIZER_NAME in module.source.text or "npu_config_proto" in module.source.text


def has_npu_code(module: Module) -> bool:
    return bool(npu_imports(module)) or bool(_marks(module))


def _words(test: ast.expr) -> set[str]:
    texts = (str(node.value) if isinstance(node, ast.Constant) else last_name(node) or "" for node in ast.walk(test))
    return words_in(" ".join(texts))
