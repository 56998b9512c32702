"""Undo the harm of running Huawei's converter twice.

That converter wraps again what it has wrapped before. An optimizer that is wrapped twice for several devices sends
its gradients round twice in each step, so the outer wrapper is removed. Doubled config and hook helpers only cost
a little at start-up, and are reported once a file, as is a doubled import.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import pairwise

from npumigrate.frameworks.names import NPU_INIT
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.scopes import index_in

PHASE = Phase.REPAIR
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

optimizer = npu_distributed_optimizer_wrapper(npu_distributed_optimizer_wrapper(tf.train.AdamOptimizer()))
"""

_AVERAGERS = frozenset(
    f"npu_bridge.{name}"
    for name in """
    npu_distributed_optimizer_wrapper npu_tf_optimizer npu_keras_optimizer NPUDistributedOptimizer
    KerasDistributeOptimizer
    """.split()  # noqa: SIM905
)
_HARMLESS = frozenset(
    f"npu_bridge.{name}"
    for name in ("npu_config_proto", "npu_run_config_init", "npu_hooks_append", "npu_callbacks_append")
)
_TWICE = "This optimizer averages its gradients over the devices already, and a second wrapper sends them round again."


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if "npu_" not in module.source.text and "Distribute" not in module.source.text:
        return
    for call in module.calls_to(_AVERAGERS):
        inner = _only_argument(call)
        if inner is None or not all((value.name or "")[:-2] in _AVERAGERS for value in module.values(inner)):
            continue
        if _is_same_call(module, call, inner) and (fix := _unwrapped(module, call, inner)):
            yield Finding(call, f"{_TWICE} One is removed.", fix)
        else:
            yield Finding(call, f"{_TWICE} Keep one.", advice=True)
    for call in module.calls_to(_HARMLESS):
        if _is_same_call(module, call, _only_argument(call)):
            yield Finding(call, "This helper is wrapped around itself. One call is enough.", advice=True)
            break
    stars = [alias for alias in module.index.star_imports if module.import_target(alias) == f"{NPU_INIT}.*"]
    for first, second in pairwise(map(module.statement, stars)):
        block = module.block_of(first)
        if block[index_in(block, first) + 1 :][:1] == [second]:
            yield Finding(second, "This import repeats the one above. One is enough.", advice=True)
            break


def _is_same_call(module: Module, call: ast.Call, inner: ast.expr | None) -> bool:
    return isinstance(inner, ast.Call) and module.resolve(inner.func) == module.resolve(call.func)


def _only_argument(call: ast.Call) -> ast.expr | None:
    given = [*call.args, *(item.value for item in call.keywords)]
    return given[0] if len(given) == 1 else None


def _unwrapped(module: Module, call: ast.Call, inner: ast.expr) -> Fix | None:
    """None if a comment would be lost."""
    source = module.source
    (start, end), (inner_start, inner_end) = source.span(call), source.span(inner)
    if "#" in source.text[start:inner_start] + source.text[inner_end:end]:
        return None
    return Fix(module).replace_span(start, inner_start, "").replace_span(inner_end, end, "")
