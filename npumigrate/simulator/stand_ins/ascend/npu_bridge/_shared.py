"""What several modules of the stand-in need, kept out of the names that they export."""

from __future__ import annotations

import os
import sys
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig

from npumigrate.simulator import plan

# The module behind tf.keras.backend, which has another name in each TensorFlow.
keras_backend: Any = sys.modules[tf.keras.backend.clear_session.__module__]

_job_id: list[str] = []


def require_job_id() -> None:
    """The real look-up is cached too, so setting JOB_ID after a failure does not help."""
    if not _job_id:
        _job_id.append(os.environ.get("JOB_ID", ""))
    if not _job_id[0]:
        raise ValueError("The environment variable JOB_ID must be set")


def configured(config: Any) -> Any:
    if not isinstance(config, tf.ConfigProto):
        config = tf.ConfigProto()
    rewrites = config.graph_options.rewrite_options
    if "NpuOptimizer" not in [entry.name for entry in rewrites.custom_optimizers]:
        rewrites.custom_optimizers.add(name="NpuOptimizer")
        rewrites.memory_optimization = RewriterConfig.OFF
    rewrites.remapping = RewriterConfig.OFF
    config.graph_options.optimizer_options.global_jit_level = tf.OptimizerOptions.OFF
    config.allow_soft_placement = True
    config.log_device_placement = False
    return config


_noted: set[str] = set()


def note_inexact(feature: str) -> None:
    """Tell `verify` that the script uses something that cannot match the original bit for bit."""
    if feature not in _noted:
        _noted.add(feature)
        plan.record("inexact", feature=feature)
