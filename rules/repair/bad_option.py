"""Check the NPU options that a script sets: their keys, fields, values and combinations.

TensorFlow accepts any option, so these mistakes show only on the device, if at all. The adapter ignores an unknown
key, reads a value in the wrong field as false, 0 or empty, and stops on an illegal value or combination. The table is
`rules/npu_options.toml`. Values that come from flags are not checked here; `npumigrate verify` sees them.

Two mistakes are mended, because the script cannot train on an NPU with them: text assigned to `.s` without
`as_bytes`, and `use_off_line` set to 1 in the wrong field. The others would switch on a feature that has never been
on, so they are left to you.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/util/npu_attrs.cc

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.npu_settings import Stored, all_stores, constant, entry_stores
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, per_module
from npumigrate.semantics.bindings import always_precedes, in_other_branch
from npumigrate.semantics.mentions import relatives
from npumigrate.semantics.scopes import start_of

# After the switches of this run have set their options.
PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

config = tf.ConfigProto()
custom_op = config.graph_options.rewrite_options.custom_optimizers.add()
custom_op.name = "NpuOptimizer"
custom_op.parameter_map["precision_mode"].s = "allow_mix_precision"
custom_op.parameter_map["mix_compile"].b = True
custom_op.parameter_map["enable_dump"].b = True
config.graph_options.rewrite_options.memory_optimization = RewriterConfig.OFF
sess = tf.Session(config=npu_config_proto(config))
"""

# These are read only while their feature is on.
_DEPENDENT = ("dump_", "profiling_options", "work_path", "dynamic_graph", "dynamic_inputs")
_MOST_STORES = 200


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    stores = all_stores(module)
    entries: dict[tuple[ast.AST, ...], list[Stored]] = {}
    for store in stores:
        yield from _check_one(module, store)
        if isinstance(store.target, ast.Attribute):
            entries.setdefault(store.owners, []).append(store)
    for entry in entries.values():
        yield from _check_together(module, entry[:_MOST_STORES])


def _check_one(module: Module, store: Stored) -> Iterator[Finding]:
    from npumigrate.frameworks.npu_options import Setting, check_setting, known_options

    field = store.target.attr if isinstance(store.target, ast.Attribute) else None
    option, value = known_options().get(store.key), constant(module, store.value)
    if field == "s" and _is_text(module, store.value):
        fix = Fix(module)
        fix.wrap(store.value, f"{fix.tensorflow(store.value)}.compat.as_bytes(", ")")
        yield Finding(store.value, "The field .s takes bytes: text is a TypeError on Python 3.", fix)
    if store.key == "use_off_line" and field == "i" and value == 1:
        end = module.source.span(store.target)[1]
        fix = Fix(module).replace_span(end - 1, end, "b").replace(store.value, "True")
        yield Finding(store.value, "use_off_line is read from .b, so this line switched the NPU off.", fix)
    elif store.key == "use_off_line" and field == "b" and value is not None and not value:
        if not any(module.branches(store.target)):
            message = "use_off_line is false, which keeps this session's whole graph on the CPU."
            # One session of several may be meant for the host.
            is_one_of_several = len(session_sites(module)) > 1
            yield Finding(store.value, f"{message} To train on the NPU, set it to True.", advice=is_one_of_several)
    # NPURunConfig also has arguments that are not options.
    elif (field or option) and (problem := check_setting(store.key, Setting(field, value))):
        is_ignored = not problem.fatal or bool(option and field and field != option.field)
        is_idle = store.key.startswith(_DEPENDENT) or is_for_another_device(module, store.target)
        advice = (is_ignored or is_idle) and store.key != "use_off_line"
        yield Finding(store.value, _sentence(problem.message), advice=advice)


def _is_text(module: Module, node: ast.expr) -> bool:
    origins = [value.node for value in module.values(node)]
    return all(
        isinstance(origin, ast.JoinedStr) or (isinstance(origin, ast.Constant) and isinstance(origin.value, str))
        for origin in origins
    )


def _check_together(module: Module, entry: list[Stored]) -> Iterator[Finding]:
    """A combination counts if it is wrong both with the options that are sure to be set, and with all that may be."""
    from npumigrate.frameworks.npu_options import check_combination

    reported = set()
    for store in entry:
        sure = {other.key: constant(module, other.value) for other in entry if _always_with(module, other, store)}
        for problem in check_combination(sure):
            if problem in reported or _has_unknown_keys(module):
                continue
            if problem in check_combination(_possible(module, entry, store)):
                reported.add(problem)
                at = next(other for other in entry if other.key == problem.key and _always_with(module, other, store))
                yield Finding(at.value, _sentence(problem.message), advice=any(module.branches(store.target)))


def _always_with(module: Module, other: Stored, store: Stored) -> bool:
    is_near = module.function(other.target) is module.function(store.target)
    return other is store or (is_near and always_precedes(module, other.target, store.target))


def _possible(module: Module, entry: list[Stored], store: Stored) -> dict[str, Any]:
    """None stands for a value that is not known."""
    values: dict[str, Any] = {}
    for other in entry:
        if not in_other_branch(module, other.target, store.target):
            value = constant(module, other.value)
            is_sure = _always_with(module, other, store) and start_of(other.target) <= start_of(store.target)
            values[other.key] = value if is_sure or values.get(other.key, value) == value else None
    return dict.fromkeys(_set_indirectly(module)) | values


@per_module
def _set_indirectly(module: Module) -> set[str]:
    """The keys that the program sets on an entry that it looks up or is handed."""
    stores = (store for other in relatives(module) for store in entry_stores(other))
    return {store.key for store in stores if not all(isinstance(owner, ast.Call) for owner in store.owners)}


@per_module
def _has_unknown_keys(module: Module) -> bool:
    return any(
        isinstance(node.value, ast.Attribute)
        and node.value.attr == "parameter_map"
        and not constant(module, node.slice)
        for node in module.nodes(ast.Subscript)
    )


def _sentence(message: str) -> str:
    return message if message.endswith((".", "?")) else f"{message}."
