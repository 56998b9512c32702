"""Report Python functions inside the model's graph.

The NPU cannot call back into Python. `tf.py_func` and similar calls are harmless in `Dataset.map` and in front of a
queue, which run on the host anyway, and are not reported there. One finding stands for all the others in a file.
"""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.frameworks.datasets import in_pipeline, mixes_computing, queue_calls
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.rule_api import Finding, Module, Phase, Settings

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf

boxes = tf.py_func(choose_boxes, [scores], tf.float32)
"""

_CALLBACKS = frozenset(
    f"tensorflow.{name}" for name in ("py_func", "py_function", "numpy_function", "contrib.framework.py_func")
)


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    calls = [call for call in module.calls_to(_CALLBACKS) if not is_for_another_device(module, call)]
    if not calls or queue_calls(module):
        return
    in_model = next((call for call in calls if not in_pipeline(module, call)), None)
    if in_model and not mixes_computing(module, settings.npu_option):
        yield Finding(
            in_model,
            "The NPU cannot run a Python function inside a graph. Before or after the model that is harmless, but "
            "in the middle it slows or stops the training: npumigrate verify tells which. Write it with TensorFlow "
            "ops, move it into Dataset.map, or keep it on the host with --npu-option mix_compile_mode=true.",
            advice=True,
        )
