"""Report training on a parameter-server cluster.

Huawei supports parameter servers only through NPUEstimator, with `NPURunConfig(distribute=ParameterServerStrategy(),
mix_compile_mode=True)`. The usual way is for every rank to hold all the variables, and to average gradients over HCCL.
Either changes how the model trains, so it is left to you.

A script that starts its cluster only on some runs gets advice, since it can still train on one NPU.
"""

# Source: https://github.com/hicann/tensorflow, data_parallel_ps_worker.md under docs/en/tfadapter_1

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.entry import is_main_guard
from npumigrate.semantics.mentions import is_conditional
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.signatures import argument

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf

cluster = tf.train.ClusterSpec({"ps": ps_hosts, "worker": worker_hosts})
server = tf.train.Server(cluster, job_name=job_name, task_index=task_index)
"""

# replica_device_setter and SyncReplicasOptimizer are not here: scripts for one machine hold them too, idle.
_CLUSTERS = (
    "tensorflow.train.Server",
    "tensorflow.distribute.Server",
    "tensorflow.distribute.experimental.ParameterServerStrategy",
    "tensorflow.contrib.distribute.ParameterServerStrategy",
)


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    text = module.source.text
    nodes: list[ast.expr] = [*module.calls_to(_CLUSTERS)] if "Server" in text else []
    nodes += _cluster_descriptions(module) if "TF_CONFIG" in text else []
    nodes = [node for node in nodes if not is_for_another_device(module, node)]
    if nodes and not any(argument(call, "distribute") for call in module.calls_named("NPURunConfig")):
        always = [node for node in nodes if not _is_optional(module, node)]
        yield Finding(
            min(always or nodes, key=start_of),
            "This sets up a TensorFlow cluster, and NPUs can use parameter servers only through NPUEstimator. "
            "Train on one NPU without it, or on several with an allreduce: see docs/several-devices.md.",
            advice=not always,
        )


def _cluster_descriptions(module: Module) -> list[ast.expr]:
    """`os.environ["TF_CONFIG"] = ...`, in a file that names a "ps" job."""
    if not any(node.value == "ps" for node in module.nodes(ast.Constant)):
        return []
    stores = (node for node in module.nodes(ast.Subscript) if isinstance(node.ctx, ast.Store))
    return [node for node in stores if isinstance(node.slice, ast.Constant) and node.slice.value == "TF_CONFIG"]


def _is_optional(module: Module, node: ast.AST) -> bool:
    """Under a condition, or in a function other than one that the file always calls."""
    function = module.function(node)
    if is_conditional(module, node):
        return True
    if function is None or function.name == "main":
        return False
    return not any(
        all(is_main_guard(test) for test, _ in module.branches(call)) for call, _ in module.callers(function)
    )
