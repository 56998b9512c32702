"""Compare TensorFlow's version by its numbers. As text, "1.15" comes before "1.4".

A test that stops the script is converted. Any other is reported, because the other branch may compute something else.
"""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import last_name

from ._uses import uses_of

PHASE = Phase.REPAIR
EXAMPLE = """\
import tensorflow as tf

assert tf.__version__ >= "1.4", "This needs TensorFlow 1.4 or later."
"""

_ON_THE_DEVICE = "1.15.0"
_VERSIONS = ("tensorflow.__version__", "tensorflow.VERSION", "tensorflow.version.VERSION")
_ORDERINGS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    reads = [read for word in ("__version__", "VERSION") for read in reads_of(module, word)]
    uses = [use for read in reads for owner, use in uses_of(module, read) if owner is module]
    for version in dict.fromkeys(uses):
        test = module.parent(version)
        if not (isinstance(test, ast.Compare) and module.is_surely(version, _VERSIONS) and _is_misled(test, version)):
            continue
        problem = 'This compares versions as text, where "1.15" comes before "1.4".'
        if _stops_the_script(module, test):
            fix = Fix(module)
            fix.wrap(version, fix.member("distutils.version", "LooseVersion", version) + "(", ")")
            yield Finding(test, problem, fix)
        else:
            yield Finding(test, f"{problem} Compare them with distutils.version.LooseVersion.", advice=True)


def _is_misled(test: ast.Compare, version: ast.expr) -> bool:
    """Whether the device's version gives another answer as text than as numbers."""
    sides = [test.left, *test.comparators]
    for left, sign, right in zip(sides, test.ops, sides[1:], strict=False):
        texts = [_ON_THE_DEVICE if side is version else _literal_version(side) for side in (left, right)]
        compare = _ORDERINGS.get(type(sign))
        if compare and all(texts):
            numbers = [[int(number) for number in text.split(".")] for text in texts]
            if compare(*texts) != compare(*numbers):
                return True
    return False


def _literal_version(node: ast.expr) -> str:
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and re.fullmatch(r"\d+(\.\d+)*", node.value):
        return node.value
    return ""


def _stops_the_script(module: Module, test: ast.Compare) -> bool:
    statement = module.statement(test)
    if not isinstance(statement, ast.If):
        return isinstance(statement, ast.Assert)
    last = statement.body[-1]
    if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call):
        return last_name(last.value.func) in ("exit", "quit")
    return isinstance(last, ast.Raise)
