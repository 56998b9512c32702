"""Binds what the real module does. It has no `__all__`, so `tf`, `os` and `util` leak here too."""
# ruff: noqa: F401

import os

import tensorflow as tf
from hccl.manage.api import (
    create_group,
    destroy_group,
    get_group_rank_from_world_rank,
    get_local_rank_id,
    get_local_rank_size,
    get_rank_id,
    get_rank_size,
    get_world_rank_from_group_rank,
)
from hccl.split.api import set_split_strategy_by_idx, set_split_strategy_by_size
from tensorflow.core.protobuf import config_pb2, rewriter_config_pb2
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig
from tensorflow.python.client import session
from tensorflow.python.training import session_run_hook

from . import embedding as npu_embedding
from ._init import (
    NpuEmptyHook,
    close_session,
    get_npu_local_rank_id,
    get_npu_local_rank_size,
    get_npu_rank_id,
    get_npu_rank_size,
    init_resource,
    npu_callbacks_append,
    npu_clear_session,
    npu_config_proto,
    npu_graph_options,
    npu_hooks_append,
    npu_keras_optimizer,
    npu_optimizer_options,
    npu_run_config_init,
    npu_tf_optimizer,
    set_keras_session_npu_config,
    shutdown_resource,
)
from ._shared import keras_backend as backend
from .estimator import npu_ops
from .estimator.npu import keras_to_npu, npu_plugin, npu_rnn, npu_scope, npu_strategy, util
from .estimator.npu.npu_callbacks import NPUBroadcastGlobalVariablesCallback
from .estimator.npu.npu_config import (
    DumpConfig,
    DynamicInputConfig,
    MemoryConfig,
    NPURunConfig,
    ProfilingConfig,
    decorator_tf_session,
)
from .estimator.npu.npu_estimator import NPUEstimator, NPUEstimatorSpec
from .estimator.npu.npu_hook import (
    NPUBroadcastGlobalVariablesHook,
    NPUCheckpointSaverHook,
    NPUOutputTensorHook,
    SetIterationsVarHook,
    TellMeStepOrLossHook,
)
from .estimator.npu.npu_loss_scale_manager import ExponentialUpdateLossScaleManager, FixedLossScaleManager
from .estimator.npu.npu_loss_scale_optimizer import NPULossScaleOptimizer
from .estimator.npu.npu_optimizer import (
    KerasDistributeOptimizer,
    NPUDistributedOptimizer,
    NPUOptimizer,
    npu_allreduce,
    npu_distributed_optimizer_wrapper,
)
from .estimator.npu_unary_ops import npu_unary_ops
from .hccl import hccl_ops

experimental_options = {
    "disable_model_pruning": False,
    "layout_optimizer": RewriterConfig.ON,
    "constant_folding": RewriterConfig.ON,
    **{name + "_optimization": RewriterConfig.ON for name in ("arithmetic", "dependency", "function", "loop", "shape")},
}
