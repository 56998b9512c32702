"""Report checkpoints that are saved by the clock in a job of several NPUs.

The ranks' clocks make them save at different steps, while a collective op needs all ranks to run the same graph.
Huawei's guide rules out `save_checkpoints_secs` on several devices. One device is not affected, so this is advice.
"""

# Source: https://github.com/hicann/tensorflow, runconfig_params_support_info.md under docs/en/tfadapter_1

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.ranks import hccl_calls
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.mentions import relatives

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
    if "_secs" not in module.source.text:
        return
    timed = [item for item in module.nodes(ast.keyword) if item.arg in _BY_STEPS and _is_on(module, item.value)]
    if timed and any(map(_is_for_several_devices, relatives(module))):
        for item in timed:
            message = f"{item.arg} is not supported on several NPUs. Use {_BY_STEPS[item.arg or '']}."
            yield Finding(item.value, message, advice=True)


def _is_on(module: Module, seconds: ast.expr) -> bool:
    numbers = (value.node.value if isinstance(value.node, ast.Constant) else 1 for value in module.values(seconds))
    return any(isinstance(number, int | float) and 0 < number < _NEVER for number in numbers)


def _is_for_several_devices(module: Module) -> bool:
    return "horovod" in module.imported_packages or bool(hccl_calls(module))
