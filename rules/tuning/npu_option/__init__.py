"""Write --precision, --profiling, --aoe and --npu-option into every NPU config.

An NpuOptimizer entry that has a name in the file gets lines in its parameter_map, and NPURunConfig gets arguments.
Other configs, those of Estimator, Keras and init_resource among them, pass through a small function that is added
below the imports.

A value that is there already is updated, whoever wrote it. Options that you do not name stay. A file whose own
options clash with the switches is not written.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/util/npu_attrs.cc

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.rule_api import Finding, Module, Phase, Settings

PHASE = Phase.FOLLOW_UP
EXAMPLE = """\
import tensorflow as tf

sess = tf.Session()
other = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=2))
"""
EXAMPLE_SETTINGS = Settings(precision="allow_mix_precision", aoe="2", no_obs=True)


def _has_switches(settings: Settings) -> bool:
    texts = (settings.precision, settings.profiling, settings.aic_metrics, settings.aoe, *settings.npu_option)
    return any(text is not None for text in texts)


def validate(settings: Settings) -> Iterator[str]:
    if _has_switches(settings):
        from .flags import changes_from, warnings_about

        yield from warnings_about(changes_from(settings))
        if not settings.wants("npu-option"):
            yield "The rule npu-option is left out, so no NPU option is written."


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if _has_switches(settings):
        from .flags import changes_from
        from .write import unselected_sessions, write_options

        yield from write_options(module, changes_from(settings))
        yield from unselected_sessions(module, changes_from(settings))
