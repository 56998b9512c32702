"""Undo the harm of running Huawei's converter twice.

That converter wraps again what it has wrapped before. An optimizer that is wrapped twice for several devices averages
its gradients twice in each step, so the outer wrapper is removed. Doubled config and hook helpers only cost
a little at start-up, and are reported once a file, as is a doubled import.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import pairwise

from npumigrate.frameworks.configs.origins import is_made_by
from npumigrate.frameworks.configs.usage import all_arguments
from npumigrate.frameworks.names import NPU_INIT
from npumigrate.frameworks.npu_names import AVERAGING_OPTIMIZERS, CONFIG_HELPER, LIST_HELPERS, RUN_CONFIG_HELPER
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, Value
from npumigrate.semantics.scopes import index_in

PHASE = Phase.REPAIR
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

optimizer = npu_distributed_optimizer_wrapper(npu_distributed_optimizer_wrapper(tf.train.AdamOptimizer()))
"""

# A second call of one of these changes nothing.
_HARMLESS = frozenset((CONFIG_HELPER, RUN_CONFIG_HELPER, *LIST_HELPERS))
_TWICE = "This optimizer averages its gradients over the devices already, and a second wrapper does that again."


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    yield from _doubled_optimizers(module)
    yield from _first_doubled_helper(module)
    yield from _first_doubled_import(module)


def _doubled_optimizers(module: Module) -> Iterator[Finding]:
    for call in module.calls_to(AVERAGING_OPTIMIZERS):
        inner = _only_argument(call)
        if inner is None or not all(map(_averages_gradients, module.values(inner))):
            continue
        if _wraps_itself(module, call):
            yield Finding(call, f"{_TWICE} One is removed.", Fix(module).unwrap(call, inner))
        else:
            yield Finding(call, f"{_TWICE} Keep one.", advice=True)


def _averages_gradients(optimizer: Value) -> bool:
    return any(is_made_by(optimizer, wrapper) for wrapper in AVERAGING_OPTIMIZERS)


def _first_doubled_helper(module: Module) -> Iterator[Finding]:
    for call in module.calls_to(_HARMLESS):
        if _wraps_itself(module, call):
            yield Finding(call, "This helper is wrapped around itself. One call is enough.", advice=True)
            return


def _first_doubled_import(module: Module) -> Iterator[Finding]:
    stars = [alias for alias in module.index.star_imports if module.import_target(alias) == f"{NPU_INIT}.*"]
    for first, second in pairwise(map(module.statement, stars)):
        block = module.block_of(first)
        if module.block_of(second) is block and index_in(block, second) == index_in(block, first) + 1:
            yield Finding(second, "This import repeats the one above. One is enough.", advice=True)
            return


def _wraps_itself(module: Module, call: ast.Call) -> bool:
    """Returns True for `f(f(x))`."""
    inner = _only_argument(call)
    return isinstance(inner, ast.Call) and module.resolve(inner.func) == module.resolve(call.func)


def _only_argument(call: ast.Call) -> ast.expr | None:
    given = all_arguments(call)
    return given[0] if len(given) == 1 else None
