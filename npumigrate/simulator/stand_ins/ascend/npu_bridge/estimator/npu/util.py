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


def create_or_get_var(var_name: str) -> Any:
    collection = f"npu_runconfig_{var_name}"
    existing = tf.get_collection(collection)
    if existing:
        return existing[0]
    with tf.variable_scope("npu_runconfig", reuse=tf.AUTO_REUSE):
        collections = [collection, tf.GraphKeys.LOCAL_VARIABLES]
        zeros = tf.zeros_initializer()
        return tf.get_variable(
            var_name, [], tf.int64, zeros, trainable=False, collections=collections, use_resource=True
        )


class IterationPerLoop:
    """`set_iteration_per_loop` in two steps, for a graph that is finalized before it has a session."""

    def create_iteration_per_loop_var(self, train_op: Any) -> Any:
        _require_operation(train_op)
        self._variables = _loop_variables()
        return tf.group(train_op, name="IterationOp")

    def load_iteration_per_loop_var(self, sess: Any, iterations_per_loop: int = 1) -> None:
        _load_loop_variables(sess, self._variables, iterations_per_loop)


def set_iteration_per_loop(sess: Any, train_op: Any, iterations_per_loop: int = 1) -> Any:
    """If the session has the option of the same name, the simulator repeats each run of the result."""
    _require_operation(train_op)
    if iterations_per_loop == 1:
        return train_op
    _load_loop_variables(sess, _loop_variables(), iterations_per_loop)
    return tf.group(train_op, name="IterationOp")


def _require_operation(train_op: Any) -> None:
    if not isinstance(train_op, tf.Operation):
        raise ValueError(f"train_op must be an Operation, not {type(train_op).__name__}")


def _loop_variables() -> list[Any]:
    return [create_or_get_var(name) for name in _LOOP_VARIABLES]


def _load_loop_variables(sess: Any, variables: list[Any], iterations_per_loop: Any) -> None:
    if not isinstance(iterations_per_loop, int) or iterations_per_loop < 1:
        raise ValueError(f"iterations_per_loop must be a positive integer, not {iterations_per_loop!r}")
    for variable, value in zip(variables, (iterations_per_loop - 1, 0, 0, 1)):
        variable.load(value, sess)
