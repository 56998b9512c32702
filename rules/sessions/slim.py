"""Give slim's training and evaluation loops an NPU config.

This covers `slim.learning.train`, `slim.evaluation.evaluate_once` and `evaluation_loop`, and their
counterparts in `tf.contrib.training`.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.frameworks.config_sites import Family
from npumigrate.rule_api import Finding, Module, Phase, Settings

from ._configure import configure, sites_of, uncalled_references

PHASE = Phase.MAIN
OPENS_SESSIONS = True
SKIPS_OTHER_DEVICES = True
EXAMPLE = """\
import tensorflow as tf

slim = tf.contrib.slim
slim.learning.train(train_op, logdir)
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for site in sites_of(module, Family.SLIM):
        yield from configure(site)
    yield from uncalled_references(module, Family.SLIM)
