"""The same as hccl.py for Keras, where Horovod's functions take and return values instead of tensors.

For a script that uses tf.keras, `keras` is written as `tf.keras`.
"""

import keras
import tensorflow as tf
from npu_bridge.npu_init import get_npu_rank_size, hccl_ops, npu_allreduce, npu_distributed_optimizer_wrapper

from .hccl import hccl_broadcast_variables


# The formatter would make the code in users' files longer.
# fmt: off
def hccl_allreduce(value, reduction="mean"):
    tensor = tf.constant(value)
    if tensor.dtype == tf.float64:  # which HCCL cannot add
        tensor = tf.cast(tensor, tf.float32)
    return keras.backend.get_session().run(npu_allreduce(tensor, reduction))


def hccl_allgather(value):
    tensor = tf.constant(value)
    if tensor.shape.ndims == 0:
        tensor = tf.reshape(tensor, [1])
    return keras.backend.get_session().run(hccl_ops.allgather(tensor, get_npu_rank_size()))


def hccl_broadcast(value, root_rank):
    return keras.backend.get_session().run(hccl_ops.broadcast([tf.constant(value)], root_rank)[0])


def hccl_broadcast_weights(root_rank):
    keras.backend.get_session().run(hccl_broadcast_variables(tf.global_variables(), root_rank))


class HcclBroadcastCallback(keras.callbacks.Callback):
    """Broadcasts all variables before the first batch. npu_bridge's callback sees only those of tf.keras."""

    def __init__(self, root_rank):
        super(HcclBroadcastCallback, self).__init__()
        self.root_rank = root_rank
        self.done = False

    def on_batch_begin(self, batch, logs=None):
        if not self.done:
            keras.backend.get_session().run(hccl_broadcast_variables(tf.global_variables(), self.root_rank))
            self.done = True


class HcclMetricAverageCallback(keras.callbacks.Callback):
    """Averages each epoch's metrics over the ranks, for the callbacks after it."""

    def on_train_begin(self, logs=None):
        self.value = tf.placeholder(tf.float32, [])
        self.mean = npu_allreduce(self.value)

    def on_epoch_end(self, epoch, logs=None):
        for name in sorted(logs or ()):
            logs[name] = keras.backend.get_session().run(self.mean, {self.value: logs[name]})


class LearningRateSchedule(keras.callbacks.Callback):
    """Sets the learning rate to its first value times `multiplier`: a number, or a function of the epoch."""

    def __init__(self, multiplier, start_epoch=0, end_epoch=None, staircase=True,
                 momentum_correction=True, steps_per_epoch=None, initial_lr=None):
        super(LearningRateSchedule, self).__init__()
        self.multiplier = multiplier if callable(multiplier) else lambda epoch: multiplier
        self.start, self.end = start_epoch, float("inf") if end_epoch is None else end_epoch
        self.staircase = staircase or not callable(multiplier)
        self.correct, self.momentum = momentum_correction, None
        self.steps, self.initial_lr = steps_per_epoch, initial_lr

    def on_train_begin(self, logs=None):
        if self.initial_lr is None:
            self.initial_lr = keras.backend.get_value(self.model.optimizer.lr)
        if not (self.staircase or self.steps):
            self.steps = self.params.get("steps") or self.params["samples"] // self.params["batch_size"]

    def on_epoch_begin(self, epoch, logs=None):
        self.epoch = epoch

    def on_batch_begin(self, batch, logs=None):
        if not self.start <= self.epoch < self.end or (self.staircase and batch):
            return
        optimizer = self.model.optimizer
        old = keras.backend.get_value(optimizer.lr)
        new = self.initial_lr * self.multiplier(self.epoch + float(batch) / self.steps if batch else self.epoch)
        keras.backend.set_value(optimizer.lr, new)
        if self.correct and hasattr(optimizer, "momentum"):  # it follows the rate for this one batch
            self.momentum = keras.backend.get_value(optimizer.momentum)
            keras.backend.set_value(optimizer.momentum, self.momentum * new / old)

    def on_batch_end(self, batch, logs=None):
        if self.momentum:
            keras.backend.set_value(self.model.optimizer.momentum, self.momentum)
            self.momentum = None

    def on_epoch_end(self, epoch, logs=None):
        if logs is not None:
            logs["lr"] = keras.backend.get_value(self.model.optimizer.lr)


class LearningRateWarmup(LearningRateSchedule):
    """Raises the learning rate evenly, from one rank's share of it to all of it."""

    def __init__(self, warmup_epochs=5, **options):
        def share(epoch):
            ranks = get_npu_rank_size()
            return (1 + (ranks - 1) * (epoch + 1.0 / self.steps) / warmup_epochs) / ranks

        super(LearningRateWarmup, self).__init__(share, 0, warmup_epochs, staircase=False, **options)


def hccl_load_model(filepath, custom_optimizers=None, custom_objects=None):
    """Load a model whose optimizer keeps its saved state, and averages gradients over the ranks."""
    objects = {}
    for kind in keras.optimizers.Optimizer.__subclasses__() + list(custom_optimizers or ()):
        def build(kind=kind, **config):
            return npu_distributed_optimizer_wrapper(kind.from_config(config))

        objects[kind.__name__] = objects[kind.__name__.lower()] = build
    return keras.models.load_model(filepath, dict(objects, **(custom_objects or {})))
