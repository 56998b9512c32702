"""The functions that npu_init itself defines."""

from __future__ import annotations

import os
from typing import Any

import tensorflow.compat.v1 as tf
from hccl.manage import api

from ._shared import configured, keras_backend
from .estimator import npu_ops
from .estimator.npu import util
from .estimator.npu.npu_callbacks import NPUBroadcastGlobalVariablesCallback
from .estimator.npu.npu_hook import NPUBroadcastGlobalVariablesHook
from .estimator.npu.npu_optimizer import KerasDistributeOptimizer, NPUDistributedOptimizer


def npu_config_proto(config_proto: Any = None) -> Any:
    return configured(config_proto)


def npu_optimizer_options(optimizer_options: Any = None) -> Any:
    if not isinstance(optimizer_options, tf.OptimizerOptions):
        optimizer_options = tf.OptimizerOptions()
    optimizer_options.global_jit_level = tf.OptimizerOptions.OFF
    return optimizer_options


def npu_graph_options(graph_options: Any = None) -> Any:
    if not isinstance(graph_options, tf.GraphOptions):
        graph_options = tf.GraphOptions()
    npu_optimizer_options(graph_options.optimizer_options)
    return graph_options


def npu_run_config_init(run_config: Any = None) -> Any:
    if not isinstance(run_config, tf.estimator.RunConfig):
        run_config = tf.estimator.RunConfig()
    run_config._session_config = configured(run_config.session_config)
    return run_config


def set_keras_session_npu_config(config: Any = None) -> Any:
    sess = tf.Session(config=configured(config))
    keras_backend.set_session(sess)
    return sess


def npu_clear_session(config: Any = None) -> None:
    keras_backend.clear_session()
    set_keras_session_npu_config(config)


def init_resource(config: Any = None) -> tuple[Any, Any]:
    start, shutdown = npu_ops.initialize_system(), npu_ops.shutdown_system()
    sess = tf.Session(config=configured(config))
    sess.run(start)
    util.global_dict_init()
    for name in ("rank_id", "rank_size", "local_rank_id", "local_rank_size"):
        util.set_value("npu_" + name, getattr(api, "get_" + name)())
    return sess, shutdown


def shutdown_resource(sess: Any, npu_shutdown: Any) -> None:
    sess.run(npu_shutdown)


def close_session(sess: Any) -> None:
    sess.close()


def get_npu_rank_id() -> Any:
    return util.get_value("npu_rank_id")


def get_npu_rank_size() -> Any:
    return util.get_value("npu_rank_size")


def get_npu_local_rank_id() -> Any:
    return util.get_value("npu_local_rank_id")


def get_npu_local_rank_size() -> Any:
    return util.get_value("npu_local_rank_size")


def npu_hooks_append(hooks_list: Any = ()) -> list[Any]:
    return _appended(hooks_list, NPUBroadcastGlobalVariablesHook(0, int(os.environ.get("RANK_ID", "0"))))


def npu_callbacks_append(callbacks_list: Any = ()) -> list[Any]:
    return _appended(callbacks_list, NPUBroadcastGlobalVariablesCallback(0))


def _appended(items: Any, item: Any) -> list[Any]:
    """A list is changed in place. Anything else, a tuple too, is dropped with all that it holds."""
    kept = items if isinstance(items, list) else []
    kept.append(item)
    return kept


def npu_tf_optimizer(opt: Any) -> Any:
    return NPUDistributedOptimizer(opt)


def npu_keras_optimizer(opt: Any) -> Any:
    return KerasDistributeOptimizer(opt)


class NpuEmptyHook(tf.train.SessionRunHook):
    def __init__(self) -> None:
        super().__init__()
