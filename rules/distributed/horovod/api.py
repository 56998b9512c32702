"""What each of Horovod's names becomes, and which of their arguments HCCL supports."""

from __future__ import annotations

import ast
from typing import NamedTuple

from npumigrate.frameworks.horovod import TENSORFLOW
from npumigrate.rule_api import Fix, Module, Obstacle, Snippet
from npumigrate.semantics.signatures import dotted, last_name, may_hide


class NpuName(NamedTuple):
    """A name that npu_bridge's star import binds, or a member of one, such as "hccl_ops.allreduce"."""

    path: str


# A string is a literal, which is written as it is.
Counterpart = Snippet | NpuName | str


class Member(NamedTuple):
    """One of Horovod's names."""

    counterpart: Counterpart
    # Horovod's parameters in order, then after a "*" those whose place differs between its releases.
    parameters: str = ""


class Speller(NamedTuple):
    """Spells counterparts in one file, and has the fix add the imports and definitions that they need."""

    fix: Fix
    uses_standalone_keras: bool

    def spell(self, counterpart: Counterpart, at: ast.AST) -> str:
        if isinstance(counterpart, str):
            return counterpart
        if isinstance(counterpart, NpuName):
            name, dot, member = counterpart.path.partition(".")
            return self.fix.npu(name, at) + dot + member
        libraries = {} if self.uses_standalone_keras else {"keras": "tensorflow.keras"}
        return self.fix.define(counterpart._replace(libraries=libraries), at)


_SCHEDULE = "* momentum_correction steps_per_epoch initial_lr"
_OPTIMIZER = (
    "* device_dense device_sparse compression sparse_as_dense backward_passes_per_step op gradient_predivide_factor "
    "average_aggregated_gradients num_groups groups"
)
_REDUCTION = "op prescale_factor postscale_factor"
_WRAPPER = NpuName("npu_distributed_optimizer_wrapper")
_ALLREDUCE = Snippet("hccl", "hccl_allreduce_tensor")

_COMMON = {
    "init": Member(Snippet("hccl", "init_hccl"), "comm"),
    "is_initialized": Member(Snippet("hccl", "hccl_is_started")),
    "rank": Member(NpuName("get_npu_rank_id")),
    "size": Member(NpuName("get_npu_rank_size")),
    "local_rank": Member(NpuName("get_npu_local_rank_id")),
    "local_size": Member(Snippet("hccl", "hccl_local_size")),
    "cross_rank": Member(Snippet("hccl", "hccl_host_id")),
    "cross_size": Member(Snippet("hccl", "hccl_host_count")),
    "Compression.none": Member("None"),
    "Compression.fp16": Member("None"),
    "Average": Member('"mean"'),
    "Sum": Member('"sum"'),
}
_FOR_TENSORFLOW = {
    **_COMMON,
    "DistributedOptimizer": Member(_WRAPPER, f"optimizer name use_locking {_OPTIMIZER}"),
    "allreduce": Member(_ALLREDUCE, f"tensor average device_dense device_sparse compression * name {_REDUCTION}"),
    "_allreduce": Member(_ALLREDUCE, "tensor name"),
    "allgather": Member(Snippet("hccl", "hccl_allgather_tensor"), "tensor name"),
    "broadcast": Member(NpuName("hccl_ops.broadcast"), "tensor root_rank name"),
    "broadcast_variables": Member(Snippet("hccl", "hccl_broadcast_variables"), "variables root_rank"),
    "broadcast_global_variables": Member(Snippet("hccl", "hccl_broadcast_global_variables"), "root_rank"),
    "BroadcastGlobalVariablesHook": Member(Snippet("hccl", "HcclBroadcastHook"), "root_rank device"),
}
_FOR_KERAS = {
    **_COMMON,
    "DistributedOptimizer": Member(_WRAPPER, f"optimizer name {_OPTIMIZER}"),
    "allreduce": Member(Snippet("hccl_keras", "hccl_allreduce"), f"value name average * compression {_REDUCTION}"),
    "allgather": Member(Snippet("hccl_keras", "hccl_allgather"), "value name"),
    "broadcast": Member(Snippet("hccl_keras", "hccl_broadcast"), "value root_rank name"),
    "broadcast_global_variables": Member(Snippet("hccl_keras", "hccl_broadcast_weights"), "root_rank"),
    "load_model": Member(
        Snippet("hccl_keras", "hccl_load_model"), "filepath custom_optimizers custom_objects compression"
    ),
    "callbacks.BroadcastGlobalVariablesCallback": Member(
        Snippet("hccl_keras", "HcclBroadcastCallback"), "root_rank device"
    ),
    "callbacks.MetricAverageCallback": Member(Snippet("hccl_keras", "HcclMetricAverageCallback"), "device"),
    "callbacks.LearningRateScheduleCallback": Member(
        Snippet("hccl_keras", "LearningRateSchedule"), f"{_SCHEDULE} multiplier start_epoch end_epoch staircase"
    ),
    "callbacks.LearningRateWarmupCallback": Member(
        Snippet("hccl_keras", "LearningRateWarmup"), f"{_SCHEDULE} warmup_epochs verbose"
    ),
}
# As statements these can go: HCCL stops at exit, and in a graph `join()` only builds an op that nothing runs.
IDLE_STATEMENTS = ("shutdown", "join")
GPU_LIBRARY_TESTS = ("nccl_built", "cuda_built", "rocm_built")
# The attributes by which a value is recognised as the Horovod module.
KNOWN_ATTRIBUTES = frozenset(
    name.partition(".")[0] for name in (*_FOR_TENSORFLOW, *_FOR_KERAS, *IDLE_STATEMENTS)
).union(("Adasum", "DistributedGradientTape", "allgather_object", "alltoall", "broadcast_object", "elastic"))
# These parameters choose how Horovod moves tensors, or what it prints.
UNNEEDED = frozenset(
    """
    name use_locking device device_dense device_sparse compression gradient_predivide_factor num_groups groups verbose
    average_aggregated_gradients comm backward_passes_per_step prescale_factor postscale_factor
    """.split()  # noqa: SIM905
)
_MUST_BE_ONE = ("backward_passes_per_step", "prescale_factor", "postscale_factor")


