"""Report an optimizer that averages gradients over the ranks, in a program that never broadcasts its variables.

Each rank draws its own initial weights. Averaged gradients change them in the same way, but never make them equal, so
the ranks train different models and nothing fails. One device is not affected, so this is advice, and only for programs
that ask for their rank or the number of ranks.

A broadcast in any file that runs with this one counts, and so does NPUEstimator, which has its own.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/estimator/npu/npu_hook.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.ranks import averaging_optimizers
from npumigrate.rule_api import Finding, Module, Phase, Settings, per_module
from npumigrate.semantics.signatures import last_name
from npumigrate.staging.block import find_block

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

train_op = npu_distributed_optimizer_wrapper(tf.train.AdamOptimizer(0.001 * get_rank_size())).minimize(loss)
with tf.Session(config=npu_config_proto()) as sess:
    sess.run(tf.global_variables_initializer())
    sess.run(train_op)
"""

_RANK_WORDS = ("RANK_ID", "RANK_SIZE", "rank_id", "rank_size")
_WITH_A_BROADCAST = ("NPUEstimator", "model_to_npu_estimator", "npu_hooks_append", "npu_callbacks_append")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    optimizers = averaging_optimizers(module)
    if not optimizers:
        return
    files = [file for script in module.program.scripts for file in (script, *script.program.imported)]
    if any(map(_asks_for_its_rank, files)) and not any(map(_makes_ranks_equal, files)):
        yield Finding(
            optimizers[0],
            "Gradients are averaged over the ranks, but nothing broadcasts the variables, so on several devices each "
            "rank trains its own model. Broadcast from rank 0 after initialising: see docs/several-devices.md.",
            advice=True,
        )


@per_module
def _asks_for_its_rank(module: Module) -> bool:
    """Whether a file has code such as `get_rank_size()` or `os.environ["RANK_ID"]`, outside our OBS block.

    Huawei's converter wraps every optimizer, so the wrapper alone does not show a job of several devices.
    """
    block = find_block(module)
    for node, term in _names_and_strings(module):
        is_ours = block is not None and block.first_line <= node.lineno <= block.last_line
        if not is_ours and any(word in term for word in _RANK_WORDS):
            return True
    return False


def _names_and_strings(module: Module) -> Iterator[tuple[ast.expr, str]]:
    """Strings with spaces are left out: they are prose, and not the name of a variable or an option."""
    yield from ((node, node.id) for node in module.nodes(ast.Name))
    yield from ((node, node.attr) for node in module.nodes(ast.Attribute))
    for node in module.nodes(ast.Constant):
        if isinstance(node.value, str) and " " not in node.value:
            yield node, node.value


@per_module
def _makes_ranks_equal(module: Module) -> bool:
    """Whether a file broadcasts variables, or gives all ranks one graph seed."""
    for call in module.nodes(ast.Call):
        name = last_name(call.func) or ""
        is_broadcast = "broadcast" in name.lower() and not _is_about_shapes(module, call)
        is_fixed_seed = name == "set_random_seed" and all(isinstance(item, ast.Constant) for item in call.args)
        if is_broadcast or is_fixed_seed or name in _WITH_A_BROADCAST:
            return True
    return any(last_name(base) == "NPUEstimator" for cls in module.nodes(ast.ClassDef) for base in cls.bases)


def _is_about_shapes(module: Module, call: ast.Call) -> bool:
    """Whether this is a function such as `tf.broadcast_to`."""
    return any(name.startswith(("tensorflow.", "numpy.")) for name in module.names(call.func))
