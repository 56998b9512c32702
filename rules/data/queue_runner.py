"""Report input that comes through queue runners.

Huawei supports tf.data, and advises against queues: they stay on the host, so the device cannot read ahead or run
several steps a call. Where they must stay, it asks for `num_threads=1`. One finding stands for the whole file.
"""

# Source: https://github.com/hicann/tensorflow, docs/zh/tfadapter_1/migration/common_operation/tf_train_manual_port.md

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.options import constant
from npumigrate.frameworks.datasets import queue_calls
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.signatures import argument, last_name

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf

images, labels = tf.train.batch([image, label], 32, num_threads=4)
"""

_THREADS_AT = {"batch": 2, "shuffle_batch": 4}
_MESSAGE = "Input through queue runners stays on the host, and Huawei advises against it. Move it to tf.data"


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    calls = [call for call in queue_calls(module) if not is_for_another_device(module, call)]
    threaded = next((call for call in calls if _has_threads(module, call)), None)
    if threaded:
        yield Finding(threaded, f"{_MESSAGE}, or at least pass num_threads=1.", advice=True)
    elif calls:
        yield Finding(calls[0], f"{_MESSAGE}.", advice=True)


def _has_threads(module: Module, call: ast.Call) -> bool:
    threads = argument(call, "num_threads", _THREADS_AT.get(last_name(call.func) or ""))
    return threads is not None and constant(module, threads) != 1
