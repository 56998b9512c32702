"""Report TensorFlow APIs that do not work on an Ascend NPU.

The table is `rules/compat/unsupported_apis.toml`. It follows Huawei's list for TensorFlow 1.15, without what is
harmless or what other rules convert, and adds the cuDNN layers and custom ops. A use inside an `if` is only advice.
Code that only a TPU or GPU run reaches is not reported.

An API that is not in the table may still lack a kernel for some types or shapes: only a device can show that.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache
from typing import Any

from npumigrate.frameworks.datasets import in_pipeline
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.entry import is_entry_script
from npumigrate.semantics.mentions import mentions
from npumigrate.semantics.scopes import FUNCTIONS
from npumigrate.semantics.signatures import last_name
from npumigrate.tables import table

from ._conditions import is_inside_an_if, terms_of
from ._old_names import short

PHASE = Phase.CHECK
SKIPS_OTHER_DEVICES = True
EXAMPLE = """\
import tensorflow as tf

finite = tf.is_finite(gradient)
layer = tf.keras.layers.CuDNNLSTM(128)
"""


@cache
def groups() -> dict[str, dict[str, Any]]:
    """Returns the table's group for each canonical name."""
    rows = table(__file__, "unsupported_apis")["group"]
    return {f"{home}.{name}": row for row in rows for home in row["homes"] for name in row["names"]}


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    reported = set()
    for node, name in mentions(module, groups()):
        group = groups()[name]
        if (node.lineno, name) in reported or _is_only_a_type_test(module, node):
            continue
        if "device" in group and _is_meant_for(module, node, group["device"]):
            continue
        if in_pipeline(module, node):
            continue
        reported.add((node.lineno, name))
        message = f"{short(name)} {group['problem']}. {group['remedy']}"
        yield Finding(node, message, advice=not group.get("blocks") or is_inside_an_if(module, node))


def _is_only_a_type_test(module: Module, node: ast.expr) -> bool:
    outer = module.parent(node)
    return isinstance(outer, ast.Call) and last_name(outer.func) in ("isinstance", "issubclass")


def _is_meant_for(module: Module, node: ast.AST, device: str) -> bool:
    """Whether the code around a node names other hardware, as in `if FLAGS.use_tpu:` or `def tpu_model():`."""
    labels = [term for branch, _ in module.branches(node) for term in terms_of(branch.test)]
    if device == "tpu":
        labels += [outer.name for outer in module.ancestors(node) if isinstance(outer, (*FUNCTIONS, ast.ClassDef))]
        if module.path and not is_entry_script(module):
            labels.append(module.path.stem)
    # "output" has "tpu" in it.
    return any(device in label.lower().replace("output", "") for label in labels)
