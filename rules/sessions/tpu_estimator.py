"""Turn a TPUEstimator's use of the TPU off.

With `use_tpu=False` it is an ordinary Estimator, which the `estimator` rule puts on the NPU. `use_tpu=True`, which is
also the default, becomes False. A flag is left for you to set, because the model function usually reads it too; it is
reported unless its default is off.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.config_sites import ConfigSite, Family
from npumigrate.frameworks.devices import condition_words
from npumigrate.frameworks.estimators import estimator_sites
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, Value, per_module
from npumigrate.semantics.signatures import argument, last_name, may_hide

PHASE = Phase.MAIN
SKIPS_OTHER_DEVICES = True
EXAMPLE = """\
import tensorflow as tf

estimator = tf.estimator.tpu.TPUEstimator(model_fn, config=config, use_tpu=True, train_batch_size=64)
"""

# In the signature of TPUEstimator, `use_tpu` comes this many places after `config`.
_PLACES_AFTER_CONFIG = 2
_FLAG_FUNCTIONS = ("DEFINE_bool", "DEFINE_boolean", "DEFINE_string", "add_argument")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for site in estimator_sites(module):
        if site.family is Family.TPU_ESTIMATOR and site.is_sure:
            yield from _turn_tpu_off(module, site)


def _turn_tpu_off(module: Module, site: ConfigSite) -> Iterator[Finding]:
    call = site.call
    position = (site.slot.position or 0) + _PLACES_AFTER_CONFIG
    given = argument(call, "use_tpu", position)
    if given and all(map(_is_off, module.values(given, everywhere=True))):
        return
    is_surely_on = isinstance(given, ast.Constant) if given else not may_hide(call, position)
    is_in_tpu_branch = any(condition_words(branch.test) & {"tpu", "tpus"} for branch, _ in module.branches(call))
    if is_surely_on and not is_in_tpu_branch:
        fix = Fix(module).replace(given, "False") if given else Fix(module).add_argument(call, "use_tpu", "False")
        message = "TPUEstimator no longer looks for a TPU. Its model function must not use CrossShardOptimizer."
        yield Finding(call, message, fix, shown=True)
    else:
        message = "TPUEstimator reaches the NPU only with use_tpu off. Run it so that use_tpu is False here."
        yield Finding(given or call, message, advice=True)


def _is_off(value: Value) -> bool:
    """Returns True for a false literal, and for a command-line flag whose default is false."""
    if isinstance(value.node, ast.Constant):
        return not value.node.value
    flag = last_name(value.node)
    for file in value.module.program.related:
        if flag in _flag_definitions(file):
            return _is_off_by_default(_flag_definitions(file)[flag])
    return False


@per_module
def _flag_definitions(module: Module) -> dict[str, ast.Call]:
    """Returns calls such as `DEFINE_bool("use_tpu", False, ...)` and `add_argument("--use-tpu")`, by flag name."""
    definitions: dict[str, ast.Call] = {}
    for function in _FLAG_FUNCTIONS:
        for call in module.calls_named(function):
            literals = [item.value for item in call.args if isinstance(item, ast.Constant)]
            if literals:
                definitions.setdefault(str(literals[0]).lstrip("-").replace("-", "_"), call)
    return definitions


def _is_off_by_default(definition: ast.Call) -> bool:
    if default := argument(definition, "default", 1):
        return isinstance(default, ast.Constant) and not default.value
    action = argument(definition, "action")
    return not (isinstance(action, ast.Constant) and action.value == "store_false")
