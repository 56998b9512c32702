"""Use the NPU's fused GELU, with `--npu-ops`.

One op replaces the eight or so of `0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3)))`. It needs the flag
because it rounds differently, and works only with npu_bridge.

The formula is recognised by its algebra, in any order or grouping, and never by a function's name. The `erf` and
sigmoid forms compute other values, and are left alone.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/estimator/npu_unary_ops.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.mentions import readers
from npumigrate.semantics.scopes import start_of

from .._npu_ops import FLAG, runs_on_npu
from .formulas import Gelu, tanh_gelus

PHASE = Phase.MAIN
EXAMPLE_SETTINGS = Settings(npu_ops=True)
EXAMPLE = """\
import numpy as np
import tensorflow as tf


def gelu(x):
    cdf = 0.5 * (1.0 + tf.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * tf.pow(x, 3))))
    return x * cdf
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for gelu in tanh_gelus(module):
        if not runs_on_npu(module, gelu.node):
            continue
        if settings.npu_ops:
            yield Finding(gelu.node, "This GELU is now the NPU's fused op.", _replacement(module, gelu))
        else:
            message = f"The NPU has one op for this GELU, which rounds differently. {FLAG} uses it."
            yield Finding(gelu.node, message, opt_in=FLAG)


def _replacement(module: Module, gelu: Gelu) -> Fix:
    """Also removes the variables that only the formula read."""
    fix = Fix(module)
    fix.replace(gelu.node, f"{fix.npu('npu_unary_ops', gelu.node)}.gelu({gelu.variable})")
    removed: set[ast.AST] = {gelu.node}
    for target in sorted(gelu.parts, key=start_of, reverse=True):
        if all(removed.intersection(module.ancestors(read)) for read in readers(module, target.id, target)):
            statement = module.statement(target)
            removed.add(statement)
            fix.remove(statement)
    return fix
