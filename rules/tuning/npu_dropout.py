"""Use the NPU's own dropout, with `--npu-ops`.

`npu_ops.dropout` is the form that Huawei recommends for speed. It draws other masks than TensorFlow's, so seeded
results change, and it computes nothing on a machine without an NPU; hence the flag. It takes the share of values to
keep, so `rate=r` becomes `keep_prob=1.0 - r`.

Only calls of `tf.nn.dropout` are changed, and not those inside an input pipeline, which runs on the CPU. For the
dropout of layers, slim and Keras, import `npu_convert_dropout` from `npu_bridge.estimator.npu`.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/estimator/npu_ops.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.signatures import argument, last_name, may_hide

from ._npu_ops import FLAG, is_on_device, rate_to_keep_prob

PHASE = Phase.MAIN
EXAMPLE_SETTINGS = Settings(npu_ops=True)
EXAMPLE = """\
import tensorflow as tf

hidden = tf.nn.dropout(hidden, keep_prob)
output = tf.nn.dropout(output, rate=0.1)
"""

_DROPOUTS = frozenset(("tensorflow.nn.dropout", "tensorflow.python.ops.nn_ops.dropout"))


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if "dropout" not in module.source.text:
        return
    for call in module.calls_to(_DROPOUTS):
        if not is_on_device(module, call):
            continue
        obstacle = _obstacle(module, call)
        if not settings.npu_ops and not obstacle:
            message = f"The NPU has a dropout of its own, which draws other masks. {FLAG} uses it throughout this file."
            yield Finding(call, message, opt_in=FLAG)
            return
        if settings.npu_ops and obstacle:
            yield Finding(call, f"This dropout stays TensorFlow's, because {obstacle}.", advice=True)
        elif settings.npu_ops:
            yield Finding(call, "Dropout is now the NPU's own, which draws other masks.", _replaced(module, call))


def _obstacle(module: Module, call: ast.Call) -> str | None:
    kept, rate = argument(call, "keep_prob", 1), argument(call, "rate")
    if may_hide(call, 5) or len(call.args) > 5 or (kept is None) == (rate is None):
        return "it cannot be seen whether it gets keep_prob or rate"
    if any(value.is_none for value in module.values(rate or kept or call)):
        return "its share may be None"
    tensor = argument(call, "x", 0)
    made = [value.node for value in module.values(tensor) if value.name] if tensor else []
    if any(last_name(part) in ("float64", "double") for node in made for part in _arguments(node)):
        return "the NPU's takes only float16 and float32"
    return None


def _arguments(node: ast.AST) -> list[ast.expr]:
    return [*node.args, *(item.value for item in node.keywords)] if isinstance(node, ast.Call) else []


def _replaced(module: Module, call: ast.Call) -> Fix:
    fix = Fix(module)
    fix.replace(call.func, f"{fix.npu('npu_ops', call)}.dropout")
    rate = argument(call, "rate")
    return rate_to_keep_prob(fix, call, rate) if rate else fix
