"""With --distribute, make a script for one device data-parallel.

The script then runs as one process a device. A few calls below its imports start HCCL, average the gradients, broadcast
rank 0's variables, give each rank other samples, and let only rank 0 save. They do nothing unless RANK_SIZE is above 1.
Results of `tf.gradients` and tf.data sources get an edit of their own.

A program is converted whole. If its optimizer or its input is not found, or its ranks could not stay in step, it is
migrated for one device and gets a finding. docs/several-devices.md has the details.
"""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.rule_api import Finding, Module, Phase, Settings

PHASE = Phase.CONVERT
EXAMPLE = """\
import tensorflow as tf

images = tf.data.TFRecordDataset(files).map(parse).shuffle(1000).batch(32).make_one_shot_iterator().get_next()
gradients, _ = tf.clip_by_global_norm(tf.gradients(loss_of(images), weights), 1.0)
train_op = tf.train.AdamOptimizer().apply_gradients(zip(gradients, weights))
with tf.train.MonitoredTrainingSession() as sess:
    while not sess.should_stop():
        sess.run(train_op)
"""
EXAMPLE_SETTINGS = Settings(distribute=True, no_obs=True)


def validate(settings: Settings) -> Iterator[str]:
    if settings.distribute and not settings.wants("distribute"):
        yield "The rule distribute is left out, so --distribute changes nothing."


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if settings.distribute:
        # Most runs have no --distribute, and start faster without this.
        from .findings import findings

        yield from findings(module, settings)
