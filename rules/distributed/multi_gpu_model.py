"""Replace Keras's `multi_gpu_model(model, ...)` with the model itself.

It raises an error on a machine with no GPU. The model then trains on whole batches on one NPU: batch normalization sees
the whole batch instead of a slice, and saved weights have the layout of the plain model.

A call that depends on the number of GPUs, or stands in a `try`, is only reported, since the script can skip it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.keras.calls import keras_path
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.call_graph import is_conditional
from npumigrate.semantics.mentions import reads_of, words_in
from npumigrate.semantics.signatures import argument, dotted

PHASE = Phase.MAIN
SKIPS_OTHER_DEVICES = True
EXAMPLE = """\
from tensorflow.keras.utils import multi_gpu_model


def spread(model):
    return multi_gpu_model(model, gpus=4)
"""

_FAILS = "multi_gpu_model fails on a machine with no GPU"
_GPU_COUNT_WORDS = frozenset(("gpu", "gpus", "ngpu", "ngpus", "multi", "parallel"))


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for callee in reads_of(module, "multi_gpu_model"):
        call = module.call_of(callee)
        if call is None:
            continue
        if keras_path(module.resolve(callee) or ""):
            yield _finding(module, call)


def _finding(module: Module, call: ast.Call) -> Finding:
    if _can_be_skipped(module, call):
        return Finding(call, f"{_FAILS}. Run with settings that go on without it.", advice=True)
    model = argument(call, "model", 0)
    if model is None:
        return Finding(call, f"{_FAILS}. Use the model itself.", advice=is_conditional(module, call))
    fix = Fix(module)
    statement = module.parent(call)
    # `model = multi_gpu_model(model)` would become `model = model`.
    if isinstance(statement, ast.Assign) and [dotted(name) for name in statement.targets] == [dotted(model) or ""]:
        fix.remove(statement)
    else:
        fix.unwrap(call, model)
    message = f"{_FAILS}, so the model is used as it is. Weights saved from the parallel model have another layout."
    return Finding(call, message, fix, shown=True)


def _can_be_skipped(module: Module, call: ast.Call) -> bool:
    """Whether a call stands in a `try`, or under a test of the number of GPUs."""
    count = argument(call, "gpus", 1)
    if any(_tests_the_gpu_count(branch.test, count) for branch, _ in module.branches(call)):
        return True
    return any(isinstance(node, ast.Try) and node.handlers for node in module.ancestors(call))


def _tests_the_gpu_count(test: ast.expr, count: ast.expr | None) -> bool:
    """Recognises `if args.num_gpus > 1`, and `if n > 1` around a call with `gpus=n`."""
    if words_in(ast.unparse(test)) & _GPU_COUNT_WORDS:
        return True
    if count is None or isinstance(count, ast.Constant):
        return False
    return ast.dump(count) in map(ast.dump, ast.walk(test))
