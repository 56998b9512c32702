"""Report `iterations_per_loop` and `enable_data_pre_proc` where they cannot work.

With a session, the option alone does not make the device run several steps a call: the train op must also go through
`util.set_iteration_per_loop`. The device then reads its own input, which must come from tf.data through an
initialisable iterator. NPUEstimator sees to all this itself, and is not checked.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/estimator/npu/util.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.npu_settings import constant, entry_stores
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.mentions import reads_of, relatives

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

_ITERATORS = ("make_initializable_iterator", "make_initializer", "make_one_shot_iterator")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    reported = set()
    for store in entry_stores(module):
        if store.key in ("iterations_per_loop", "enable_data_pre_proc") and store.key not in reported:
            value = constant(module, store.value)
            if store.key == "iterations_per_loop":
                message = _loop_problem(module) if value != 1 else None
            else:
                message = _input_problem(module) if value else None
            if message:
                reported.add(store.key)
                yield Finding(store.value, message, advice=True)


def _anywhere(module: Module, *words: str) -> bool:
    return any(reads_of(other, word) for other in relatives(module) for word in words)


def _loop_problem(module: Module) -> str | None:
    if _anywhere(module, "NPUEstimator") or not any(map(session_sites, relatives(module))):
        return None
    if not _anywhere(module, "set_iteration_per_loop", "IterationPerLoop"):
        return (
            "iterations_per_loop is set, but the train op is not wrapped, so the device cannot loop. "
            "Pass it through util.set_iteration_per_loop, and divide the number of runs."
        )
    if _anywhere(module, "make_one_shot_iterator") and not _anywhere(module, *_ITERATORS[:2]):
        return "iterations_per_loop aborts with a one-shot iterator. Use make_initializable_iterator()."
    return None


def _input_problem(module: Module) -> str | None:
    uses_data = _anywhere(module, *_ITERATORS, "Dataset", "TFRecordDataset", "TextLineDataset", "NPUEstimator")
    has_feeds = any(item.arg == "feed_dict" for other in relatives(module) for item in other.nodes(ast.keyword))
    if uses_data or not has_feeds:
        return None
    return "enable_data_pre_proc does nothing without tf.data input. Remove it, or move the input to a Dataset."
