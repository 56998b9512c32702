"""Code that is written for a job of several NPUs."""

from __future__ import annotations

import ast

from npumigrate.semantics.module import Module, per_module


def _npu(*names: str) -> frozenset[str]:
    return frozenset(f"npu_bridge.{name}" for name in names)


# These read what init_resource() has cached.
CACHED_RANKS = _npu("get_npu_rank_id", "get_npu_rank_size", "get_npu_local_rank_id", "get_npu_local_rank_size")
# These ask the HCCL library, which initialize_system() also starts.
HCCL_RANKS = _npu("get_rank_id", "get_rank_size", "get_local_rank_id", "get_local_rank_size")
_AVERAGING_OPTIMIZERS = _npu(
    "NPUDistributedOptimizer",
    "KerasDistributeOptimizer",
    "npu_distributed_optimizer_wrapper",
    "npu_tf_optimizer",
    "npu_keras_optimizer",
)
_COLLECTIVES = _npu("npu_allreduce", "hccl_ops.allreduce", "hccl_ops.allgather", "hccl_ops.broadcast")


@per_module
def hccl_calls(module: Module) -> list[ast.Call]:
    """Returns the calls that ask for a rank, average gradients, or exchange tensors between ranks."""
    if module.imported_packages.isdisjoint(("npu_bridge", "hccl")):
        return []
    return module.calls_to(CACHED_RANKS | HCCL_RANKS | _AVERAGING_OPTIMIZERS | _COLLECTIVES)


def averaging_optimizers(module: Module) -> list[ast.Call]:
    return [call for call in hccl_calls(module) if module.is_surely(call.func, _AVERAGING_OPTIMIZERS)]
