"""Loop offload, and the rank values that `init_resource` caches."""

from __future__ import annotations

import os
from typing import Any

import tensorflow.compat.v1 as tf

_LOOP_VARIABLES = ("iterations_per_loop", "loop_cond", "zero", "one")

# Unbound until `init_resource`, so that asking for a rank earlier is a NameError, as on a device.
_global_dict: dict[str, Any]


def global_dict_init() -> None:
    global _global_dict
    _global_dict = {}


def set_value(key: str, value: Any) -> None:
    _global_dict[key] = value


def get_value(key: str, def_value: Any = None) -> Any:
    return _global_dict.get(key, def_value)


def get_ranksize() -> str:
    if "RANK_SIZE" in os.environ and "CM_WORKER_SIZE" in os.environ:
        raise ValueError("RANK_SIZE and CM_WORKER_SIZE cannot both be set")
    return os.environ.get("RANK_SIZE") or os.environ.get("CM_WORKER_SIZE") or "1"


def set_iteration_per_loop(sess: Any, train_op: Any, iterations_per_loop: int = 1) -> Any:
    """One run of the result is that many steps on a device, but one step on a CPU."""
    if not isinstance(train_op, tf.Operation):
        raise ValueError(f"train_op must be an Operation, not {type(train_op).__name__}")
    if not isinstance(iterations_per_loop, int) or iterations_per_loop < 1:
        raise ValueError(f"iterations_per_loop must be a positive integer, not {iterations_per_loop!r}")
    if iterations_per_loop == 1:
        return train_op
    with tf.variable_scope("npu_runconfig", reuse=tf.AUTO_REUSE):
        for name, value in zip(_LOOP_VARIABLES, (iterations_per_loop - 1, 0, 0, 1)):
            tf.get_local_variable(name, [], tf.int64, tf.zeros_initializer()).load(value, sess)
    return tf.group(train_op, name="IterationOp")
