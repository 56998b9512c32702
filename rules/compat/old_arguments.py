"""Report calls whose arguments are those of TensorFlow 0.x.

Release 1.0 moved the axis of `tf.concat` and `tf.split` to the end, made the cross-entropy functions take keywords
only, and renamed some. The old forms fail on 1.15. They are reported and not changed, since code this old
usually has more that a person must look at.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.mentions import is_conditional
from npumigrate.semantics.signatures import argument

from ._old_names import is_guarded

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf

both = tf.concat(1, [left, right])
steps = tf.split(0, 28, rows)
loss = tf.nn.softmax_cross_entropy_with_logits(logits, labels)
"""

_AXIS_FIRST = {
    "concat": ("concat_dim", "tf.concat(values, axis)"),
    "split": ("split_dim", "tf.split(value, num_or_size_splits, axis)"),
}
_LISTS = {
    "reverse": ("dims", 1, "List the numbers of the axes to reverse."),
    "zeros_initializer": ("shape", 0, "Write tf.zeros(shape), or give the shape to the variable."),
    "ones_initializer": ("shape", 0, "Write tf.ones(shape), or give the shape to the variable."),
}
_CROSS_ENTROPIES = (
    "softmax_cross_entropy_with_logits",
    "sparse_softmax_cross_entropy_with_logits",
    "sigmoid_cross_entropy_with_logits",
)


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for name, (keyword, form) in _AXIS_FIRST.items():
        for call in _calls(module, f"tensorflow.{name}"):
            is_old = argument(call, keyword) or (len(call.args) > 1 and _is_number(module, call.args[0]))
            if is_old and not _is_fallback(module, call):
                yield Finding(
                    call,
                    f"tf.{name} took its axis first only before TensorFlow 1.0. Write {form}.",
                    advice=is_conditional(module, call),
                )
    for name in _CROSS_ENTROPIES:
        for call in _calls(module, f"tensorflow.nn.{name}"):
            first = argument(call, "_sentinel", 0)
            is_positional = first is not None and not isinstance(first, ast.Constant)
            if (is_positional or argument(call, "targets")) and not _is_fallback(module, call):
                remedy = "Write labels=... and logits=...; the old order had the logits first."
                yield Finding(
                    call,
                    f"On TensorFlow 1.15, tf.nn.{name} takes only keywords. {remedy}",
                    advice=is_conditional(module, call),
                )
    for name, (keyword, position, remedy) in _LISTS.items():
        for call in _calls(module, f"tensorflow.{name}"):
            given = argument(call, keyword, position)
            if not isinstance(given, ast.List | ast.Tuple) or _is_fallback(module, call):
                continue
            if name != "reverse" or re.search("True|False", module.source.code(given)):
                message = f"tf.{name} took this list only before TensorFlow 1.0. {remedy}"
                yield Finding(call, message, advice=is_conditional(module, call))


def _is_fallback(module: Module, call: ast.Call) -> bool:
    """Code for both old and new releases tries one form, and then the other."""
    return is_guarded(module, call) or any(isinstance(outer, ast.ExceptHandler) for outer in module.ancestors(call))


def _calls(module: Module, name: str) -> list[ast.Call]:
    return module.calls_to({name}) if name.rpartition(".")[2] in module.source.text else []


def _is_number(module: Module, node: ast.expr) -> bool:
    origins = (value.node for value in module.values(node))
    literals = (origin.operand if isinstance(origin, ast.UnaryOp) else origin for origin in origins)
    return all(isinstance(item, ast.Constant) and type(item.value) is int for item in literals)
