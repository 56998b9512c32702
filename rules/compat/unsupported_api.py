"""Report TensorFlow APIs that do not work on an Ascend NPU.

The table is `rules/unsupported_apis.toml`. It follows Huawei's list for TensorFlow 1.15, less what is harmless and
what other rules convert, and adds the cuDNN layers and custom ops. A use blocks the migration only where no condition
stands around it. Code that only a TPU or GPU run reaches is not reported.

An API that is not in the table may still lack a kernel for some types or shapes: only a device can show that.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache
from typing import Any

from npumigrate.frameworks.datasets import in_pipeline
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.entry import is_entry_script
from npumigrate.semantics.mentions import is_conditional, mentions
from npumigrate.semantics.scopes import FUNCTIONS
from npumigrate.semantics.signatures import last_name
from npumigrate.tables import table

from ._old_names import short

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf

finite = tf.is_finite(gradient)
layer = tf.keras.layers.CuDNNLSTM(128)
"""


@cache
def groups() -> dict[str, dict[str, Any]]:
    """The group of each canonical name."""
    rows = table(__file__, "unsupported_apis")["group"]
    return {f"{home}.{name}": row for row in rows for home in row["homes"] for name in row["names"]}


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    reported = set()
    for node, name in mentions(module, groups()):
        group, outer = groups()[name], module.parent(node)
        is_inspected = isinstance(outer, ast.Call) and last_name(outer.func) in ("isinstance", "issubclass")
        if is_inspected or (node.lineno, name) in reported or _is_elsewhere(module, node, group.get("device")):
            continue
        reported.add((node.lineno, name))
        message = f"{short(name)} {group['problem']}. {group['remedy']}"
        yield Finding(node, message, advice=not group.get("blocks") or is_conditional(module, node))


def _is_elsewhere(module: Module, node: ast.AST, device: str | None) -> bool:
    """Whether it runs on the host, or only when other hardware is asked for."""
    labels = [module.source.code(branch.test) for branch, _ in module.branches(node)]
    if device == "tpu":
        labels += [outer.name for outer in module.ancestors(node) if isinstance(outer, (*FUNCTIONS, ast.ClassDef))]
        labels += [module.path.stem] if module.path and not is_entry_script(module) else []
    is_chosen = device is not None and any(device in label.lower().replace("output", "") for label in labels)
    return is_chosen or is_for_another_device(module, node) or in_pipeline(module, node)
