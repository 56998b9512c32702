"""Report `iterations_per_loop` and `enable_data_pre_proc` where they cannot work.

With a session, the option alone does not make the device run several steps a call: the train op must also go through
`util.set_iteration_per_loop`. The device then reads its own input, which must come from tf.data through an
initialisable iterator. NPUEstimator does all this itself, and is not checked. `--loop-offload` makes these
edits for you.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/estimator/npu/util.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.options import constant, entry_stores
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.mentions import reads_of

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

config = tf.ConfigProto()
custom_op = config.graph_options.rewrite_options.custom_optimizers.add()
custom_op.name = "NpuOptimizer"
custom_op.parameter_map["iterations_per_loop"].i = 10
config.graph_options.rewrite_options.memory_optimization = RewriterConfig.OFF
sess = tf.Session(config=npu_config_proto(config))
sess.run(train_op)
"""

_INITIALIZABLE_ITERATORS = ("make_initializable_iterator", "make_initializer")
_ONE_SHOT_ITERATOR = "make_one_shot_iterator"
_LOOP_MAKERS = ("set_iteration_per_loop", "IterationPerLoop", "_device_loops")
_DATASETS = ("Dataset", "TFRecordDataset", "TextLineDataset")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    # With the flag, the rule device-loop reports all that stands in the way.
    if settings.loop_offload is not None:
        return
    stores = [store for store in entry_stores(module) if not _is_in_estimator_helper(module, store.target)]
    loops = [it for it in stores if it.key == "iterations_per_loop" and constant(module, it.value) != 1]
    if loops and (message := _loop_problem(module)):
        yield Finding(loops[0].value, message, advice=True)
    inputs = [it for it in stores if it.key == "enable_data_pre_proc" and constant(module, it.value)]
    if inputs and _has_only_feeds(module):
        message = "enable_data_pre_proc does nothing without tf.data input. Remove it, or move the input to a Dataset."
        yield Finding(inputs[0].value, message, advice=True)


def _is_in_estimator_helper(module: Module, node: ast.AST) -> bool:
    """The function that --loop-offload writes for an Estimator checks the graph itself."""
    definition = module.top_statement(node)
    return isinstance(definition, ast.FunctionDef) and definition.name.startswith("_loop_on_device")


def _program_uses(module: Module, *names: str) -> bool:
    return any(reads_of(file, name) for file in module.program.related for name in names)


def _loop_problem(module: Module) -> str | None:
    if _program_uses(module, "NPUEstimator") or not any(session_sites(file) for file in module.program.related):
        return None
    if not _program_uses(module, *_LOOP_MAKERS):
        return (
            "iterations_per_loop is set, but the train op is not wrapped, so the device cannot loop. "
            "Pass it through util.set_iteration_per_loop, and divide the number of runs."
        )
    if _program_uses(module, _ONE_SHOT_ITERATOR) and not _program_uses(module, *_INITIALIZABLE_ITERATORS):
        return "iterations_per_loop aborts with a one-shot iterator. Use make_initializable_iterator()."
    return None


def _has_only_feeds(module: Module) -> bool:
    """Whether the program gets its input from `feed_dict=`, and none from tf.data."""
    if _program_uses(module, *_INITIALIZABLE_ITERATORS, _ONE_SHOT_ITERATOR, *_DATASETS, "NPUEstimator"):
        return False
    return any(keyword.arg == "feed_dict" for file in module.program.related for keyword in file.nodes(ast.keyword))
