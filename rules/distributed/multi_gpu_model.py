"""Replace Keras's `multi_gpu_model(model, ...)` with the model itself.

It raises an error on a machine with no GPU. The model then trains on whole batches on one NPU: batch normalization sees
the whole batch instead of a slice, and saved weights have the layout of the plain model.

A call that depends on the number of GPUs, or stands in a `try`, is left for the script to skip, and reported.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.keras.calls import keras_path
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.mentions import reads_of, words_in
from npumigrate.semantics.signatures import argument, dotted

PHASE = Phase.MAIN
EXAMPLE = """\
from tensorflow.keras.utils import multi_gpu_model


def spread(model):
    return multi_gpu_model(model, gpus=4)
"""

_FAILS = "multi_gpu_model fails on a machine with no GPU"


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for callee in reads_of(module, "multi_gpu_model") if "multi_gpu_model" in module.source.text else ():
        call = module.parent(callee)
        is_call = isinstance(call, ast.Call) and call.func is callee
        if is_call and keras_path(module.resolve(callee) or "") and not is_for_another_device(module, call):
            assert isinstance(call, ast.Call)
            yield _finding(module, call)


def _can_be_skipped(module: Module, call: ast.Call) -> bool:
    count = argument(call, "gpus", 1)
    for branch, _ in module.branches(call):
        test = module.source.code(branch.test)
        is_counted = count is not None and not isinstance(count, ast.Constant) and module.source.code(count) in test
        if is_counted or words_in(test) & {"gpu", "gpus", "ngpu", "ngpus", "multi", "parallel"}:
            return True
    return any(isinstance(node, ast.Try) and node.handlers for node in module.ancestors(call))


def _finding(module: Module, call: ast.Call) -> Finding:
    if _can_be_skipped(module, call):
        return Finding(call, f"{_FAILS}. Run with settings that go on without it.", advice=True)
    model = argument(call, "model", 0)
    if model is None:
        return Finding(call, f"{_FAILS}. Use the model itself.")
    start, end = module.source.span(call)
    inner_start, inner_end = module.source.span(model)
    is_plain = isinstance(model, ast.Name | ast.Attribute | ast.Call | ast.Subscript)
    opening, closing = ("", "") if is_plain and model.lineno == model.end_lineno else "()"
    fix = Fix(module).replace_span(start, inner_start, opening).replace_span(inner_end, end, closing)
    statement = module.parent(call)
    if isinstance(statement, ast.Assign) and [dotted(name) for name in statement.targets] == [dotted(model) or ""]:
        fix = Fix(module).remove(statement)
    message = f"{_FAILS}, so the model is used as it is. Weights saved from the parallel model have another layout."
    return Finding(call, message, fix, shown=True)
