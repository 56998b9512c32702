"""Replace functions that TensorFlow 1.15 no longer has.

Code from the 0.x releases calls names such as `tf.merge_summary` and `tf.mul`. They are replaced where the
replacement is exact, and reported otherwise. SciPy's image functions, such as `scipy.misc.imread`, become functions on
Pillow that give the same arrays. The table is `rules/compat/old_names.toml`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache

from npumigrate.frameworks.imports import uses_tensorflow
from npumigrate.frameworks.names import package_of
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument, dotted, last_name, may_hide

from ._conditions import is_guarded
from ._old_names import PACKAGES, OldName, old_names, short
from ._scipy_images import image_function, replaced_message
from ._uses import member_read, runs_with_tensorflow

# After deprecated-import, whose new imports decide what the names resolve to.
PHASE = Phase.REPAIR
ANY_FILE = True
EXAMPLE = """\
import tensorflow as tf

tf.scalar_summary("loss", tf.mul(loss, 2.0))
writer = tf.train.SummaryWriter(logdir)
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if not (module.imported_packages & PACKAGES or uses_tensorflow(module)):
        return
    reported: set[str] = set()
    for node, row in _old_uses(module):
        if row.snippet and runs_with_tensorflow(module):
            fix = Fix(module)
            fix.replace(node, image_function(fix, row, node))
            # The imread of scipy.ndimage had another name for its first parameter.
            if (call := module.call_of(node)) and (path := argument(call, "fname")):
                fix.name_argument(call, path, "name")
            yield Finding(node, replaced_message(row.old), fix)
        elif _has_exact_replacement(module, node, row):
            yield Finding(node, f"{short(row.old)} is now {short(row.new or '')}.", _replacement(module, node, row))
        elif row.old not in reported:
            reported.add(row.old)
            yield Finding(node, row.advice(row.old), advice=not uses_tensorflow(module))


def _old_uses(module: Module) -> Iterator[tuple[ast.Attribute, OldName]]:
    last_words = _last_words()
    for node in module.nodes(ast.Attribute):
        if node.attr not in last_words or not isinstance(node.ctx, ast.Load):
            continue
        row = old_names().get(module.resolve(node) or "")
        if row is None or is_guarded(module, node) or _is_imported_under_the_old_name(module, node, row):
            continue
        has_longer_row = f"{row.old}.{member_read(module, node)}" in old_names()
        if not has_longer_row:
            yield node, row


@cache
def _last_words() -> frozenset[str]:
    return frozenset(name.rpartition(".")[2] for name in old_names() if "." in name)


def _is_imported_under_the_old_name(module: Module, node: ast.Attribute, row: OldName) -> bool:
    """Whether the fault is in an import, which deprecated-import fixes or reports."""
    if isinstance(node.value, ast.Name) and module.resolve(node.value) in old_names():
        return True
    return row.new is None and any(module.import_target(alias).startswith(row.old) for alias in module.nodes(ast.alias))


def _has_exact_replacement(module: Module, node: ast.Attribute, row: OldName) -> bool:
    if row.new is None or (row.only and member_read(module, node) not in row.only):
        return False
    call = module.call_of(node)
    if call is None or not row.keywords:
        return True
    if may_hide(call) or not row.takes_positional(len(call.args)):
        return False
    is_summary = "name" in row.keywords.values()
    return not (is_summary and _has_old_summary_arguments(module, call))


def _has_old_summary_arguments(module: Module, call: ast.Call) -> bool:
    """Whether a summary is given a list of tags, or an op name beside its tag. The new ones take neither."""
    tags = argument(call, "tags", 0)
    if tags and any(isinstance(value.node, ast.List | ast.Tuple | ast.ListComp) for value in module.values(tags)):
        return True
    return argument(call, "name") is not None


def _replacement(module: Module, node: ast.Attribute, row: OldName) -> Fix:
    fix = Fix(module)
    fix.replace(node, _spell(module, fix, row.new or "", node))
    if call := module.call_of(node):
        for item in call.keywords:
            if item.arg in row.keywords:
                fix.name_argument(call, item.value, row.keywords[item.arg])
    return fix


def _spell(module: Module, fix: Fix, new: str, old: ast.Attribute) -> str:
    """Returns the new name, starting as the old one does where that works, and else with an import."""
    package, _, name = new.rpartition(".")
    is_private, is_contrib = ".python." in new, ".contrib." in new
    # `import scipy.misc` does not load scipy.special, and compat.v1 has no contrib.
    if package_of(new) != "tensorflow" or (is_contrib and _uses_compat_v1(module)):
        return fix.member(package, name, old)
    if shared := _shared_start(module, old, new):
        start, rest = shared
        if not (is_private and "." in rest):
            return f"{start}.{rest}"
    if is_private or is_contrib:
        return fix.member(package, name, old)
    return fix.tensorflow(old) + new.removeprefix("tensorflow")


def _shared_start(module: Module, old: ast.expr, new: str) -> tuple[str, str] | None:
    """Returns ("tf.nn", "static_rnn") for `tf.nn.rnn` and the new name tensorflow.nn.static_rnn."""
    while isinstance(old, ast.Attribute):
        old = old.value
        written, name = dotted(old), module.resolve(old)
        if written and name and new.startswith(f"{name}."):
            return written, new.removeprefix(f"{name}.")
    return None


def _uses_compat_v1(module: Module) -> bool:
    if any("compat.v1" in module.import_target(alias) for alias in module.nodes(ast.alias)):
        return True
    return any(isinstance(node, ast.Attribute) and last_name(node.value) == "compat" for node in reads_of(module, "v1"))
