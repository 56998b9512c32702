"""The places where a file pins operations to a device."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.signatures import argument

_GPU = re.compile(r"(?i)(?:^|[/:])(?:xla_)?gpu(?::|$)")
_CPU = re.compile(r"(?i)(?:^|[/:])cpu(?::|$)")
_XLA = re.compile(r"(?i)xla_[cg]pu")
_SCOPES = ("tensorflow.device", "tensorflow.python.framework.ops.device")
_GRAPHS = (".Graph().device", ".get_default_graph().device", ".graph.device", ".as_default().device")


class DeviceScope(NamedTuple):
    call: ast.Call
    is_gpu: bool  # False if the device is not known
    is_xla: bool


@per_module
def device_scopes(module: Module) -> list[DeviceScope]:
    """Those that name a GPU, or could."""
    if "device" not in module.source.text:
        return []
    names = {name for name in module.library_calls if name in _SCOPES or _is_graph_method(name)}
    scopes = []
    for call in module.possible_calls_to(names):
        given = argument(call, "device_name_or_function", 0) or argument(call, "device_name")
        devices = [_texts(value.module, value.node) for value in module.values(given)] if given else []
        texts = [text for parts in devices for text in parts]
        is_gpu, is_xla = any(map(_GPU.search, texts)), any(map(_XLA.search, texts))
        is_default = given is not None and all(value.is_none for value in module.values(given))
        if is_gpu or is_xla or not (is_default or all(any(map(_CPU.search, parts)) for parts in devices)):
            scopes.append(DeviceScope(call, is_gpu, is_xla))
    return scopes


def _is_graph_method(name: str) -> bool:
    return name.startswith("tensorflow.") and name.endswith(_GRAPHS)


def _texts(module: Module, node: ast.AST) -> list[str]:
    """The literals that an expression is made of, or that a loop takes its variable from."""
    owner = module.index.parents.get(node)
    owner = module.parent(owner) if isinstance(owner, ast.Tuple) else owner
    if isinstance(owner, ast.For) and node is not owner.iter:
        node = owner.iter
    parts = [node] if isinstance(node, ast.expr) else []
    parts += [item for part in parts for item in ast.walk(part) if isinstance(item, ast.Name)]
    origins = (value.node for part in parts for value in module.values(part) if isinstance(value.node, ast.expr))
    literals = (
        item for origin in (*parts[:1], *origins) for item in ast.walk(origin) if isinstance(item, ast.Constant)
    )
    return [item.value for item in literals if isinstance(item.value, str)]
