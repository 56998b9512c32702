"""Check the NPU options that a script sets: their keys, fields, values and combinations.

TensorFlow accepts any option, so these mistakes show only on the device, if at all. The adapter ignores an unknown
key, reads a value in the wrong field as false, 0 or empty, and stops on an illegal value or combination. The table is
`frameworks/npu_options.toml`. Values that come from flags are not checked here; `npumigrate verify` sees them.

Two mistakes are fixed, because the script cannot train on an NPU with them: text assigned to `.s` without
`as_bytes`, and `use_off_line` set to 1 in the wrong field. The others would switch on a feature that has never been
on, so they are left to you.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/util/npu_attrs.cc

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from npumigrate.frameworks.configs.options import OptionStore, all_stores, constant, entry_stores
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.npu_options import Setting, check_combination, check_setting, known_options
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, per_module
from npumigrate.semantics.bindings import always_precedes, in_other_branch
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.signatures import argument, may_hide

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

# The adapter reads options with these prefixes only while their feature is on.
_DEPENDENT = ("dump_", "profiling_options", "work_path", "dynamic_graph", "dynamic_inputs")
# Checking combinations compares every store of an entry with every other. Above this number it is reported as not done.
_MOST_STORES = 200


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    by_entry: dict[tuple[ast.AST, ...], list[OptionStore]] = {}
    for store in all_stores(module):
        yield from _check_store(module, store)
        if isinstance(store.target, ast.Attribute):
            by_entry.setdefault(store.owners, []).append(store)
    yield from _check_dynamic_input_configs(module)
    for stores in by_entry.values():
        if len(stores) <= _MOST_STORES:
            yield from _check_combinations(module, stores)
        else:
            message = (
                f"More than {_MOST_STORES} lines set this entry's options, so their combinations were not checked."
            )
            yield Finding(stores[0].value, f"{message} `npumigrate verify` checks them.", advice=True)


def _check_dynamic_input_configs(module: Module) -> Iterator[Finding]:
    if not reads_of(module, "DynamicInputConfig"):
        return
    for call in module.calls_to({"npu_bridge.DynamicInputConfig"}):
        if not argument(call, "compile_hybrid_mode", 3) and not may_hide(call, 3):
            message = (
                "The newest adapters raise TypeError here, because DynamicInputConfig has a fourth argument. "
                "If yours does, add compile_hybrid_mode=0."
            )
            yield Finding(call, message, advice=True)


def _check_store(module: Module, store: OptionStore) -> Iterator[Finding]:
    target, value = store.target, constant(module, store.value)
    if isinstance(target, ast.Call):
        # NPURunConfig also has arguments that are not options.
        if store.key in known_options():
            yield from _check_against_table(module, store, Setting(None, value))
        return
    if target.attr == "s" and _is_text(module, store.value):
        fix = Fix(module)
        fix.wrap(store.value, f"{fix.tensorflow(store.value)}.compat.as_bytes(", ")")
        yield Finding(store.value, "The field .s takes bytes: text is a TypeError on Python 3.", fix)
    if store.key == "use_off_line" and target.attr == "i" and value == 1:
        fix = Fix(module).rename_attribute(target, "b").replace(store.value, "True")
        yield Finding(store.value, "use_off_line is read from .b, so this line switched the NPU off.", fix)
    elif store.key == "use_off_line" and target.attr == "b" and value is not None and not value:
        if not any(module.branches(target)):
            message = "use_off_line is false, which keeps this session's whole graph on the CPU."
            # One session of several may be meant for the host.
            is_one_of_several = len(session_sites(module)) > 1
            yield Finding(store.value, f"{message} To train on the NPU, set it to True.", advice=is_one_of_several)
    else:
        yield from _check_against_table(module, store, Setting(target.attr, value))


def _check_against_table(module: Module, store: OptionStore, setting: Setting) -> Iterator[Finding]:
    problem = check_setting(store.key, setting)
    if problem is None:
        return
    option = known_options().get(store.key)
    is_in_wrong_field = option is not None and setting.field not in (None, option.field)
    is_ignored = not problem.fatal or is_in_wrong_field
    may_not_be_read = store.key.startswith(_DEPENDENT) or is_for_another_device(module, store.target)
    is_advice = (is_ignored or may_not_be_read) and store.key != "use_off_line"
    yield Finding(store.value, _sentence(problem.message), advice=is_advice)


def _is_text(module: Module, node: ast.expr) -> bool:
    origins = [value.node for value in module.values(node)]
    return all(
        isinstance(origin, ast.JoinedStr) or (isinstance(origin, ast.Constant) and isinstance(origin.value, str))
        for origin in origins
    )


def _check_combinations(module: Module, stores: list[OptionStore]) -> Iterator[Finding]:
    """Reports a combination that is wrong both with the options that are surely set, and with all that may be set."""
    if _has_unknown_keys(module):
        return
    reported = set()
    for store in stores:
        sure = [other for other in stores if _always_runs_with(module, other, store)]
        for problem in check_combination({other.key: constant(module, other.value) for other in sure}):
            if problem not in reported and problem in check_combination(_possible_values(module, stores, store)):
                reported.add(problem)
                at = next(other.value for other in sure if other.key == problem.key)
                yield Finding(at, _sentence(problem.message), advice=any(module.branches(store.target)))


def _always_runs_with(module: Module, other: OptionStore, store: OptionStore) -> bool:
    if other is store:
        return True
    is_in_same_function = module.function(other.target) is module.function(store.target)
    return is_in_same_function and always_precedes(module, other.target, store.target)


def _possible_values(module: Module, stores: list[OptionStore], store: OptionStore) -> dict[str, Any]:
    """Returns the options that an entry may have in a run that reaches `store`. None stands for an unknown value."""
    values: dict[str, Any] = {}
    for other in stores:
        if in_other_branch(module, other.target, store.target):
            continue
        value = constant(module, other.value)
        overwrites = _always_runs_with(module, other, store) and start_of(other.target) <= start_of(store.target)
        if overwrites or other.key not in values:
            values[other.key] = value
        elif values[other.key] != value:
            values[other.key] = None
    return dict.fromkeys(_keys_set_indirectly(module)) | values


@per_module
def _keys_set_indirectly(module: Module) -> set[str]:
    """Returns the keys that the program sets on an entry that it looks up, or gets as a parameter."""
    stores = [store for file in module.program.related for store in entry_stores(file)]
    return {store.key for store in stores if not all(isinstance(owner, ast.Call) for owner in store.owners)}


@per_module
def _has_unknown_keys(module: Module) -> bool:
    """Returns whether a file has `parameter_map[key]` with a key that is only known when it runs."""
    lookups = [module.parent(read) for read in reads_of(module, "parameter_map") if isinstance(read, ast.Attribute)]
    return any(isinstance(node, ast.Subscript) and not constant(module, node.slice) for node in lookups)


def _sentence(message: str) -> str:
    return message if message.endswith((".", "?")) else f"{message}."
