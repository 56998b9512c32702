"""Takes the place of the module horovod.keras in a project that passes it around, as in `build(hvd=hvd)`.

Only the members that the project needs are written.
"""

from npu_bridge.npu_init import (
    get_npu_local_rank_id,
    get_npu_rank_id,
    get_npu_rank_size,
    npu_distributed_optimizer_wrapper,
)

from .hccl import (
    dense_gradients,
    hccl_gradients,
    hccl_host_count,
    hccl_host_id,
    hccl_is_started,
    hccl_local_size,
    init_hccl,
)
from .hccl_keras import (
    HcclBroadcastCallback,
    HcclMetricAverageCallback,
    LearningRateSchedule,
    LearningRateWarmup,
    hccl_allgather,
    hccl_allreduce,
    hccl_broadcast,
    hccl_broadcast_weights,
    hccl_load_model,
)


class Hccl(object):
    """What this project asks of Horovod, done by HCCL."""

    is_initialized = staticmethod(hccl_is_started)
    rank = staticmethod(get_npu_rank_id)
    size = staticmethod(get_npu_rank_size)
    local_rank = staticmethod(get_npu_local_rank_id)
    local_size = staticmethod(hccl_local_size)
    cross_rank = staticmethod(hccl_host_id)
    cross_size = staticmethod(hccl_host_count)
    Average = "mean"
    Sum = "sum"
    broadcast_global_variables = staticmethod(hccl_broadcast_weights)
    load_model = staticmethod(hccl_load_model)

    class Compression(object):
        none = None
        fp16 = None

    class callbacks(object):
        BroadcastGlobalVariablesCallback = HcclBroadcastCallback
        MetricAverageCallback = HcclMetricAverageCallback
        LearningRateScheduleCallback = LearningRateSchedule
        LearningRateWarmupCallback = LearningRateWarmup

    @staticmethod
    def init(comm=None):
        init_hccl()

    @staticmethod
    def DistributedOptimizer(optimizer, sparse_as_dense=False, **unneeded):
        return npu_distributed_optimizer_wrapper(hccl_gradients(dense_gradients(optimizer, sparse_as_dense)))

    @staticmethod
    def allreduce(value, average=True, op=None, **unneeded):
        return hccl_allreduce(value, op or ("sum" if average is False else "mean"))

    @staticmethod
    def allgather(value, **unneeded):
        return hccl_allgather(value)

    @staticmethod
    def broadcast(value, root_rank, **unneeded):
        return hccl_broadcast(value, root_rank)

    @staticmethod
    def shutdown():
        pass

    @staticmethod
    def join():
        pass
