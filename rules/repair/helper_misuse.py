"""Find calls of npu_bridge's helpers that do not do what they seem to.

Three are mended. `npu_config_proto(config=...)` is a TypeError, since the keyword is `config_proto`.
`npu_hooks_append` and `npu_callbacks_append` throw away a tuple, so it becomes a list. `npu_ops.dropout` has no
`rate`, so `rate=r` becomes `keep_prob=1.0 - r`.

Two are reported: `npu_ops.dropout` with a share to keep below 0.3, which is probably the share to drop, and a dynamic
loss scale manager made under `tf.control_dependencies`, whose variables the NPU may fail to initialise.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs import CONFIG_HELPER
from npumigrate.frameworks.npu_settings import constant
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.signatures import argument

from ..tuning._npu_ops import rate_to_keep_prob

PHASE = Phase.NORMALISE
EXAMPLE = """\
from npu_bridge.npu_init import *

hidden = npu_ops.dropout(hidden, rate=0.1)
hooks = npu_hooks_append((stop, log))
"""

_LISTS = {"npu_bridge.npu_hooks_append": "hooks_list", "npu_bridge.npu_callbacks_append": "callbacks_list"}
_LEAST_KEPT = 0.3


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if "npu_" in module.source.text or "LossScaleManager" in module.source.text:
        yield from _config_keywords(module)
        yield from _discarded_tuples(module)
        yield from _drop_rates(module)
        yield from _dependent_managers(module)


def _config_keywords(module: Module) -> Iterator[Finding]:
    for call in module.calls_to({CONFIG_HELPER}):
        if (given := argument(call, "config")) and not argument(call, "config_proto", 0):
            fix = Fix(module).name_argument(call, given, "config_proto")
            yield Finding(call, "The keyword of npu_config_proto is config_proto: config is a TypeError.", fix)


def _discarded_tuples(module: Module) -> Iterator[Finding]:
    for name, keyword in _LISTS.items():
        for call in module.calls_to({name}):
            given = argument(call, keyword, 0)
            origins = [value.node for value in module.values(given)] if given else []
            if given and origins and all(isinstance(node, ast.Tuple) and node.elts for node in origins):
                message = f"{name.rpartition('.')[2]} throws away a tuple and all that is in it. It needs a list."
                yield Finding(call, message, None if module.bindings("list", call) else _as_list(module, given))


def _as_list(module: Module, given: ast.expr) -> Fix:
    if not isinstance(given, ast.Tuple):
        return Fix(module).wrap(given, "list(", ")")
    start, end = module.source.span(given)
    has_comma = module.source.code(given).endswith(",)")
    return Fix(module).replace_span(start, start + 1, "[").replace_span(end - 1 - has_comma, end, "]")


def _drop_rates(module: Module) -> Iterator[Finding]:
    for call in module.calls_to({"npu_bridge.npu_ops.dropout"}):
        rate, kept = argument(call, "rate"), argument(call, "keep_prob", 1)
        share = constant(module, kept) if kept else None
        if rate and not kept:
            fix = rate_to_keep_prob(Fix(module), call, rate)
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
    return not isinstance(argument(scope, "control_inputs", 0), ast.Constant)
