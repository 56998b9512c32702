"""Report an NPU config, built by hand, that leaves memory_optimization on.

Huawei's guide asks for this Grappler pass to be off, and `npu_config_proto` turns it off only when it adds the
NpuOptimizer itself. The line is not added for you: many ports work without it, and the same guide knows of a
TensorFlow crash that goes away when the pass is left on.
"""

# Source: https://github.com/hicann/tensorflow, docs/zh/tfadapter_1/migration/faq/

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.frameworks.configs.fields import MEMORY_OPTIMIZATION, grappler_stores
from npumigrate.frameworks.configs.options import run_configs
from npumigrate.frameworks.configs.usage import files_with_access, used_entries
from npumigrate.rule_api import Finding, Module, Phase, Settings

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

config = tf.ConfigProto()
config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
sess = tf.Session(config=npu_config_proto(config))
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for entry in used_entries(module):
        if grappler_stores(module, entry, MEMORY_OPTIMIZATION):
            continue
        # NPUEstimator lists Grappler's passes itself.
        if not any(map(run_configs, files_with_access(module, entry))):
            yield Finding(
                entry.add,
                "This NPU config leaves memory_optimization on, and Huawei's guide asks for it to be off. "
                "Set its rewrite_options.memory_optimization to RewriterConfig.OFF, unless that crashes TensorFlow.",
                advice=True,
            )
            return
