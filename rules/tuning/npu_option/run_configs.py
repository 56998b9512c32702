"""Writes options into NPURunConfig(...), which takes them as arguments."""

from __future__ import annotations

import ast

from npumigrate.frameworks.npu_settings import (
    GROUPS,
    Group,
    Stored,
    constant,
    group_calls,
    inline_dicts,
    parameter_of,
    run_config_arguments,
    run_config_stores,
)

from .writer import OptionWriter

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/estimator/npu/npu_config.py
_PARAMETERS = frozenset(
    """
    HCCL_algorithm ac_parallel_enable aoe_config_file aoe_mode buffer_optimize compress_weight_conf customize_dtypes
    debug_dir deterministic device_type distribute_config dynamic_graph_execute_mode dynamic_input
    dynamic_inputs_shape_range enable_compress_weight enable_data_pre_proc enable_exception_dump
    enable_scope_fusion_passes enable_small_channel es_cluster_config event_sync_timeout external_weight
    frozen_variable fusion_switch_file graph_memory_max_size graph_run_mode hccl_timeout hcom_multi_mode hcom_parallel
    insert_op_file is_tailing_optimization iterations_per_loop jit_compile local_device_list local_rank_id
    mix_compile_mode modify_mixlist op_compiler_cache_dir op_compiler_cache_mode op_debug_config op_debug_level
    op_execute_timeout op_precision_mode op_select_implmode op_wait_timeout optypelist_for_implmode precision_mode
    precision_mode_v2 session_device_id soc_config stream_max_parallel_num stream_sync_timeout topo_sorting_mode
    variable_format_optimize variable_memory_max_size variable_placement work_path
    """.split()  # noqa: SIM905
)
_GROUPED = frozenset(key for group in GROUPS for key in group.keys)


def has_parameter(key: str) -> bool:
    return key in _PARAMETERS or key in _GROUPED


def write_run_config(writer: OptionWriter, call: ast.Call, done: set[ast.AST]) -> None:
    """`done` collects the calls of groups, which several run configs may share."""
    stores = [store for store in run_config_stores(writer.module, call) if store.key in writer.switches.options]
    added = _arguments(writer, [key for key in _wanted(writer, stores, call) if key in _PARAMETERS], call)
    for store in stores:
        if store.target not in done:
            _update(writer, store)
    for group in GROUPS:
        if any(key in writer.switches.options for key in group.keys):
            added += _write_group(writer, call, group, stores, done)
    _add(writer, call, added)


def _wanted(writer: OptionWriter, stores: list[Stored], call: ast.Call) -> list[str]:
    """The keys that are to be set and that a call lacks."""
    given = {store.key for store in stores if store.target in (call, *inline_dicts(call))}
    return [key for key, setting in writer.switches.options.items() if setting and key not in given]


def _arguments(writer: OptionWriter, keys: list[str], call: ast.Call) -> list[tuple[str, str]]:
    arguments = []
    for key in keys:
        if setting := writer.new_setting(key):
            writer.update_folder(key, None, setting, writer.module.statement(call))
            arguments.append((parameter_of(key), writer.argument(setting)))
    return arguments


def _update(writer: OptionWriter, store: Stored) -> None:
    call, old = store.target, constant(writer.module, store.value)
    assert isinstance(call, ast.Call)
    setting = writer.updated_setting(store)
    writer.update_folder(store.key, old, setting, writer.module.statement(call))
    if setting is None and store.value not in call.args:
        writer.edit().remove_argument(call, store.value)
    elif setting is None:
        if old:
            writer.edit().replace(store.value, "False" if old is True else "None")
    elif old != setting.value:
        writer.edit().replace(store.value, writer.argument(setting))


def _write_group(
    writer: OptionWriter, call: ast.Call, group: Group, stores: list[Stored], done: set[ast.AST]
) -> list[tuple[str, str]]:
    """Returns the argument that the run config lacks, if it does."""
    module = writer.module
    given = run_config_arguments(call).get(group.keyword, (call, None))[1]
    made = group_calls(module, group, given) if given else []
    for inner in made:
        if inner not in done:
            done.add(inner)
            missing = _wanted(writer, stores, inner)
            _add(writer, inner, _arguments(writer, [key for key in group.keys if key in missing], inner))
    keys = [key for key in group.keys if writer.switches.options.get(key)]
    if not keys or (given and len(made) == len(module.values(given))):
        return []
    arguments = ", ".join(f"{name}={code}" for name, code in _arguments(writer, keys, call))
    code = f"{writer.fix.npu(group.cls, call)}({arguments})"
    if given is None:
        return [(group.keyword, code)]
    if not isinstance(given, ast.Constant):
        writer.remarks.append(f"{group.keyword} no longer comes from {module.source.code(given).splitlines()[0]}.")
    writer.edit().replace(given, code)
    return []


def _add(writer: OptionWriter, call: ast.Call, arguments: list[tuple[str, str]]) -> None:
    mappings = [item.value for item in call.keywords if item.arg is None]
    if arguments and mappings and not inline_dicts(call):
        # The dictionary may hold one of these keys, and a keyword given twice is an error.
        writer.edit().wrap(mappings[-1], "dict(", "".join(f", {name}={code}" for name, code in arguments) + ")")
        return
    for name, code in arguments:
        writer.edit().add_argument([call, *inline_dicts(call)][-1], name, code)
