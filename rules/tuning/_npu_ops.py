"""What the rules about the NPU's own ops share."""

from __future__ import annotations

import ast

from npumigrate.frameworks import eager
from npumigrate.frameworks.datasets import in_pipeline
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.rule_api import Module, per_module

FLAG = "--npu-ops"


def runs_on_npu(module: Module, node: ast.AST) -> bool:
    """Returns False where an op may run on a GPU, in an input pipeline or eagerly."""
    return not (is_for_another_device(module, node) or in_pipeline(module, node) or _may_run_eagerly(module))


@per_module
def _may_run_eagerly(module: Module) -> bool:
    files = module.program.related
    if any(eager.eager_switches(file) for file in files):
        return True
    looks_eager = any(any(eager.implied_signs(file)) for file in files)
    return looks_eager and not any(eager.builds_graph(file) for file in files)
