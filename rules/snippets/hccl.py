"""Definitions for jobs of several NPUs, where npu_bridge has no exact counterpart of what Horovod does."""

import atexit
import os

import tensorflow as tf
from npu_bridge.npu_init import (
    close_session,
    get_local_rank_size,
    get_npu_rank_id,
    get_npu_rank_size,
    hccl_ops,
    init_resource,
    npu_allreduce,
    npu_strategy,
    shutdown_resource,
)


# The formatter would make the code in users' files longer.
# fmt: off
def init_hccl():
    """Start HCCL, once in a process, and stop it at exit."""
    if hasattr(init_resource, "started"):
        return
    os.environ.setdefault("JOB_ID", "0")  # npu_bridge averages gradients only in a named job
    with tf.Graph().as_default():  # new ops in the model's graph would change its seeded values
        sess, shutdown = init_resource()
    init_resource.started = True
    atexit.register(close_session, sess)
    atexit.register(shutdown_resource, sess, shutdown)


def hccl_is_started():
    return hasattr(init_resource, "started")


def hccl_host_id():
    return get_npu_rank_id() // get_local_rank_size()


def hccl_host_count():
    return get_npu_rank_size() // get_local_rank_size()


def hccl_broadcast_variables(variables, root_rank):
    """An op that gives every rank the root's values."""
    if get_npu_rank_size() == 1:
        return tf.no_op()
    numbers = [v for v in variables if v.dtype.is_floating or v.dtype.is_integer]  # HCCL moves nothing else
    return tf.group([v.assign(hccl_ops.broadcast([v], root_rank)[0]) for v in numbers])


def hccl_broadcast_global_variables(root_rank):
    return hccl_broadcast_variables(tf.global_variables(), root_rank)


class HcclBroadcastHook(tf.train.SessionRunHook):
    """Broadcasts all variables. npu_bridge's hook leaves out the global step and the optimizer's state."""

    def __init__(self, root_rank):
        self.root_rank = root_rank

    def begin(self):
        self.broadcast = hccl_broadcast_variables(tf.global_variables(), self.root_rank)

    def after_create_session(self, session, coord):
        session.run(self.broadcast)


def dense_gradients(optimizer, wanted=True):
    """Make sparse gradients dense before they are averaged over the ranks."""
    def dense(gradient):
        return None if gradient is None else tf.convert_to_tensor(gradient)

    if wanted and get_npu_rank_size() > 1:
        if hasattr(optimizer, "compute_gradients"):
            pairs = optimizer.compute_gradients
            optimizer.compute_gradients = lambda *args, **kwargs: [(dense(g), v) for g, v in pairs(*args, **kwargs)]
        else:
            gradients = optimizer.get_gradients
            optimizer.get_gradients = lambda loss, params: [dense(g) for g in gradients(loss, params)]
    return optimizer


def hccl_strategy():
    """An NPUStrategy that also adds up the ranks' gradients, as MirroredStrategy does for its replicas."""
    def over_ranks(reduce_op, pairs):
        return npu_allreduce([value for value, _ in pairs], reduce_op.name.lower())

    init_hccl()
    strategy = npu_strategy.NPUStrategy()
    if strategy.num_replicas_in_sync > 1:
        strategy.extended.batch_reduce_to = over_ranks
    return strategy
