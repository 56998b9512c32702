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
    util,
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


def hccl_local_size():
    """HCCL cannot be asked once the last session has closed. npu_bridge keeps the answer from r1.8.0 on."""
    return util.get_value("npu_local_rank_size", None) or get_local_rank_size()


def hccl_host_id():
    return get_npu_rank_id() // hccl_local_size()


def hccl_host_count():
    return get_npu_rank_size() // hccl_local_size()


def hccl_allreduce_tensor(values, reduction="mean"):
    """npu_allreduce takes no variable and no float64, so that is added up as float32."""
    if isinstance(values, tf.IndexedSlices):
        return npu_allreduce(hccl_padded(values), reduction)
    tensor = tf.identity(values)
    sent = tf.cast(tensor, tf.float32) if tensor.dtype == tf.float64 else tensor
    return tf.cast(npu_allreduce(sent, reduction), tensor.dtype)


def hccl_allgather_tensor(tensor):
    """HCCL's allgather has no gradient. This one's is the rank's own rows of the sum over the ranks."""
    def gradient(of_all):
        total = hccl_allreduce_tensor(tf.convert_to_tensor(of_all), "sum")
        return tf.split(total, get_npu_rank_size())[get_npu_rank_id()]

    return tf.custom_gradient(lambda own: (hccl_ops.allgather(own, get_npu_rank_size()), gradient))(tf.identity(tensor))


def hccl_padded(sparse):
    """Add rows of zeros to a sparse gradient, because HCCL gathers only equally many rows from each rank."""
    if sparse.indices.shape.is_fully_defined():
        return sparse
    count = tf.size(sparse.indices)
    missing = hccl_ops.allreduce(count, "max") - count
    used_row = tf.reduce_sum(sparse.indices[:1])  # a row that is updated anyway
    zeros = tf.zeros(tf.concat([[missing], tf.shape(sparse.values)[1:]], 0), sparse.dtype)
    indices = tf.concat([sparse.indices, tf.fill([missing], used_row)], 0)
    return tf.IndexedSlices(tf.concat([sparse.values, zeros], 0), indices, sparse.dense_shape)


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


def hccl_gradients(optimizer):
    """Make gradients fit for HCCL: sparse ones get one length on all ranks, and float64 travels as float32."""
    def fit(gradient):
        if isinstance(gradient, tf.IndexedSlices):
            return hccl_padded(gradient)
        return tf.cast(gradient, tf.float32) if gradient is not None and gradient.dtype == tf.float64 else gradient

    def restored(pairs):
        return [(tf.cast(g, v.dtype.base_dtype) if isinstance(g, tf.Tensor) else g, v) for g, v in pairs]

    if get_npu_rank_size() > 1:
        if hasattr(optimizer, "compute_gradients"):
            compute, update = optimizer.compute_gradients, optimizer.apply_gradients
            optimizer.compute_gradients = lambda *args, **kwargs: [(fit(g), v) for g, v in compute(*args, **kwargs)]
            optimizer.apply_gradients = lambda grads_and_vars, *args, **kwargs: update(
                restored(grads_and_vars), *args, **kwargs)
        else:
            gradients = optimizer.get_gradients
            optimizer.get_gradients = lambda loss, params: [
                hccl_padded(g) if isinstance(g, tf.IndexedSlices) else g for g in gradients(loss, params)]
    return optimizer


def hccl_strategy():
    """An NPUStrategy that also adds up the ranks' gradients, as MirroredStrategy does for its replicas."""
    def over_ranks(reduce_op, pairs):
        values = [hccl_padded(v) if isinstance(v, tf.IndexedSlices) else tf.identity(v) for v, _ in pairs]
        return npu_allreduce(values, reduce_op.name.lower())

    init_hccl()
    strategy = npu_strategy.NPUStrategy()
    if strategy.num_replicas_in_sync > 1:
        strategy.extended.batch_reduce_to = over_ranks
    return strategy
