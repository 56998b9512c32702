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
from npumigrate.semantics.call_graph import callers, is_conditional, scope_of
from npumigrate.semantics.scopes import FUNCTIONS, start_of
from npumigrate.semantics.signatures import argument

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf

cluster = tf.train.ClusterSpec({"ps": ps_hosts, "worker": worker_hosts})
server = tf.train.Server(cluster, job_name=job_name, task_index=task_index)
"""

# replica_device_setter and SyncReplicasOptimizer are not here, since scripts for one machine have them too.
_CLUSTERS = (
    "tensorflow.train.Server",
    "tensorflow.distribute.Server",
    "tensorflow.distribute.experimental.ParameterServerStrategy",
    "tensorflow.contrib.distribute.ParameterServerStrategy",
)


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    found = (*module.calls_to(_CLUSTERS), *_cluster_descriptions(module))
    nodes = [node for node in found if not is_for_another_device(module, node)]
    if not nodes or any(argument(call, "distribute") for call in module.calls_named("NPURunConfig")):
        return
    always = [node for node in nodes if _is_always_reached(module, node)]
    yield Finding(
        min(always or nodes, key=start_of),
        "This sets up a TensorFlow cluster, and NPUs can use parameter servers only through NPUEstimator. "
        "Train on one NPU without it, or on several with an allreduce: see docs/several-devices.md.",
        advice=not always,
    )


def _cluster_descriptions(module: Module) -> list[ast.expr]:
    """Returns each `os.environ["TF_CONFIG"] = ...`, in a file that names a "ps" job."""
    stores: list[ast.expr] = [
        node
        for node in module.nodes(ast.Subscript)
        if isinstance(node.ctx, ast.Store) and isinstance(node.slice, ast.Constant) and node.slice.value == "TF_CONFIG"
    ]
    if stores and any(node.value == "ps" for node in module.nodes(ast.Constant)):
        return stores
    return []


def _is_always_reached(module: Module, node: ast.AST) -> bool:
    """Whether calls with no condition lead to a node from the top level of some file, or from a `main`."""
    pending = [(module, node)]
    seen = set()
    while pending:
        file, place = pending.pop()
        if is_conditional(file, place):
            continue
        scope = scope_of(file, place)
        if not isinstance(scope, FUNCTIONS) or scope.name == "main":
            return True
        if scope not in seen:
            seen.add(scope)
            pending += [(edge.caller, edge.call) for edge in callers(file, scope)]
    return False
