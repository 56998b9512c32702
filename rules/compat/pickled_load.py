"""Let `np.load` read the pickled arrays that it used to read.

Since NumPy 1.16.3 that needs `allow_pickle=True`. Loading a pickle can run code, so the argument is added only where
the script shows that it expects one: by `.item()`, `[()]` or an `encoding`, by the name of a pickle file, or by saving
objects to the same path. The IMDB and Reuters loaders of Keras 2.2.4 have this fault inside, and are reported.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.options import constant
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, Value, per_module
from npumigrate.semantics.signatures import argument, last_name, may_hide

from ._uses import item_of, member_read, runs_with_tensorflow, uses_of
from .python_version.evidence import runs_on_python2

PHASE = Phase.NORMALISE
ANY_FILE = True
EXAMPLE = """\
import numpy as np
import tensorflow as tf

weights = np.load("vgg16.npy", encoding="latin1").item()
"""

_SAVERS = frozenset(("numpy.save", "numpy.savez", "numpy.savez_compressed"))
_DICTIONARY_MAKERS = ("builtins.dict()", "collections.OrderedDict()", "collections.defaultdict()")
_KERAS_LOADERS = frozenset(("keras.datasets.imdb.load_data", "keras.datasets.reuters.load_data"))


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if "numpy" in module.imported_packages or module.calls_named("load"):
        for call in module.calls_to({"numpy.load"}):
            if argument(call, "allow_pickle", 2) or may_hide(call, 2) or not _expects_a_pickle(module, call):
                continue
            if runs_with_tensorflow(module):
                message = (
                    "This file holds pickled objects, so np.load gets allow_pickle=True. Load only files you trust."
                )
                fix = Fix(module).add_argument(call, "allow_pickle", "True")
                if not argument(call, "encoding", 4) and runs_on_python2(module):
                    fix.add_argument(call, "encoding", '"latin1"')  # for the arrays that Python 2 pickled
                yield Finding(call, message, fix, shown=True)
    if "keras" in module.imported_packages:
        for call in module.calls_to(_KERAS_LOADERS)[:1]:
            yield Finding(
                call,
                "With Keras 2.2.4 or older, this loader fails on NumPy 1.16.3 or newer, which refuses its pickles. "
                "Use Keras 2.2.5, or the same loader in tf.keras.datasets.",
                advice=True,
            )


def _expects_a_pickle(module: Module, call: ast.Call) -> bool:
    # The encoding is used for nothing but pickles.
    if argument(call, "encoding"):
        return True
    if any(_takes_an_object_out(*place) for place in uses_of(module, call, _archive_member)):
        return True
    path = argument(call, "file", 0)
    if path is None:
        return False
    text = constant(module, path)
    if isinstance(text, str) and text.endswith((".pkl", ".pickle")):
        return True
    key = _path_key(module, path)
    return key is not None and any(key in _paths_with_objects(file) for file in module.program.files)


def _archive_member(module: Module, node: ast.expr) -> Iterator[ast.expr]:
    """Yields `archive["name"]` for the archive."""
    item = item_of(module, node)
    if item and isinstance(item.slice, ast.Constant) and isinstance(item.slice.value, str):
        yield item


def _takes_an_object_out(module: Module, array: ast.expr) -> bool:
    """True for `array.item()`, `array[()]`, and `array.tolist()` where that is used as a dictionary."""
    if item := item_of(module, array):
        return isinstance(item.slice, ast.Tuple) and not item.slice.elts
    method = member_read(module, array)
    call = module.call_of(module.parent(array)) if method else None
    if call is None:
        return False
    if method == "item" and not call.args:
        return True
    return method in ("item", "tolist") and any(_is_used_as_dictionary(*place) for place in uses_of(module, call))


def _is_used_as_dictionary(module: Module, node: ast.expr) -> bool:
    return any(_archive_member(module, node)) or member_read(module, node) in ("items", "iteritems", "keys", "get")


def _path_key(module: Module, path: ast.expr) -> str | None:
    """What two mentions of a path have in common: its text, or else the expression that builds it."""
    text = constant(module, path)
    if isinstance(text, str):
        # np.save adds the suffix by itself.
        return text.removesuffix(".npy").removesuffix(".npz")
    values = module.values(path)
    if len(values) == 1 and isinstance(values[0].node, ast.Call | ast.BinOp | ast.Attribute | ast.JoinedStr):
        return ast.dump(values[0].node)
    return None


@per_module
def _paths_with_objects(module: Module) -> set[str | None]:
    paths = set()
    for call in module.calls_to(_SAVERS):
        path = argument(call, "file", 0)
        saved = [*call.args[1:], *(item.value for item in call.keywords if item.arg != "file")]
        if path and any(_is_pickled(value) for node in saved for value in module.values(node)):
            paths.add(_path_key(module, path))
    return paths


def _is_pickled(value: Value) -> bool:
    """True for a dictionary, a set, one of the user's objects, an array of objects, or rows of unequal length."""
    node = value.node
    if value.instance_of or value.name in _DICTIONARY_MAKERS or isinstance(node, ast.Dict | ast.DictComp | ast.Set):
        return True
    if isinstance(node, ast.Call) and (value.name or "").startswith("numpy."):
        dtype = argument(node, "dtype", 1)
        if dtype and (last_name(dtype) in ("object", "object_") or constant(value.module, dtype) in ("O", "object")):
            return True
        if value.name in ("numpy.array()", "numpy.asarray()") and node.args:
            node = node.args[0]
    if not isinstance(node, ast.List | ast.Tuple):
        return False
    lengths = {len(row.elts) for row in node.elts if isinstance(row, ast.List | ast.Tuple)}
    return len(lengths) > 1 or any(isinstance(row, ast.Dict) for row in node.elts)
