"""Takes the place of the module horovod.tensorflow in a project that passes it around, as in `build(hvd=hvd)`.

Only the members that the project needs are written.
"""

from npu_bridge.npu_init import (
    get_npu_local_rank_id,
    get_npu_rank_id,
    get_npu_rank_size,
    hccl_ops,
    npu_distributed_optimizer_wrapper,
)

from .hccl import (
    HcclBroadcastHook,
    dense_gradients,
    hccl_allgather_tensor,
    hccl_allreduce_tensor,
    hccl_broadcast_global_variables,
    hccl_broadcast_variables,
    hccl_gradients,
    hccl_host_count,
    hccl_host_id,
    hccl_is_started,
    hccl_local_size,
    init_hccl,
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
    broadcast_variables = staticmethod(hccl_broadcast_variables)
    broadcast_global_variables = staticmethod(hccl_broadcast_global_variables)
    BroadcastGlobalVariablesHook = HcclBroadcastHook

    class Compression(object):
        none = None
        fp16 = None

    @staticmethod
    def init(comm=None):
        init_hccl()

    @staticmethod
    def DistributedOptimizer(optimizer, sparse_as_dense=False, **unneeded):
        return npu_distributed_optimizer_wrapper(hccl_gradients(dense_gradients(optimizer, sparse_as_dense)))

    @staticmethod
    def allreduce(tensor, average=True, op=None, **unneeded):
        return hccl_allreduce_tensor(tensor, op or ("sum" if average is False else "mean"))

    @staticmethod
    def _allreduce(tensor, **unneeded):
        return hccl_allreduce_tensor(tensor, "sum")

    @staticmethod
    def allgather(tensor, **unneeded):
        return hccl_allgather_tensor(tensor)

    @staticmethod
    def broadcast(tensor, root_rank, **unneeded):
        return hccl_ops.broadcast([tensor], root_rank)[0]

    @staticmethod
    def shutdown():
        pass

    @staticmethod
    def join():
        pass
