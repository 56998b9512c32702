"""Report checkpoints that are saved by the clock in a job of several NPUs.

The ranks' clocks make them save at different steps, while a collective op needs all ranks to run the same graph.
Huawei's guide rules out `save_checkpoints_secs` on several devices. One device is not affected, so this is advice.
"""

# Source: https://github.com/hicann/tensorflow, runconfig_params_support_info.md under docs/en/tfadapter_1

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.ranks import runs_on_several_devices
from npumigrate.rule_api import Finding, Module, Phase, Settings

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

config = NPURunConfig(save_checkpoints_secs=600)
optimizer = NPUDistributedOptimizer(tf.train.AdamOptimizer())
"""

_NEVER = 10**7  # scripts turn the timer off with an interval of months
_BY_STEPS = {"save_checkpoints_secs": "save_checkpoints_steps", "save_checkpoint_secs": "save_checkpoint_steps"}


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for item in module.nodes(ast.keyword):
        if item.arg in _BY_STEPS and _is_on(module, item.value) and runs_on_several_devices(module):
            message = f"{item.arg} is not supported on several NPUs. Use {_BY_STEPS[item.arg]}."
            yield Finding(item.value, message, advice=True)


def _is_on(module: Module, seconds: ast.expr) -> bool:
    """Whether an interval may turn the timer on. One that is not a literal may."""
    for value in module.values(seconds):
        if not isinstance(value.node, ast.Constant):
            return True
        if isinstance(value.node.value, int | float) and 0 < value.node.value < _NEVER:
            return True
    return False
