"""What each of Horovod's names becomes, and which arguments HCCL can honour."""

from __future__ import annotations

import ast
from typing import NamedTuple

from npumigrate.frameworks.horovod import TENSORFLOW
from npumigrate.rule_api import Module
from npumigrate.semantics.signatures import dotted, last_name


class Unconvertible(Exception):
    """Why a file cannot be converted."""

    def __init__(self, at: ast.AST, reason: str) -> None:
        super().__init__(reason)
        self.at = at
        self.module: Module | None = None  # set where it lies in another file


class Member(NamedTuple):
    """`code` takes the place of the name; its `$names` are those of hccl_helpers.toml."""

    code: str
    # Horovod's parameters in order, then after a "*" those whose place differs between its releases.
    parameters: str | None = ""  # None for a constant


_SCHEDULE = "* momentum_correction steps_per_epoch initial_lr"
_OPTIMIZER = (
    "* device_dense device_sparse compression sparse_as_dense backward_passes_per_step op gradient_predivide_factor "
    "average_aggregated_gradients num_groups groups"
)
_REDUCTION = "op prescale_factor postscale_factor"

_COMMON = {
    "init": Member("$init_hccl", "comm"),
    "is_initialized": Member("$hccl_is_started"),
    "rank": Member("$get_npu_rank_id"),
    "size": Member("$get_npu_rank_size"),
    "local_rank": Member("$get_npu_local_rank_id"),
    "local_size": Member("$get_local_rank_size"),  # r1.6.0 has no get_npu_local_rank_size
    "cross_rank": Member("$hccl_host_id"),
    "cross_size": Member("$hccl_host_count"),
    "Compression.none": Member("None", None),
    "Compression.fp16": Member("None", None),
    "Average": Member('"mean"', None),
    "Sum": Member('"sum"', None),
}
_FOR_TENSORFLOW = {
    **_COMMON,
    "DistributedOptimizer": Member("$npu_distributed_optimizer_wrapper", f"optimizer name use_locking {_OPTIMIZER}"),
    "allreduce": Member("$npu_allreduce", f"tensor average device_dense device_sparse compression * name {_REDUCTION}"),
    "_allreduce": Member("$hccl_ops.allreduce", "tensor name"),
    "allgather": Member("$hccl_ops.allgather", "tensor name"),
    "broadcast": Member("$hccl_ops.broadcast", "tensor root_rank name"),
    "broadcast_variables": Member("$hccl_broadcast_variables", "variables root_rank"),
    "broadcast_global_variables": Member("$hccl_broadcast_global_variables", "root_rank"),
    "BroadcastGlobalVariablesHook": Member("$HcclBroadcastHook", "root_rank device"),
}
_FOR_KERAS = {
    **_COMMON,
    "DistributedOptimizer": Member("$npu_distributed_optimizer_wrapper", f"optimizer name {_OPTIMIZER}"),
    "allreduce": Member("$hccl_allreduce", f"value name average * compression {_REDUCTION}"),
    "allgather": Member("$hccl_allgather", "value name"),
    "broadcast": Member("$hccl_broadcast", "value root_rank name"),
    "broadcast_global_variables": Member("$hccl_broadcast_weights", "root_rank"),
    "load_model": Member("$hccl_load_model", "filepath custom_optimizers custom_objects compression"),
    "callbacks.BroadcastGlobalVariablesCallback": Member("$HcclBroadcastCallback", "root_rank device"),
    "callbacks.MetricAverageCallback": Member("$HcclMetricAverageCallback", "device"),
    "callbacks.LearningRateScheduleCallback": Member(
        "$LearningRateSchedule", f"{_SCHEDULE} multiplier start_epoch end_epoch staircase"
    ),
    "callbacks.LearningRateWarmupCallback": Member("$LearningRateWarmup", f"{_SCHEDULE} warmup_epochs verbose"),
}
# HCCL stops at exit, and in a graph `join()` only builds an op, which a bare statement never runs.
IDLE_STATEMENTS = ("shutdown", "join")
GPU_LIBRARY_TESTS = ("nccl_built", "cuda_built", "rocm_built")
VOCABULARY = frozenset(name.partition(".")[0] for name in (*_FOR_TENSORFLOW, *_FOR_KERAS, *IDLE_STATEMENTS)).union(
    ("Adasum", "DistributedGradientTape", "allgather_object", "alltoall", "broadcast_object", "elastic")
)
# They choose how Horovod moves tensors, or what it prints.
UNNEEDED = frozenset(
    """
    name use_locking device device_dense device_sparse compression gradient_predivide_factor num_groups groups verbose
    average_aggregated_gradients comm backward_passes_per_step prescale_factor postscale_factor
    """.split()  # noqa: SIM905
)
_ONLY_ONE = ("backward_passes_per_step", "prescale_factor", "postscale_factor")


def members_of(flavour: str | None) -> dict[str, Member]:
    return {} if flavour is None else _FOR_TENSORFLOW if flavour == TENSORFLOW else _FOR_KERAS


def arguments_of(module: Module, call: ast.Call, name: str, member: Member) -> dict[str, ast.expr]:
    """A call's arguments by parameter. Raises `Unconvertible` for those that HCCL cannot honour."""
    in_order, _, by_keyword = (part.split() for part in (member.parameters or "").partition("*"))
    if any(isinstance(item, ast.Starred) for item in call.args) or any(item.arg is None for item in call.keywords):
        raise Unconvertible(call, f"Unpacked arguments hide what Horovod's {name} is asked to do")
    if len(call.args) > len(in_order):
        raise Unconvertible(call, f"Horovod's releases order the arguments of {name} differently, so they need keywords")
    given = dict(zip(in_order, call.args, strict=False)) | {item.arg or "": item.value for item in call.keywords}
    for parameter, value in given.items():
        if parameter not in (*in_order, *by_keyword) or not _is_honoured(module, name, parameter, value):
            raise Unconvertible(value, f"HCCL has nothing like this `{parameter}` of Horovod's {name}")
    return given


def _is_honoured(module: Module, name: str, parameter: str, value: ast.expr) -> bool:
    if parameter in _ONLY_ONE:
        return all(isinstance(item.node, ast.Constant) and item.node.value == 1 for item in module.values(value))
    if parameter == "comm":
        return all(item.is_none or item.name == "mpi4py.MPI.COMM_WORLD" for item in module.values(value))
    if parameter == "op" and name == "DistributedOptimizer":
        return last_name(value) == "Average" or adasum_switch(value) is not None
    return True


def adasum_switch(op: ast.expr) -> str | None:
    """The flag in `hvd.Adasum if flag else hvd.Average`, a line that many scripts copy from Horovod's examples."""
    is_choice = isinstance(op, ast.IfExp) and (last_name(op.body), last_name(op.orelse)) == ("Adasum", "Average")
    return dotted(op.test) if isinstance(op, ast.IfExp) and is_choice else None
