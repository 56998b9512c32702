"""Report calls whose arguments are those of TensorFlow 0.x.

Release 1.0 moved the axis of `tf.concat` and `tf.split` to the end, made the cross-entropy functions take keywords
only, and renamed some. The old forms fail on 1.15. They are reported and not changed, since code this old
usually has more that a person must look at.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.signatures import argument

from ._conditions import is_guarded, is_inside_an_if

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
    for call, message in (*_axes_given_first(module), *_positional_logits(module), *_old_lists(module)):
        if not _is_fallback(module, call):
            yield Finding(call, message, advice=is_inside_an_if(module, call))


def _axes_given_first(module: Module) -> Iterator[tuple[ast.Call, str]]:
    for name, (keyword, form) in _AXIS_FIRST.items():
        for call in module.calls_to({f"tensorflow.{name}"}):
            if argument(call, keyword) or (len(call.args) > 1 and _is_integer(module, call.args[0])):
                yield call, f"tf.{name} took its axis first only before TensorFlow 1.0. Write {form}."


def _positional_logits(module: Module) -> Iterator[tuple[ast.Call, str]]:
    remedy = "Write labels=... and logits=...; the old order had the logits first."
    for name in _CROSS_ENTROPIES:
        for call in module.calls_to({f"tensorflow.nn.{name}"}):
            first = argument(call, "_sentinel", 0)
            is_positional = first is not None and not isinstance(first, ast.Constant)
            if is_positional or argument(call, "targets"):
                yield call, f"On TensorFlow 1.15, tf.nn.{name} takes only keywords. {remedy}"


def _old_lists(module: Module) -> Iterator[tuple[ast.Call, str]]:
    for name, (keyword, position, remedy) in _LISTS.items():
        for call in module.calls_to({f"tensorflow.{name}"}):
            given = argument(call, keyword, position)
            # tf.reverse still takes a list, but of numbers.
            if isinstance(given, ast.List | ast.Tuple) and (name != "reverse" or _holds_a_bool(given)):
                yield call, f"tf.{name} took this list only before TensorFlow 1.0. {remedy}"


def _is_fallback(module: Module, call: ast.Call) -> bool:
    """Whether the code is written for old and new releases, and tries one form after the other."""
    return is_guarded(module, call) or any(isinstance(outer, ast.ExceptHandler) for outer in module.ancestors(call))


def _holds_a_bool(items: ast.expr) -> bool:
    return any(isinstance(node, ast.Constant) and isinstance(node.value, bool) for node in ast.walk(items))


def _is_integer(module: Module, node: ast.expr) -> bool:
    for value in module.values(node):
        literal = value.node.operand if isinstance(value.node, ast.UnaryOp) else value.node
        if not isinstance(literal, ast.Constant) or type(literal.value) is not int:
            return False
    return True
