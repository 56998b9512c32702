"""Writes options into NPURunConfig(...), which takes them as arguments."""

from __future__ import annotations

import ast

from npumigrate.frameworks.configs.options import (
    GROUPS,
    OptionGroup,
    OptionStore,
    constant,
    group_calls,
    inline_dicts,
    parameter_of,
    run_config_arguments,
    run_config_stores,
)
from npumigrate.rule_api import Snippet

from .writer import OptionWriter

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/estimator/npu/npu_config.py
_PARAMETERS = frozenset(
    """
    HCCL_algorithm ac_parallel_enable aoe_config_file aoe_mode buffer_optimize compress_weight_conf customize_dtypes
    debug_dir deterministic device_type distribute_config dynamic_graph_execute_mode dynamic_input
    dynamic_inputs_shape_range enable_compress_weight enable_data_pre_proc enable_exception_dump
    enable_scope_fusion_passes enable_small_channel event_sync_timeout external_weight
    frozen_variable fusion_switch_file graph_memory_max_size graph_run_mode hccl_timeout hcom_multi_mode hcom_parallel
    insert_op_file is_tailing_optimization iterations_per_loop jit_compile local_device_list local_rank_id
    mix_compile_mode modify_mixlist op_compiler_cache_dir op_compiler_cache_mode op_debug_config op_debug_level
    op_execute_timeout op_precision_mode op_select_implmode op_wait_timeout optypelist_for_implmode precision_mode
    precision_mode_v2 session_device_id soc_config stream_max_parallel_num stream_sync_timeout topo_sorting_mode
    variable_format_optimize variable_memory_max_size variable_placement work_path
    """.split()  # noqa: SIM905
)
_HYBRID_MODE = Snippet("npu_options", "_hybrid_mode_if_required")
_GROUPED = frozenset(key for group in GROUPS for key in group.keys)


def has_parameter(key: str) -> bool:
    return key in _PARAMETERS or key in _GROUPED


def write_run_config(writer: OptionWriter, call: ast.Call, done: set[ast.AST]) -> None:
    """`done` collects calls such as `ProfilingConfig(...)`, which several run configs may share."""
    stores = [store for store in run_config_stores(writer.module, call) if store.key in writer.changes.options]
    missing = [key for key in _missing_keys(writer, stores, call) if key in _PARAMETERS]
    arguments = _new_arguments(writer, missing, call)
    for store in stores:
        if store.target not in done:
            _update_argument(writer, store)
    for group in GROUPS:
        if any(key in writer.changes.options for key in group.keys):
            arguments.update(_write_group(writer, call, group, stores, done))
    _add_arguments(writer, call, arguments)


def _missing_keys(writer: OptionWriter, stores: list[OptionStore], call: ast.Call) -> list[str]:
    given = {store.key for store in stores if store.target in (call, *inline_dicts(call))}
    return [key for key in writer.changes.added if key not in given]


def _new_arguments(writer: OptionWriter, keys: list[str], call: ast.Call) -> dict[str, str]:
    """Returns the code for each keyword, and adds the statements that make the options' folders above the call."""
    arguments = {}
    for key in keys:
        if setting := writer.new_setting(key):
            writer.update_folder(key, None, setting, writer.module.statement(call))
            arguments[parameter_of(key)] = writer.literal(setting)
    return arguments


def _update_argument(writer: OptionWriter, store: OptionStore) -> None:
    call, old = store.target, constant(writer.module, store.value)
    assert isinstance(call, ast.Call)
    setting = writer.updated_setting(store)
    writer.update_folder(store.key, old, setting, writer.module.statement(call))
    if setting:
        if old != setting.value:
            writer.edit().replace(store.value, writer.literal(setting))
    elif store.value not in call.args:
        writer.edit().remove_argument(call, store.value)
    elif old:
        # Removing a positional argument would move the later ones.
        writer.edit().replace(store.value, "False" if old is True else "None")


def _write_group(
    writer: OptionWriter, call: ast.Call, group: OptionGroup, stores: list[OptionStore], done: set[ast.AST]
) -> dict[str, str]:
    """Edits an argument such as `profiling_config=ProfilingConfig(...)`, or returns it if the call lacks it."""
    module = writer.module
    keys = [key for key in group.keys if key in writer.changes.added]
    arguments = run_config_arguments(call)
    if group.keyword not in arguments:
        return {group.keyword: _new_group(writer, call, group, keys)} if keys else {}
    _, given = arguments[group.keyword]
    made_here = group_calls(module, group, given)
    for inner in made_here:
        if inner not in done:
            done.add(inner)
            missing = _missing_keys(writer, stores, inner)
            _add_arguments(writer, inner, _new_arguments(writer, [key for key in keys if key in missing], inner))
    may_be_something_else = len(made_here) != len(module.values(given))
    if keys and may_be_something_else:
        if not isinstance(given, ast.Constant):
            writer.remarks.append(f"{group.keyword} no longer comes from {module.source.code(given).splitlines()[0]}.")
        writer.edit().replace(given, _new_group(writer, call, group, keys))
    return {}


def _new_group(writer: OptionWriter, call: ast.Call, group: OptionGroup, keys: list[str]) -> str:
    arguments = _as_keywords(_new_arguments(writer, keys, call))
    if group.cls == "DynamicInputConfig":
        arguments += f", **{writer.edit().define(_HYBRID_MODE, call)}()"
    return f"{writer.edit().npu(group.cls, call)}({arguments})"


def _add_arguments(writer: OptionWriter, call: ast.Call, arguments: dict[str, str]) -> None:
    mappings = [item.value for item in call.keywords if item.arg is None]
    dict_calls = inline_dicts(call)
    if arguments and mappings and not dict_calls:
        # The dictionary may hold one of these keys, and a keyword given twice is an error.
        writer.edit().wrap(mappings[-1], "dict(", f", {_as_keywords(arguments)})")
        return
    for keyword, code in arguments.items():
        writer.edit().add_argument(dict_calls[-1] if dict_calls else call, keyword, code)


def _as_keywords(arguments: dict[str, str]) -> str:
    return ", ".join(f"{keyword}={code}" for keyword, code in arguments.items())