def members_of(flavour: str | None) -> dict[str, Member]:
    if flavour is None:
        return {}
    return _FOR_TENSORFLOW if flavour == TENSORFLOW else _FOR_KERAS


def arguments_of(module: Module, call: ast.Call, name: str, member: Member) -> dict[str, ast.expr]:
    """Returns a call's arguments by parameter. Raises `Obstacle` for those that HCCL does not support."""
    before_star, _, after_star = member.parameters.partition("*")
    in_order, by_keyword = before_star.split(), after_star.split()
    if may_hide(call, len(call.args)):
        raise Obstacle(call, f"Unpacked arguments hide what Horovod's {name} is asked to do", module)
    if len(call.args) > len(in_order):
        reason = f"Horovod's releases order the arguments of {name} differently, so they need keywords"
        raise Obstacle(call, reason, module)
    given = dict(zip(in_order, call.args, strict=False)) | {item.arg or "": item.value for item in call.keywords}
    for parameter, value in given.items():
        if parameter not in (*in_order, *by_keyword) or not _is_supported(module, name, parameter, value):
            raise Obstacle(value, f"HCCL has nothing like this `{parameter}` of Horovod's {name}", module)
    return given


def _is_supported(module: Module, name: str, parameter: str, value: ast.expr) -> bool:
    if parameter in _MUST_BE_ONE:
        return all(isinstance(item.node, ast.Constant) and item.node.value == 1 for item in module.values(value))
    if parameter == "comm":
        return all(item.is_none or item.name == "mpi4py.MPI.COMM_WORLD" for item in module.values(value))
    if parameter == "op" and name == "DistributedOptimizer":
        return last_name(value) == "Average" or adasum_flag(value) is not None
    return True


def adasum_flag(op: ast.expr) -> str | None:
    """Returns the flag in `hvd.Adasum if flag else hvd.Average`, which many scripts copy from Horovod's examples."""
    if isinstance(op, ast.IfExp) and last_name(op.body) == "Adasum" and last_name(op.orelse) == "Average":
        return dotted(op.test)
    return None
