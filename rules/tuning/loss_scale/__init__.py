"""With --loss-scale, wrap each optimizer in NPULossScaleOptimizer.

In float16, small gradients round to zero. Loss scaling multiplies the loss before the gradients are computed, divides
them afterwards, and skips a step that overflowed. TensorFlow's own scaling looks for Inf and NaN, which a
first-generation Ascend 910 does not produce, so it is converted.

It covers `minimize`, `compute_gradients` and `tf.gradients` with `apply_gradients`, `create_train_op` and
`optimize_loss`. Keras's own optimizers and canned Estimators get a finding. A dynamic scale adds three variables, which
older checkpoints lack.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/estimator/npu/npu_loss_scale_optimizer.py

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.rule_api import Finding, Module, Phase, Settings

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
    from .managers import DYNAMIC, parse_scale

    if parse_scale(settings.loss_scale) == DYNAMIC:
        yield (
            "Dynamic loss scaling adds the variables loss_scale, good_steps and bad_steps, which older checkpoints "
            "lack. To restore one, leave them out of the Saver, or use a fixed scale such as --loss-scale 1024."
        )
    if not settings.wants("loss-scale"):
        yield "The rule loss-scale is left out, so no loss scaling is written."


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if settings.loss_scale is not None:
        from .existing import convert_existing
        from .libraries import scale_libraries, unselected_trainers
        from .managers import Managers, parse_scale
        from .plan import scale_updates

        managers = Managers(module, parse_scale(settings.loss_scale))
        yield from convert_existing(managers)
        yield from scale_updates(managers)
        yield from scale_libraries(managers)
        yield from unselected_trainers(module)
    elif "LossScaleOptimizer" in module.source.text or "mixed_precision_graph_rewrite" in module.source.text:
        from .existing import tensorflow_scalers

        for call in tensorflow_scalers(module):
            message = "TensorFlow's loss scaling cannot see an overflow on a first-generation Ascend 910."
            yield Finding(call, f"{message} NPULossScaleOptimizer can.", opt_in="--loss-scale dynamic")
