"""Whether a ConfigProto has the NpuOptimizer already, by hand or through `npu_config_proto`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto

from npumigrate.frameworks.configs.entries import OPTIMIZER_NAME, npu_entries
from npumigrate.frameworks.configs.helpers import changed_in_place
from npumigrate.frameworks.configs.origins import ConfigId, config_id, config_origins, is_config_proto, is_made_by
from npumigrate.frameworks.devices import DEVICE_WORDS, condition_words
from npumigrate.frameworks.imports import npu_imports
from npumigrate.frameworks.npu_names import CONFIG_HELPER
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.module import Module
from npumigrate.semantics.values import Value

# The entry's name in a config that is written as protobuf text or as JSON.
_NAME_IN_TEXT = rf"""name["']?\s*:\s*["']{OPTIMIZER_NAME}"""


class ConfigState(Enum):
    NPU = auto()
    PLAIN = auto()  # it lacks the NpuOptimizer on at least one path
    UNKNOWN = auto()


def config_state(module: Module, config: ast.expr) -> ConfigState:
    """Returns whether the config that an expression stands for has the NpuOptimizer."""
    origins = config_origins(module, config)
    files = [module, *(origin.module for origin in origins)]
    files += [imported for _, imported in module.program.direct_imports]
    additions = {origin: _additions_to(origin, files) for origin in origins}
    with_npu = [origin for origin in origins if additions[origin] or is_made_by(origin, CONFIG_HELPER)]
    if not with_npu:
        is_known = all(origin.is_none or is_config_proto(origin) for origin in origins)
        return ConfigState.PLAIN if is_known else ConfigState.UNKNOWN
    if len(with_npu) == len(origins):
        return ConfigState.NPU
    # An NPU config in one branch and a GPU config in the other is a correct migration.
    places = [*origins, *(place for origin in with_npu for place in additions[origin])]
    return ConfigState.NPU if any(map(_depends_on_device, places)) else ConfigState.PLAIN


def has_npu_code(module: Module) -> bool:
    """Returns whether a file imports npu_bridge or adds the NpuOptimizer to a config."""
    return bool(npu_imports(module) or _additions(module))


def _depends_on_device(place: Value) -> bool:
    return any(condition_words(branch.test) & DEVICE_WORDS for branch, _ in place.module.branches(place.node))


def _additions_to(origin: Value, files: list[Module]) -> list[Value]:
    key = config_id(origin)
    return [Value(file, call) for file in dict.fromkeys(files) for call in _additions(file).get(key, ())]


@per_module
def _additions(module: Module) -> dict[ConfigId, list[ast.Call]]:
    """Returns the calls in a file that add the NpuOptimizer to a config, by config."""
    pairs = [(entry.add, origin) for entry in npu_entries(module) for origin in entry.configs]
    for call, config in (*changed_in_place(module, CONFIG_HELPER), *_inline_entries(module)):
        pairs += [(call, origin) for origin in config_origins(module, config)]
    additions: dict[ConfigId, list[ast.Call]] = {}
    for call, origin in pairs:
        additions.setdefault(config_id(origin), []).append(call)
    return additions


def _inline_entries(module: Module) -> Iterator[tuple[ast.Call, ast.expr]]:
    """Yields each call that spells out a whole entry, with each expression that may be its config.

    tf.ConfigProto(graph_options=...(name="NpuOptimizer"))
    options.custom_optimizers.extend([...(name="NpuOptimizer")])
    text_format.Merge('... custom_optimizers { name: "NpuOptimizer" }', config)
    """
    for literal in module.nodes(ast.Constant):
        if not _names_npu_optimizer(module, literal):
            continue
        for call in module.ancestors(literal):
            if isinstance(call, ast.Call):
                yield call, call
                if isinstance(call.func, ast.Attribute):
                    yield call, call.func.value
                for given in call.args:
                    yield call, given


def _names_npu_optimizer(module: Module, literal: ast.Constant) -> bool:
    value = literal.value
    if not isinstance(value, str) or OPTIMIZER_NAME not in value:
        return False
    if value == OPTIMIZER_NAME:
        return _is_given_as_name(module, literal)
    return re.search(_NAME_IN_TEXT, value) is not None


def _is_given_as_name(module: Module, literal: ast.Constant) -> bool:
    """Returns True in `name="..."`, `{"name": "..."}` and `setattr(entry, "name", "...")`."""
    parent = module.parent(literal)
    if isinstance(parent, ast.keyword):
        return parent.arg == "name"
    key = None
    if isinstance(parent, ast.Dict) and literal in parent.values:
        key = parent.keys[parent.values.index(literal)]
    elif isinstance(parent, ast.Call) and parent.args[2:] == [literal]:
        key = parent.args[1]
    return isinstance(key, ast.Constant) and key.value == "name"
