"""NPURunConfig and its parts. Only NPUEstimator turns them into options; a plain Estimator ignores them."""

from __future__ import annotations

import enum
import functools
import inspect
from dataclasses import dataclass
from typing import Any

import tensorflow.compat.v1 as tf

from ..._shared import configured

# NPURunConfig's parameters in their order, which is not RunConfig's.
_DEFAULTS = {
    "iterations_per_loop": 1,
    "profiling_config": None,
    "model_dir": None,
    "tf_random_seed": None,
    "save_summary_steps": 0,
    "save_checkpoints_steps": None,
    "save_checkpoints_secs": None,
    "session_config": None,
    "keep_checkpoint_max": 5,
    "keep_checkpoint_every_n_hours": 10000,
    "log_step_count_steps": 100,
    "distribute": None,
    "enable_data_pre_proc": True,
    "precision_mode": None,
    "enable_reduce_precision": False,
    "variable_format_optimize": None,
    "mix_compile_mode": False,
    "hcom_parallel": True,
    "graph_memory_max_size": None,
    "variable_memory_max_size": None,
    "dump_config": None,
    "stream_max_parallel_num": None,
    "is_tailing_optimization": False,
    "horovod_mode": False,
    "graph_run_mode": 1,
    "op_debug_level": None,
    "enable_scope_fusion_passes": None,
    "enable_exception_dump": 2,
    "op_select_implmode": None,
    "optypelist_for_implmode": None,
    "dynamic_input_config": None,
    "aoe_mode": None,
    "work_path": None,
    "buffer_optimize": "l2_optimize",
    "enable_small_channel": 0,
    "fusion_switch_file": None,
    "enable_compress_weight": False,
    "compress_weight_conf": None,
    "op_compiler_cache_mode": None,
    "op_compiler_cache_dir": None,
    "debug_dir": None,
    "hcom_multi_mode": False,
    "dynamic_input": None,
    "dynamic_graph_execute_mode": "dynamic_execute",
    "dynamic_inputs_shape_range": None,
    "train_distribute": None,
    "eval_distribute": None,
    "local_rank_id": None,
    "local_device_list": None,
    "session_device_id": None,
    "distribute_config": None,
    "modify_mixlist": None,
    "op_precision_mode": None,
    "device_type": "default_device_type",
    "soc_config": None,
    "hccl_timeout": None,
    "op_wait_timeout": None,
    "op_execute_timeout": None,
    "HCCL_algorithm": None,
    "customize_dtypes": None,
    "op_debug_config": None,
    "memory_config": None,
    "experimental_config": None,
    "topo_sorting_mode": None,
    "aoe_config_file": None,
    "insert_op_file": None,
    "stream_sync_timeout": -1,
    "event_sync_timeout": -1,
    "external_weight": False,
    "es_cluster_config": None,
    "deterministic": 0,
    "frozen_variable": False,
    "variable_placement": "Device",
    "jit_compile": "auto",
    "precision_mode_v2": None,
    "ac_parallel_enable": None,
}
_SIGNATURE = inspect.Signature(
    [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=value)
        for name, value in _DEFAULTS.items()
    ]
)
_OF_RUN_CONFIG = set(_DEFAULTS) & set(inspect.signature(tf.estimator.RunConfig.__init__).parameters)


class NPURunConfig(tf.estimator.RunConfig):
    __signature__ = _SIGNATURE

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = {**_DEFAULTS, **_SIGNATURE.bind(*args, **kwargs).arguments}
        if given["mix_compile_mode"] and given["iterations_per_loop"] != 1:
            raise ValueError("iterations_per_loop must be 1 with mix_compile_mode")
        if given["save_checkpoints_secs"] is None and given["save_checkpoints_steps"] is None:
            given["save_checkpoints_steps"] = 100
        super().__init__(**{name: given[name] for name in _OF_RUN_CONFIG})
        self.iterations_per_loop = given["iterations_per_loop"]
        self._npu_arguments = {name: value for name, value in given.items() if name not in _OF_RUN_CONFIG}


@dataclass
class ProfilingConfig:
    enable_profiling: bool = False
    profiling_options: str | None = None


@dataclass
class DumpConfig:
    enable_dump: bool = False
    dump_path: str | None = None
    dump_step: str | None = None
    dump_mode: str = "output"
    enable_dump_debug: bool = False
    dump_debug_mode: str = "all"
    dump_data: str = "tensor"
    dump_layer: str | None = None


@dataclass
class DynamicInputConfig:
    input_shape: str
    dynamic_dims: str
    dynamic_node_type: int
    # The newest adapters require it, and r1.6.0 does not have it.
    compile_hybrid_mode: int | None = None


@dataclass
class MemoryConfig:
    atomic_clean_policy: int = 0
    static_memory_policy: int = 0
    memory_optimization_policy: str | None = None


class NpuExecutePlacement(enum.Enum):
    ALL = "all"
    CUBE = "cube"
    VECTOR = "vector"
    TAISHAN = "taishan"
    DVPP = "dvpp"
    HOST = "host"


def decorator_tf_session(func: Any) -> Any:
    """What r1.9.0 and later put around `Session.__init__`. The stand-in never applies it by itself."""

    @functools.wraps(func)
    def with_npu_config(*args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(func).bind(*args, **kwargs)
        if "config" in bound.arguments and "config" not in kwargs and bound.arguments["config"] is None:
            raise AttributeError("'NoneType' object has no attribute 'graph_options'")
        bound.arguments["config"] = configured(bound.arguments.get("config"))
        return func(*bound.args, **bound.kwargs)

    return with_npu_config
