"""With --loop-offload N, make the NPU train N steps in each call.

It covers Estimators, and `for` loops over a `range` that do nothing but run one train op on input from tf.data. The
total of steps stays the same: a Session runs the rest one by one, and an Estimator takes the longest loop up to N that
divides both its total and its checkpoint interval. Logs and summaries can appear only between loops.

All other training gets a finding that says what stands in the way. A fed batch is never repeated.
"""

# Source: https://github.com/hicann/tensorflow, the guide's page on iteration offload

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.errors import NpumigrateError
from npumigrate.rule_api import Finding, Module, Phase, Settings

PHASE = Phase.FOLLOW_UP
EXAMPLE_SETTINGS = Settings(loop_offload=10, no_obs=True)
EXAMPLE = """\
import tensorflow as tf

iterator = dataset.make_initializable_iterator()
train_op = tf.train.AdamOptimizer().minimize(loss_of(iterator.get_next()))
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    sess.run(iterator.initializer)
    for _ in range(1000):
        sess.run(train_op)
"""

# An Estimator tries every length up to N when it starts to train.
_LONGEST_LOOP = 1_000_000
_OWN_OPTIONS = ("iterations_per_loop", "enable_data_pre_proc")


def validate(settings: Settings) -> Iterator[str]:
    length = settings.loop_offload
    if length is None:
        return
    if not isinstance(length, int) or not 2 <= length <= _LONGEST_LOOP:
        raise NpumigrateError(f"--loop-offload takes a number of steps from 2 to {_LONGEST_LOOP}, not {length!r}")
    from ..npu_option.flags import changes_from

    options = changes_from(settings).options
    for key in _OWN_OPTIONS:
        if key in options:
            raise NpumigrateError(f"--loop-offload sets {key} itself. Leave it out of --npu-option.")
    if (mixing := options.get("mix_compile_mode")) and mixing.value:
        raise NpumigrateError("--loop-offload cannot be used with mix_compile_mode.")
    for rule in ("device-loop", "npu-option"):
        if not settings.wants(rule):
            yield f"The rule {rule} is left out, and --loop-offload needs it."


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if settings.loop_offload is None:
        return
    # Most runs have no --loop-offload, and start faster without this.
    from .findings import offload_loops

    yield from offload_loops(module, settings.loop_offload)
