"""Recognises calls whose positional arguments are in the order of TensorFlow 0.x. The table is old_arguments.toml."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.rule_api import Module, per_module
from npumigrate.semantics.mentions import mentions, words_in
from npumigrate.semantics.signatures import argument, last_name
from npumigrate.tables import table

from ._conditions import is_fallback
from ._kinds import is_integer, is_list
from ._old_names import look_up, old_names

_AXIS_WORDS = frozenset(("axis", "dim", "dimension"))
LABEL_WORDS = frozenset(("label", "labels", "target", "targets"))
# The results of these cannot be an axis.
_DATA_MAKERS = ("tensorflow.nn.", "tensorflow.matmul(", "tensorflow.transpose(", "tensorflow.concat(")
_INTEGER_TYPES = ("tensorflow.int32", "tensorflow.int64")


class OldCall(NamedTuple):
    call: ast.Call
    name: str
    # False if only the names of the user's variables suggest the old order.
    is_sure: bool


@per_module
def old_calls(module: Module) -> list[OldCall]:
    data = table(__file__, "old_arguments")
    found = []
    for call in module.calls_to({*data["order"], *data["keywords"], *data["aliases"]}):
        name = module.resolve(call.func) or ""
        name = data["aliases"].get(name, name)
        has_old_keyword = any(item.arg in data["keywords"].get(name, ()) for item in call.keywords)
        if has_old_keyword or _has_old_order(module, call, name):
            found.append(OldCall(call, name, is_sure=True))
        elif _looks_old(module, call, name):
            found.append(OldCall(call, name, is_sure=False))
    return [old for old in found if not is_fallback(module, old.call)]


def _has_old_order(module: Module, call: ast.Call, name: str) -> bool:
    row = table(__file__, "old_arguments")["order"].get(name)
    if row is None or not call.args or isinstance(call.args[0], ast.Starred):
        return False
    first = call.args[0]
    if row["sign"] == "keywords":
        return not (isinstance(first, ast.Constant) and first.value is None)
    if row["sign"] == "labels":
        # 1.15 wants floats in this place.
        labels = argument(call, "", row["old"].index(row["labels"]))
        return labels is not None and _holds_class_numbers(module, labels)
    if is_integer(module, first):
        return True
    if name == "tensorflow.concat":
        if argument(call, "values"):
            return True
        return len(call.args) > 1 and is_list(module, call.args[1]) and not is_list(module, first)
    if argument(call, "value"):
        return True
    data = argument(call, "", 2)
    return data is not None and all((value.name or "").startswith(_DATA_MAKERS) for value in module.values(data))


def _holds_class_numbers(module: Module, node: ast.expr) -> bool:
    """True for a placeholder of integers, or a sparse one."""
    for value in module.values(node):
        if value.name == "tensorflow.sparse_placeholder()":
            continue
        if value.name != "tensorflow.placeholder()" or not isinstance(value.node, ast.Call):
            return False
        dtype = argument(value.node, "dtype", 0)
        if dtype is None or not value.module.is_surely(dtype, _INTEGER_TYPES):
            return False
    return True


def _looks_old(module: Module, call: ast.Call, name: str) -> bool:
    """True for `tf.concat(axis, parts)` and `tf.nn.nce_loss(w, b, embedded, labels, ...)`."""
    row = table(__file__, "old_arguments")["order"].get(name)
    if row is None or row["sign"] == "keywords":
        return False
    if row["sign"] == "axis":
        words, old_place, new_place = _AXIS_WORDS, 0, len(row["old"]) - 2
    else:
        old_place = row["old"].index(row["labels"])
        words, new_place = LABEL_WORDS, old_place - 1
    at_old, at_new = argument(call, "", old_place), argument(call, "", new_place)
    if at_old is None or at_new is None or is_integer(module, at_new) or is_list(module, at_old):
        return False
    old_words, new_words = (words_in(last_name(node) or "") for node in (at_old, at_new))
    return bool(old_words & words) and not new_words & words and "logits" not in old_words


def is_from_version_0(module: Module) -> bool:
    """Whether a file, as it was before this run, has a call or a name that only TensorFlow 0.x accepts."""
    original = module.original
    return any(old.is_sure for old in old_calls(original)) or any(_version_0_names(original))


def _version_0_names(module: Module) -> Iterator[str]:
    uses: list[tuple[ast.AST, str]] = [*mentions(module, old_names())]
    uses += module.import_targets.items()
    for node, name in uses:
        row = look_up(name)
        if row and row.is_from_version_0 and not is_fallback(module, node):
            yield name
