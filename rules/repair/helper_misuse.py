"""Find calls of npu_bridge's helpers that do not do what they seem to.

Three are fixed. `npu_config_proto(config=...)` is a TypeError, since the keyword is `config_proto`.
`npu_hooks_append` and `npu_callbacks_append` throw away a tuple, so it becomes a list. `npu_ops.dropout` has no
`rate`, so `rate=r` becomes `keep_prob=1.0 - r`.

Two are reported: `npu_ops.dropout` with a share to keep below 0.3, which is probably the share to drop, and a dynamic
loss scale manager made under `tf.control_dependencies`, whose variables the NPU may fail to initialise.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.helpers import helper_calls
from npumigrate.frameworks.configs.options import constant
from npumigrate.frameworks.npu_names import CONFIG_HELPER, LIST_HELPERS, short_name
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.signatures import argument

PHASE = Phase.NORMALISE
EXAMPLE = """\
from npu_bridge.npu_init import *

hidden = npu_ops.dropout(hidden, rate=0.1)
hooks = npu_hooks_append((stop, log))
"""

_LEAST_KEPT = 0.3


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    yield from _config_keywords(module)
    yield from _discarded_tuples(module)
    yield from _drop_rates(module)
    yield from _dependent_managers(module)


def _config_keywords(module: Module) -> Iterator[Finding]:
    for helper in helper_calls(module, {CONFIG_HELPER}):
        misnamed = argument(helper.call, "config")
        if misnamed and not helper.given:
            fix = Fix(module).name_argument(helper.call, misnamed, "config_proto")
            yield Finding(helper.call, "The keyword of npu_config_proto is config_proto: config is a TypeError.", fix)


def _discarded_tuples(module: Module) -> Iterator[Finding]:
    for name, keyword in LIST_HELPERS.items():
        for call in module.calls_to({name}):
            given = argument(call, keyword, 0)
            if given and all(isinstance(value.node, ast.Tuple) and value.node.elts for value in module.values(given)):
                message = f"{short_name(name)} throws away a tuple and all that is in it. It needs a list."
                is_list_redefined = bool(module.bindings("list", call))
                yield Finding(call, message, None if is_list_redefined else Fix(module).as_list(given))


def _drop_rates(module: Module) -> Iterator[Finding]:
    for call in module.calls_to({"npu_bridge.npu_ops.dropout"}):
        rate, kept = argument(call, "rate"), argument(call, "keep_prob", 1)
        share = constant(module, kept) if kept else None
        if rate and not kept:
            # 1.0 makes it a float even where the rate is the integer 0.
            fix = Fix(module).name_argument(call, rate, "keep_prob").wrap(rate, "1.0 - ")
            yield Finding(call, "npu_ops.dropout has no rate: it takes the share of values to keep.", fix)
        elif isinstance(share, float) and share < _LEAST_KEPT:
            yield Finding(
                call,
                f"npu_ops.dropout takes the share of values to keep, so this call drops {1 - share:.0%} of them. "
                f"If {share} is the share to drop, pass 1 - {share}.",
                advice=True,
            )


def _dependent_managers(module: Module) -> Iterator[Finding]:
    for call in module.calls_to({"npu_bridge.ExponentialUpdateLossScaleManager"}):
        blocks = (outer for outer in module.ancestors(call) if isinstance(outer, ast.With))
        scopes = [item.context_expr for block in blocks for item in block.items]
        if any(_adds_dependencies(module, scope) for scope in scopes):
            yield Finding(
                call,
                "Under control_dependencies, the initialisers of this manager's variables wait for those ops, and "
                'the NPU may fail with "Placeholder not support". Make the manager above the `with`.',
                advice=True,
            )


def _adds_dependencies(module: Module, scope: ast.expr) -> bool:
    if not isinstance(scope, ast.Call) or module.resolve(scope.func) != "tensorflow.control_dependencies":
        return False
    # control_dependencies(None) clears the dependencies.
    return not isinstance(argument(scope, "control_inputs", 0), ast.Constant)
