"""Branches that choose between an NPU and another device."""

from __future__ import annotations

import ast
import re

from npumigrate.frameworks.configs.state import has_npu_code
from npumigrate.frameworks.devices import DEVICE_WORDS, NPU_WORDS, OTHER_DEVICE_WORDS, condition_words
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.module import Module
from npumigrate.semantics.signatures import dotted, last_name

# Matches npu_ops and NPURunConfig, but not input.
_NPU_IN_NAME = re.compile(r"(?i)(?<![a-z])npu")
_FALSE_VALUES = (False, None, "False", "false", "0")


def is_for_another_device(module: Module, node: ast.AST) -> bool:
    """Returns whether a migrated file reaches a node only when it is told not to use the NPU.

    That is true of the last line here:

        if FLAGS.chip == "npu":
            sess = tf.Session(config=npu_config_proto())
        else:
            sess = tf.Session()
    """
    is_excluded = any(_excludes_npu(module, branch, side) for branch, side in module.branches(node))
    return is_excluded and has_npu_code(module)


def depends_on_the_device(module: Module, node: ast.AST) -> bool:
    """Recognises `if not use_npu: ...` and `if use_gpu: ... else: ...` around a node, also before the migration.

    Once the file has NPU code, such a branch may count as one for other devices. So it must not block the first run.
    """
    for branch, _ in module.branches(node):
        words = condition_words(branch.test)
        if words & NPU_WORDS or (words & DEVICE_WORDS and branch.orelse):
            return True
    return False


def _excludes_npu(module: Module, branch: ast.If | ast.IfExp, is_true_side: bool) -> bool:
    words = condition_words(branch.test)
    is_named_device = is_true_side != _is_negated(branch.test)
    if words & NPU_WORDS:
        return not is_named_device
    if not words & DEVICE_WORDS:
        return False
    if (branch, not is_true_side) in _sides_with_npu_code(module):
        return True
    return is_named_device and bool(words & OTHER_DEVICE_WORDS) and _is_also_compared_with_npu(module, branch.test)


@per_module
def _sides_with_npu_code(module: Module) -> set[tuple[ast.If | ast.IfExp, bool]]:
    """Returns each side of a condition that holds a name, an import or a one-word string with "npu" in it."""
    kinds = (ast.Name, ast.Attribute, ast.keyword, ast.alias, ast.Constant)
    nodes = [node for kind in kinds for node in module.nodes(kind) if _NPU_IN_NAME.search(_spelling(module, node))]
    return {side for node in nodes for side in module.branches(node)}


def _spelling(module: Module, node: ast.AST) -> str:
    if isinstance(node, ast.Constant):
        # "NpuOptimizer" and "/device:NPU:0" are code. A sentence for the user is not.
        return node.value if isinstance(node.value, str) and " " not in node.value else ""
    if isinstance(node, ast.alias):
        return module.import_target(node)
    if isinstance(node, ast.keyword):
        return node.arg or ""
    return last_name(node) or ""


def _is_also_compared_with_npu(module: Module, test: ast.expr) -> bool:
    """Returns True for `chip == "gpu"` in a file that also asks `chip == "npu"`."""
    return isinstance(test, ast.Compare) and dotted(test.left) in _names_compared_with_npu(module)


@per_module
def _names_compared_with_npu(module: Module) -> set[str]:
    tests = [test for test in module.nodes(ast.Compare) if condition_words(test) & NPU_WORDS]
    return {name for test in tests if (name := dotted(test.left))}


def _is_negated(test: ast.expr) -> bool:
    """Returns True for `not use_npu`, `chip != "npu"` and `use_npu == False`."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return not _is_negated(test.operand)
    if not isinstance(test, ast.Compare):
        return False
    right = test.comparators[0]
    is_compared_with_false = isinstance(right, ast.Constant) and right.value in _FALSE_VALUES
    return isinstance(test.ops[0], ast.NotEq | ast.NotIn | ast.IsNot) != is_compared_with_false
