"""Give slim's training and evaluation loops an NPU config.

This covers `slim.learning.train`, `slim.evaluation.evaluate_once` and `evaluation_loop`, and their
counterparts in `tf.contrib.training`.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.analysis.module import Module
from npumigrate.engine.finding import Finding
from npumigrate.engine.registry import Phase
from npumigrate.engine.settings import Settings

from ._sessions import configure, references, sites_of

PHASE = Phase.MAIN
WORDS = ("slim", "contrib")
OPENS_SESSIONS = True
EXAMPLE = """\
import tensorflow as tf

slim = tf.contrib.slim
slim.learning.train(train_op, logdir)
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for site in sites_of(module, "slim"):
        yield from configure(module, site)
    yield from references(module, "slim")
