"""Let optimizers and moving averages make their variables in a scope that reuses variables.

Before TensorFlow 1.0 they ignored the scope. On 1.15, Adam fails after `tf.get_variable_scope().reuse_variables()`,
and so does a moving average in a network that is built twice. This is converted in programs with other 0.x code.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.training.ops import train_ops
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, Snippet
from npumigrate.semantics.signatures import last_name

from ._old_calls import is_from_version_0

PHASE = Phase.REPAIR
EXAMPLE = """\
import tensorflow as tf

real = discriminator(images)
tf.get_variable_scope().reuse_variables()
fake = discriminator(samples)
step = tf.train.AdamOptimizer().minimize(tf.sub(fake, real))
"""

_SCOPES = ("variable_scope", "variable_op_scope")
_CURRENT_SCOPE_REUSES = "tensorflow.get_variable_scope().reuse_variables"
_AVERAGING = "tensorflow.train.ExponentialMovingAverage().apply"


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    averages = list(module.calls_to({_AVERAGING}))
    steps = [train_op.call for train_op in train_ops(module)]
    if not (averages or steps):
        return
    files = list(dict.fromkeys([module, *module.program.imported, *module.program.importers]))
    reuses = [(file, call) for file in files for call in file.calls_named("reuse_variables")]
    if not (reuses and any(map(_is_old, files))):
        return
    if not any(_is_never_ended(file, call) for file, call in reuses):
        steps = []
    for call in (*averages, *steps):
        if not _is_converted(module, call):
            fix = Fix(module)
            helper = fix.define(Snippet("old_reuse", "allow_new_variables"), call)
            fix.wrap(call, f"{helper}(lambda: ", ")")
            yield Finding(call, "This makes variables, which TensorFlow 1.15 refuses in a scope that reuses them.", fix)


def _is_old(module: Module) -> bool:
    # Release 0.12 replaced this function, and 1.15 still has it.
    return is_from_version_0(module) or bool(module.calls_to({"tensorflow.initialize_all_variables"}))


def _is_never_ended(module: Module, reuse: ast.Call) -> bool:
    """True for `tf.get_variable_scope().reuse_variables()` with no `with tf.variable_scope(...)` around it."""
    if module.resolve(reuse.func) != _CURRENT_SCOPE_REUSES:
        return False
    opened = [
        item.context_expr for outer in module.ancestors(reuse) if isinstance(outer, ast.With) for item in outer.items
    ]
    return not any(isinstance(call, ast.Call) and last_name(call.func) in _SCOPES for call in opened)


def _is_converted(module: Module, call: ast.Call) -> bool:
    return isinstance(module.parent(call), ast.Lambda)
