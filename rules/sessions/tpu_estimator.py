"""Turn a TPUEstimator's use of the TPU off.

With `use_tpu=False` it is an ordinary Estimator, which the `estimator` rule puts on the NPU. `use_tpu=True`, which is
also the default, becomes False. A flag is left for you to set, because the model function usually reads it too; it is
reported unless its default is off.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.estimators import estimator_sites
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, Value
from npumigrate.semantics.mentions import relatives
from npumigrate.semantics.signatures import argument, last_name, may_hide

PHASE = Phase.MAIN
EXAMPLE = """\
import tensorflow as tf

estimator = tf.estimator.tpu.TPUEstimator(model_fn, config=config, use_tpu=True, train_batch_size=64)
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for call, kind, is_sure in estimator_sites(module):
        if kind.family != "tpu" or not is_sure or is_for_another_device(module, call):
            continue
        position = (kind.position or 0) + 2
        given = argument(call, "use_tpu", position)
        if given and all(_is_off(value) for value in module.values(given, everywhere=True)):
            continue
        is_on = isinstance(given, ast.Constant) if given else not may_hide(call, position)
        if is_on and not any("tpu" in module.source.code(branch.test).lower() for branch, _ in module.branches(call)):
            fix = Fix(module).replace(given, "False") if given else Fix(module).add_argument(call, "use_tpu", "False")
            message = "TPUEstimator no longer looks for a TPU. Its model function must not use CrossShardOptimizer."
            yield Finding(call, message, fix, shown=True)
        else:
            message = "TPUEstimator reaches the NPU only with use_tpu off. Run it so that use_tpu is False here."
            yield Finding(given or call, message, advice=True)


def _is_off(value: Value) -> bool:
    """False, or a command-line flag whose default is."""
    if isinstance(value.node, ast.Constant):
        return not value.node.value
    name = last_name(value.node)
    defaults = (default for module in relatives(value.module) for default in _defaults(module, name or ""))
    return next(defaults, True) in (False, None, "")


def _defaults(module: Module, flag: str) -> Iterator[object]:
    for function in ("DEFINE_bool", "DEFINE_boolean", "DEFINE_string", "add_argument"):
        for call in module.calls_named(function):
            words = [item.value for item in call.args if isinstance(item, ast.Constant)]
            if words and str(words[0]).lstrip("-").replace("-", "_") == flag:
                default, action = argument(call, "default", 1), argument(call, "action")
                yield getattr(default, "value", True) if default else getattr(action, "value", "") == "store_false"
