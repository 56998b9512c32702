"""Code that is written for a job of several NPUs."""

from __future__ import annotations

import ast

from npumigrate.frameworks.npu_names import AVERAGING_OPTIMIZERS, CACHED_RANKS, COLLECTIVES, HCCL_RANKS
from npumigrate.semantics.module import Module, per_module


@per_module
def hccl_calls(module: Module) -> list[ast.Call]:
    """Returns the calls that ask for a rank, average gradients, or exchange tensors between ranks."""
    if module.imported_packages.isdisjoint(("npu_bridge", "hccl")):
        return []
    return module.calls_to(CACHED_RANKS | HCCL_RANKS | AVERAGING_OPTIMIZERS | COLLECTIVES)


def averaging_optimizers(module: Module) -> list[ast.Call]:
    return [call for call in hccl_calls(module) if module.is_surely(call.func, AVERAGING_OPTIMIZERS)]
