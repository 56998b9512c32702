"""Reports two optimizers with loss scaling in one run. The NPU has one overflow flag, which each reads and clears."""

# Source: https://github.com/hicann/tensorflow, the guide's FAQ on overflow detection with several optimizers

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Module, Value

from .._fetches import fetched_together, train_ops_in, training_runs
from .managers import control_inputs


def check_shared_flag(module: Module) -> Iterator[Finding]:
    for run in training_runs(module):
        ops = fetched_together(module, run.fetches)
        if sum(not _waits_for_a_train_op(op) for op in ops) > 1:
            message = (
                "This run fetches several train ops. With loss scaling they share the NPU's one overflow flag, "
                "so the wrong steps are skipped. Run each in a call of its own."
            )
            yield Finding(run.call, message)


def _waits_for_a_train_op(op: Value) -> bool:
    """Whether a train op is made under `with tf.control_dependencies([another_train_op]):`."""
    items = [item for outer in op.module.ancestors(op.node) if isinstance(outer, ast.With) for item in outer.items]
    return any(train_ops_in(op.module, inputs) for item in items if (inputs := control_inputs(item)))
