"""Training through ScipyOptimizerInterface, where SciPy changes the weights and the graph has no update op.

One evaluation of the loss and its gradient is a training step. The weights are fed, and assigned only at the end.
"""

from __future__ import annotations

from typing import Any

from npumigrate.simulator import stopping
from npumigrate.simulator.graphs import external_gradients
from npumigrate.simulator.patching import after_import, wrap

_MODULES = (
    "tensorflow.contrib.opt.python.training.external_optimizer",
    "npumigrate.simulator.tf2_shim.external_optimizer",
)


def install() -> None:
    for name in _MODULES:
        after_import(name, lambda module: wrap(module.ScipyOptimizerInterface, "_minimize", _minimize))


def _minimize(original: Any, optimizer: Any, initial_val: Any, loss_grad_func: Any, **kwargs: Any) -> Any:
    """At the step limit, return the last weights that were evaluated, so that the rest of the script runs."""
    gradient = optimizer._packed_loss_grad
    external_gradients(gradient.graph).add(gradient.op)
    last = initial_val

    def evaluate(weights: Any) -> Any:
        nonlocal last
        result = loss_grad_func(weights)
        last = weights.copy()
        return result

    try:
        return original(optimizer, initial_val=initial_val, loss_grad_func=evaluate, **kwargs)
    except stopping.StepsDone:
        return last
