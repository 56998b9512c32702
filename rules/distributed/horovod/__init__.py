"""Convert Horovod to HCCL, Ascend's collective library.

This covers init, ranks, the distributed optimizer, broadcasts, allreduce and allgather, the Keras callbacks, and the
lines that pin a GPU. Where npu_bridge has no exact counterpart, a short definition is written into the file: its own
hook, for one, broadcasts only the trainable variables.

Files that run in one process are converted together or not at all. If one uses what HCCL lacks, such as Adasum, each
is left whole with a finding. PyTorch and MXNet files are left alone. docs/several-devices.md has the details.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/estimator/npu/npu_optimizer.py

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.rule_api import Finding, Module, Phase, Settings

PHASE = Phase.SCREEN
EXAMPLE = """\
import tensorflow as tf
import horovod.tensorflow as hvd

hvd.init()
optimizer = hvd.DistributedOptimizer(tf.train.AdamOptimizer(0.001 * hvd.size()))
hooks = [hvd.BroadcastGlobalVariablesHook(0)]
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if "horovod" in module.source.text:
        from .job import findings

        yield from findings(module, settings)
