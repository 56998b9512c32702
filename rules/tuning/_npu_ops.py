"""What the rules about the NPU's own ops share."""

from __future__ import annotations

import ast

from npumigrate.frameworks import eager
from npumigrate.frameworks.datasets import in_pipeline
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.rule_api import Fix, Module, per_module
from npumigrate.semantics.mentions import relatives

FLAG = "--npu-ops"

_BINDS_TIGHTLY = (ast.Name, ast.Attribute, ast.Constant, ast.Call, ast.Subscript)


def is_on_device(module: Module, node: ast.AST) -> bool:
    """False where an op may run on the CPU, on a GPU or eagerly."""
    return not (is_for_another_device(module, node) or in_pipeline(module, node) or _may_run_eagerly(module))


@per_module
def _may_run_eagerly(module: Module) -> bool:
    if any(map(eager.eager_switches, relatives(module))):
        return True
    has_signs = any(any(eager.implied_signs(other)) for other in relatives(module))
    return has_signs and not any(map(eager.builds_graph, relatives(module)))


def rate_to_keep_prob(fix: Fix, call: ast.Call, rate: ast.expr) -> Fix:
    """`rate=r` becomes `keep_prob=1.0 - r`: a float, also where the rate is the integer 0."""
    opening, closing = ("1.0 - ", "") if isinstance(rate, _BINDS_TIGHTLY) else ("1.0 - (", ")")
    return fix.name_argument(call, rate, "keep_prob").wrap(rate, opening, closing)
