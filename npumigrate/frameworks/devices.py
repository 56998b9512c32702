"""The places where a file names a device: in a `tf.device` scope, or in a condition."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from npumigrate.semantics.caching import per_module
from npumigrate.semantics.mentions import reads_of, words_in
from npumigrate.semantics.module import Module
from npumigrate.semantics.signatures import argument, last_name

NPU_WORDS = frozenset(("npu", "npus", "ascend", "davinci"))
OTHER_DEVICE_WORDS = frozenset(("gpu", "gpus", "cpu", "cuda", "tpu"))
DEVICE_WORDS = NPU_WORDS | OTHER_DEVICE_WORDS | {"chip", "device", "platform", "hardware"}

_GPU = re.compile(r"(?i)(?:^|[/:])(?:xla_)?gpu(?::|$)")
_CPU = re.compile(r"(?i)(?:^|[/:])cpu(?::|$)")
_XLA = re.compile(r"(?i)xla_[cg]pu")
_SCOPE_FUNCTIONS = ("tensorflow.device", "tensorflow.python.framework.ops.device")
_GRAPH_METHODS = (".Graph().device", ".get_default_graph().device", ".graph.device", ".as_default().device")


class DeviceScope(NamedTuple):
    call: ast.Call
    is_gpu: bool  # False if the device is not known
    is_xla: bool


def condition_words(test: ast.expr) -> set[str]:
    """Returns the words in a condition's names and literals: flags, chip and npu for `FLAGS.chip == "npu"`."""
    words: set[str] = set()
    for node in ast.walk(test):
        text = str(node.value) if isinstance(node, ast.Constant) else last_name(node)
        words |= words_in(text or "")
    return words


@per_module
def device_scopes(module: Module) -> list[DeviceScope]:
    """Returns the `tf.device(...)` and `graph.device(...)` calls that name a GPU or an XLA device, or could."""
    names = {name for read in reads_of(module, "device") for name in module.names(read) if _opens_scope(name)}
    if not names:
        return []
    return [scope for call in module.possible_calls_to(names) if (scope := _scope(module, call))]


def _opens_scope(name: str) -> bool:
    return name in _SCOPE_FUNCTIONS or (name.startswith("tensorflow.") and name.endswith(_GRAPH_METHODS))


def _scope(module: Module, call: ast.Call) -> DeviceScope | None:
    """Returns None for a scope that is sure to name the CPU or no device."""
    given = argument(call, "device_name_or_function", 0) or argument(call, "device_name")
    if given is None:
        return None
    devices = module.values(given)
    texts_by_device = [_texts_in(device.module, device.node) for device in devices]
    all_texts = [text for texts in texts_by_device for text in texts]
    is_gpu, is_xla = any(map(_GPU.search, all_texts)), any(map(_XLA.search, all_texts))
    is_default = all(device.is_none for device in devices)
    is_cpu = all(any(map(_CPU.search, texts)) for texts in texts_by_device)
    if (is_default or is_cpu) and not (is_gpu or is_xla):
        return None
    return DeviceScope(call, is_gpu, is_xla)


def _texts_in(module: Module, node: ast.AST) -> list[str]:
    """Returns the string literals that an expression is built from. For a loop variable, those of the sequence."""
    outer = module.index.parents.get(node)
    if isinstance(outer, ast.Tuple):
        outer = module.parent(outer)
    if isinstance(outer, ast.For):
        node = outer.iter
    if not isinstance(node, ast.expr):
        return []
    parts = [node, *(item for item in ast.walk(node) if isinstance(item, ast.Name))]
    sources = [value.node for part in parts for value in module.values(part) if isinstance(value.node, ast.expr)]
    return [
        item.value
        for source in (node, *sources)
        for item in ast.walk(source)
        if isinstance(item, ast.Constant) and isinstance(item.value, str)
    ]
