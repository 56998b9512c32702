"""With --loss-scale, wrap each optimizer in NPULossScaleOptimizer.

In float16, small gradients round to zero. Loss scaling multiplies the loss before the gradients are computed, divides
them afterwards, and skips a step that overflowed. TensorFlow's own scaling looks for Inf and NaN, which a
first-generation Ascend 910 does not produce, so it is converted.

It covers `minimize`, `compute_gradients` and `tf.gradients` with `apply_gradients`, `create_train_op` and
`optimize_loss`. Keras's own optimizers take a fixed scale, and keep their class, so models can still be saved. Canned
Estimators get a finding. A dynamic scale adds three variables, which older checkpoints lack.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/estimator/npu/npu_loss_scale_optimizer.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.training import TENSORFLOW_SCALERS, OptimizerKind, optimizer_of, train_ops
from npumigrate.rule_api import Finding, LeftOutFile, Module, Phase, Settings
from npumigrate.semantics.signatures import argument

from .managers import DYNAMIC, ManagerWriter, parse_scale

PHASE = Phase.FOLLOW_UP
EXAMPLE = """\
import tensorflow as tf

with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
    train_op = tf.train.AdamOptimizer(0.001).minimize(loss)
"""
EXAMPLE_SETTINGS = Settings(loss_scale="1024", no_obs=True)


def validate(settings: Settings) -> Iterator[str]:
    if settings.loss_scale is None:
        return
    if parse_scale(settings.loss_scale) == DYNAMIC:
        yield (
            "Dynamic loss scaling adds the variables loss_scale, good_steps and bad_steps, which older checkpoints "
            "lack. To restore one, leave them out of the Saver, or use a fixed scale such as --loss-scale 1024."
        )
    if not settings.wants("loss-scale"):
        yield "The rule loss-scale is left out, so no loss scaling is written."


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    scalers = _tensorflow_scalers(module)
    if settings.loss_scale is None:
        message = "TensorFlow's loss scaling cannot see an overflow on a first-generation Ascend 910."
        for call in scalers:
            yield Finding(call, f"{message} NPULossScaleOptimizer can.", opt_in="--loss-scale dynamic")
        return
    # Most runs have no --loss-scale, and start faster without these.
    from .existing import convert_existing
    from .keras import check_loaded_models, scale_updates
    from .libraries import scale_library_trainers
    from .overflow_flag import check_shared_flag
    from .unscaled import scale_train_ops

    managers = ManagerWriter(module, parse_scale(settings.loss_scale))
    yield from convert_existing(managers, scalers)
    yield from scale_train_ops(managers)
    yield from scale_library_trainers(managers)
    yield from scale_updates(managers)
    yield from check_loaded_models(module)
    yield from check_shared_flag(module)


def check_left_out(file: LeftOutFile, settings: Settings) -> Iterator[Finding]:
    if settings.loss_scale is None:
        return
    unscaled = [train_op for train_op in train_ops(file.module) if not train_op.optimizer.scalers]
    if unscaled:
        place = f"{file.name}:{unscaled[0].call.lineno}"
        yield Finding(file.alias, f"{place} builds a train op. Give --loss-scale for that file too.")


def _tensorflow_scalers(module: Module) -> list[ast.Call]:
    """Leaves out those around a Keras optimizer, which NPULossScaleOptimizer does not accept."""
    scalers = []
    for call in module.calls_to(TENSORFLOW_SCALERS):
        given = argument(call, "opt", 0)
        if given is None or optimizer_of(module, given).kind is not OptimizerKind.KERAS:
            scalers.append(call)
    return scalers
