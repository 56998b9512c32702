"""Report files that Python 3.7 cannot run.

TensorFlow 1.15 on Ascend needs Python 3.7. A Python 2 or 3.6 file is migrated in its own syntax, and not converted.
So is one whose syntax is modern but that uses what only Python 2 has, such as `xrange` or a pickle in a text file.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.imports import uses_tensorflow
from npumigrate.rule_api import Finding, Module, Phase, Settings, Value
from npumigrate.semantics.entry import is_entry_script
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.signatures import argument, dotted, may_hide
from npumigrate.source.parsing import Dialect

from ._conditions import is_guarded

PHASE = Phase.SCREEN
ANY_FILE = True
EXAMPLE = """\
import tensorflow as tf

print tf.__version__
"""

_REMEDIES = {
    Dialect.PYTHON2: "This file has Python 2 syntax, or mixes tabs and spaces, and the NPU runtime needs Python 3.7. "
    "Convert it, for example with 2to3.",
    Dialect.PYTHON36: "This file uses `async` or `await` as a name, and the NPU runtime needs Python 3.7, "
    "where both are keywords. Rename it.",
}
_OLD_BUILTINS = {
    "basestring": "str", "execfile": "exec", "long": "int", "raw_input": "input", "reduce": "functools.reduce",
    "reload": "importlib.reload", "unichr": "chr", "unicode": "str", "xrange": "range",
}  # fmt: skip
_OLD_METHODS = {"has_key": "`in`", "iteritems": "items", "iterkeys": "keys", "itervalues": "values"}
# The position of the file among the arguments of pickle's functions.
_PICKLE_FILES = {"dump": 1, "load": 0}


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    source = module.source
    if source.dialect in _REMEDIES:
        yield Finding(source.first_old_line, _REMEDIES[source.dialect], advice=not _runs_with_tensorflow(module))
        return
    found = (*_old_builtins(module), *_old_dict_methods(module), *_text_pickles(module))
    uses = [(node, message) for node, message in found if not is_guarded(module, node)]
    if not uses:
        return
    node, message = min(uses, key=lambda use: start_of(use[0]))
    if len(uses) > 1:
        message += f" The file has {len(uses) - 1} more like this."
    # A function of a library may never be called.
    is_reached = is_entry_script(module) or not module.function(node)
    yield Finding(node, message, advice=not (is_reached and _runs_with_tensorflow(module)))


def _runs_with_tensorflow(module: Module) -> bool:
    return uses_tensorflow(module) or any(map(uses_tensorflow, module.program.direct_importers))


def _old_builtins(module: Module) -> Iterator[tuple[ast.expr, str]]:
    for name, new in _OLD_BUILTINS.items():
        for node in reads_of(module, name):
            if dotted(node) == name and not module.bindings(name, node) and not module.starred_libraries:
                yield node, f"{name} exists only in Python 2, and the NPU runtime needs 3.7. Use {new}."


def _old_dict_methods(module: Module) -> Iterator[tuple[ast.expr, str]]:
    for name, new in _OLD_METHODS.items():
        for call in module.calls_named(name):
            if isinstance(call.func, ast.Attribute) and any(map(_is_dict, module.values(call.func.value))):
                yield call, f"dict.{name} exists only in Python 2, and the NPU runtime needs 3.7. Use {new}."


def _is_dict(value: Value) -> bool:
    return isinstance(value.node, ast.Dict | ast.DictComp) or value.name == "builtins.dict()"


def _text_pickles(module: Module) -> Iterator[tuple[ast.expr, str]]:
    """Yields calls such as `pickle.load(open(path))`."""
    message = 'On Python 3.7, which the NPU runtime needs, a pickle is binary. Add "b" to the file\'s mode.'
    for name, position in _PICKLE_FILES.items():
        for call in module.calls_named(name):
            file = argument(call, "file", position)
            is_pickle = module.resolve(call.func) in (f"pickle.{name}", f"cPickle.{name}")
            if file and is_pickle and all(map(_is_text_file, module.values(file))):
                yield call, message


def _is_text_file(file: Value) -> bool:
    if file.name != "builtins.open()" or not isinstance(file.node, ast.Call) or may_hide(file.node, 1):
        return False
    mode = argument(file.node, "mode", 1)
    return mode is None or (isinstance(mode, ast.Constant) and "b" not in str(mode.value))
