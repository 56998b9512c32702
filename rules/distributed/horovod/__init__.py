"""Convert Horovod to HCCL, Ascend's collective library.

This covers init, ranks, the distributed optimizer, broadcasts, allreduce and allgather, the Keras callbacks, and the
lines that pin a GPU. Where npu_bridge has no exact counterpart, a short definition is written into the file. For
example, npu_bridge's own hook broadcasts only the trainable variables.

Files that run in one process are converted together or not at all. If one uses what HCCL lacks, such as Adasum, each
is left unchanged, with a finding. PyTorch and MXNet files are left alone. docs/several-devices.md has the details.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/estimator/npu/npu_optimizer.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.horovod import horovod_imports
from npumigrate.rule_api import Finding, Module, Phase, Settings

PHASE = Phase.CONVERT
EXAMPLE = """\
import tensorflow as tf
import horovod.tensorflow as hvd

hvd.init()
optimizer = hvd.DistributedOptimizer(tf.train.AdamOptimizer(0.001 * hvd.size()))
hooks = [hvd.BroadcastGlobalVariablesHook(0)]
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for call in (*module.calls_named("import_module"), *module.calls_named("__import__")):
        if call.args and _names_horovod(call.args[0]):
            yield Finding(call, "Horovod is imported by name here. Make this an import statement, and run again.")
    if horovod_imports(module):
        # The conversion is large, and most runs do not need it.
        from .job import job_findings

        yield from job_findings(module)


def _names_horovod(name: ast.expr) -> bool:
    return isinstance(name, ast.Constant) and str(name.value).startswith(("horovod.tensorflow", "horovod.keras"))
