"""Write --precision, --profiling, --aoe and --npu-option into every NPU config.

An NpuOptimizer entry that has a name in the file gets lines in its parameter_map, and NPURunConfig gets arguments.
Other configs, those of Estimator, Keras and init_resource among them, are passed to a small function that is added
below the imports.

A value that is there already is updated, whoever wrote it. Options that you do not name stay. A file whose own
options conflict with the flags is not written.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/util/npu_attrs.cc

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.errors import NpumigrateError
from npumigrate.rule_api import Finding, LeftOutFile, Module, Phase, Settings

PHASE = Phase.FOLLOW_UP
EXAMPLE = """\
import tensorflow as tf

sess = tf.Session()
other = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=2))
"""
EXAMPLE_SETTINGS = Settings(precision="allow_mix_precision", aoe="2", no_obs=True)


# Most runs have none of these flags, and start faster without the rule's other modules. So the functions import them.
def _has_flags(settings: Settings) -> bool:
    texts = (settings.precision, settings.profiling, settings.aic_metrics, settings.aoe, *settings.npu_option)
    return any(text is not None for text in texts)


def validate(settings: Settings) -> Iterator[str]:
    if not _has_flags(settings):
        return
    from .flags import changes_from, warnings_about

    yield from warnings_about(changes_from(settings))
    if not settings.wants("npu-option"):
        yield "The rule npu-option is left out, so no NPU option is written."


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    loop_length = _loop_length(module, settings)
    if not _has_flags(settings) and not loop_length:
        return
    from .flags import changes_from
    from .write import write_options

    changes = changes_from(settings)
    yield from write_options(module, changes.with_loop(loop_length) if loop_length else changes)


def _loop_length(module: Module, settings: Settings) -> int | None:
    """Returns the N of --loop-offload, if the rule device-loop makes a session of this file loop."""
    if settings.loop_offload is None or not settings.wants("device-loop"):
        return None
    from ..device_loop.sessions import opens_a_looping_session

    return settings.loop_offload if opens_a_looping_session(module) else None


def check_left_out(file: LeftOutFile, settings: Settings) -> Iterator[Finding]:
    if not _has_flags(settings):
        return
    from .wrapping import opens_sessions

    if opens_sessions(file.module) and _lacks_options(file.module, settings):
        message = f"{file.name} opens a session too. Give the flags for that file as well."
        yield Finding(file.alias, message, advice=True)


def _lacks_options(module: Module, settings: Settings) -> bool:
    try:
        return any(finding.fix for finding in check(module, settings))
    except NpumigrateError:  # its own options conflict with the flags
        return True
