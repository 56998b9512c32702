"""Use the NPU's own dropout, with `--npu-ops`.

`npu_ops.dropout` is the form that Huawei recommends for speed. It needs the flag because its random masks differ from
TensorFlow's, so seeded results change, and because it computes nothing on a machine without an NPU. It takes the
probability of keeping a value, so `rate=r` becomes `keep_prob=1.0 - r`.

Calls of `tf.nn.dropout` are replaced. For the dropout of `tf.layers`, slim and Keras, a function below the imports
makes the library call the NPU's, in the whole process. Dropout with a `noise_shape` stays TensorFlow's, because the
NPU's cannot broadcast a mask. So does dropout inside an input pipeline, which runs on the CPU.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/estimator/npu_ops.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument, last_name, may_hide

from ._layer_dropout import check_layers
from ._npu_ops import FLAG, runs_on_npu

PHASE = Phase.MAIN
EXAMPLE_SETTINGS = Settings(npu_ops=True)
EXAMPLE = """\
import tensorflow as tf

hidden = tf.nn.dropout(hidden, keep_prob)
output = tf.nn.dropout(output, rate=0.1)
"""

DROPOUTS = frozenset(("tensorflow.nn.dropout", "tensorflow.python.ops.nn_ops.dropout"))
# x, keep_prob, noise_shape, seed and name. TensorFlow's sixth is `rate`, which the NPU's lacks.
_SHARED_PARAMETERS = 5


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if settings.npu_ops:
        yield from check_layers(module)
    if not reads_of(module, "dropout"):
        return
    for call in module.calls_to(DROPOUTS):
        if not runs_on_npu(module, call):
            continue
        reason = _reason_to_keep(module, call)
        if not settings.npu_ops and not reason:
            message = f"The NPU has a dropout of its own, which draws other masks. {FLAG} uses it throughout this file."
            yield Finding(call, message, opt_in=FLAG)
            return
        if settings.npu_ops and reason:
            yield Finding(call, f"This dropout stays TensorFlow's, because {reason}.", advice=True)
        elif settings.npu_ops:
            yield Finding(call, "Dropout is now the NPU's own, which draws other masks.", _replacement(module, call))


def _reason_to_keep(module: Module, call: ast.Call) -> str | None:
    keep_prob, rate = argument(call, "keep_prob", 1), argument(call, "rate")
    probability = keep_prob or rate
    has_unseen_arguments = may_hide(call, _SHARED_PARAMETERS) or len(call.args) > _SHARED_PARAMETERS
    if has_unseen_arguments or probability is None or (keep_prob and rate):
        return "it cannot be seen whether it gets keep_prob or rate"
    noise_shape = argument(call, "noise_shape", 2)
    if noise_shape and not _is_none(noise_shape):
        return "the NPU's cannot broadcast the mask of a noise_shape"
    if any(value.is_none for value in module.values(probability)):
        return "its keep_prob or rate may be None"
    tensor = argument(call, "x", 0)
    if tensor and _may_be_float64(module, tensor):
        return "the NPU's takes only float16 and float32"
    return None


def _is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def _may_be_float64(module: Module, tensor: ast.expr) -> bool:
    """Whether a tensor comes from a call such as `tf.cast(x, tf.float64)`."""
    for value in module.values(tensor):
        if value.name and isinstance(value.node, ast.Call):
            arguments = [*value.node.args, *(keyword.value for keyword in value.node.keywords)]
            if any(last_name(item) in ("float64", "double") for item in arguments):
                return True
    return False


def _replacement(module: Module, call: ast.Call) -> Fix:
    fix = Fix(module)
    fix.replace(call.func, f"{fix.npu('npu_ops', call)}.dropout")
    if rate := argument(call, "rate"):
        # With 1.0, the result is a float even where the rate is the integer 0.
        fix.name_argument(call, rate, "keep_prob").wrap(rate, "1.0 - ")
    return fix
