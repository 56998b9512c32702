"""The canonical names of npu_bridge's functions and classes, grouped by what they do."""

from __future__ import annotations

from npumigrate.frameworks.helper_files import HCCL_STARTERS


def _in_npu_bridge(*names: str) -> frozenset[str]:
    return frozenset(f"npu_bridge.{name}" for name in names)


# Adds the NpuOptimizer to a ConfigProto, in place, and returns it.
CONFIG_HELPER = "npu_bridge.npu_config_proto"
# Does the same for the session config of a RunConfig.
RUN_CONFIG_HELPER = "npu_bridge.npu_run_config_init"
NPU_RUN_CONFIG = "npu_bridge.NPURunConfig"
# These open a session, after they add the NpuOptimizer to their `config` or to a new one.
SESSION_HELPERS = _in_npu_bridge("init_resource", "set_keras_session_npu_config", "npu_clear_session") | HCCL_STARTERS
# All of these also allow soft placement and turn remapping off.
CONFIG_PROTO_HELPERS = SESSION_HELPERS | {CONFIG_HELPER}
# These add an item to a list, and ignore any other kind of sequence. The value is the name of their parameter.
LIST_HELPERS = {"npu_bridge.npu_hooks_append": "hooks_list", "npu_bridge.npu_callbacks_append": "callbacks_list"}

# These read what init_resource() has cached. HCCL's own ask the library, which initialize_system() also starts.
CACHED_RANKS = _in_npu_bridge(
    "get_npu_rank_id", "get_npu_rank_size", "get_npu_local_rank_id", "get_npu_local_rank_size"
)
HCCL_RANKS = _in_npu_bridge("get_rank_id", "get_rank_size", "get_local_rank_id", "get_local_rank_size")
# These wrap an optimizer so that it averages its gradients over all devices.
AVERAGING_OPTIMIZERS = _in_npu_bridge(
    "NPUDistributedOptimizer",
    "KerasDistributeOptimizer",
    "npu_distributed_optimizer_wrapper",
    "npu_tf_optimizer",
    "npu_keras_optimizer",
)
COLLECTIVES = _in_npu_bridge("npu_allreduce", "hccl_ops.allreduce", "hccl_ops.allgather", "hccl_ops.broadcast")


def short_name(name: str) -> str:
    """Returns `npu_config_proto` for `npu_bridge.npu_config_proto`."""
    return name.rpartition(".")[2]
