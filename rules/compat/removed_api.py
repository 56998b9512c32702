"""Replace functions that TensorFlow 1.15 no longer has.

Code from the 0.x releases calls names such as `tf.merge_summary` and `tf.mul`. They are replaced where the
replacement is exact, and reported otherwise, as are SciPy's image functions. The table is `rules/old_names.toml`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache

from npumigrate.frameworks.imports import uses_tensorflow
from npumigrate.frameworks.names import package_of
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.signatures import argument, dotted, may_hide

from ._old_names import PACKAGES, OldName, is_guarded, old_names, short

PHASE = Phase.NORMALISE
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
    for node in module.nodes(ast.Attribute):
        if node.attr not in _last_words() or not isinstance(node.ctx, ast.Load):
            continue
        entry = old_names().get(module.resolve(node) or "")
        if entry is None or is_guarded(module, node) or _is_imported_under_the_old_name(module, node, entry):
            continue
        finding = _replace(module, node, entry)
        if finding and (finding.fix or entry.old not in reported):
            yield finding
            reported.update(() if finding.fix else [entry.old])


@cache
def _last_words() -> frozenset[str]:
    return frozenset(name.rpartition(".")[2] for name in old_names() if "." in name)


def _is_imported_under_the_old_name(module: Module, node: ast.Attribute, entry: OldName) -> bool:
    """Then the import is what deprecated-import mends or reports."""
    owner = old_names().get(module.resolve(node.value) or "")
    is_imported = any(module.import_target(alias).startswith(entry.old) for alias in module.nodes(ast.alias))
    return (owner is not None and isinstance(node.value, ast.Name)) or (is_imported and entry.new is None)


def _replace(module: Module, node: ast.Attribute, entry: OldName) -> Finding | None:
    outer = module.parent(node)
    member = outer.attr if isinstance(outer, ast.Attribute) else None
    if f"{entry.old}.{member}" in old_names():
        return None
    call = outer if isinstance(outer, ast.Call) and outer.func is node else None
    if entry.new is None or (entry.only and member not in entry.only) or (call and not _fits(module, call, entry)):
        return Finding(node, entry.advice(entry.old), advice=not uses_tensorflow(module))
    fix = Fix(module)
    owner, rest = _common_owner(module, node, entry.new)
    if owner and not (".python." in entry.new and "." in rest):
        fix.replace(node, f"{dotted(owner)}.{rest}")
    elif package_of(entry.new) == "tensorflow" and ".python." not in entry.new and ".contrib." not in entry.new:
        fix.replace(node, fix.tensorflow(node) + entry.new.removeprefix("tensorflow"))
    else:
        package, _, name = entry.new.rpartition(".")
        fix.replace(node, fix.member(package, name, node))
    for item in call.keywords if call else ():
        if call and item.arg in entry.keywords:
            fix.name_argument(call, item.value, entry.keywords[item.arg])
    return Finding(node, f"{short(entry.old)} is now {short(entry.new)}.", fix)


def _common_owner(module: Module, node: ast.expr, new: str) -> tuple[ast.expr | None, str]:
    """The longest part of `tf.train.X` that the new name is below, and the rest of the new name."""
    while isinstance(node, ast.Attribute) and dotted(node):
        node = node.value
        name = module.resolve(node) or "?"
        # `import scipy.misc` does not load scipy.special, and compat.v1 has no contrib.
        is_loaded = package_of(new) == "tensorflow" and not (".contrib." in new and "compat.v1" in module.source.text)
        if new.startswith(f"{name}.") and is_loaded:
            return node, new.removeprefix(f"{name}.")
    return None, ""


def _fits(module: Module, call: ast.Call, entry: OldName) -> bool:
    if entry.keywords and (may_hide(call) or len(call.args) > (entry.most_positional or len(call.args))):
        return False
    if "name" not in entry.keywords.values():
        return True
    # The old summaries took a list of tags, and an op name beside the tag.
    tag = argument(call, "tags", 0)
    is_list = tag and any(isinstance(value.node, ast.List | ast.Tuple | ast.ListComp) for value in module.values(tag))
    return not is_list and not argument(call, "name")
