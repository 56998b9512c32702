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
from npumigrate.semantics.scopes import start_of
from npumigrate.semantics.signatures import argument, may_hide
from npumigrate.source.parsing import Dialect

from ._old_names import is_guarded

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
_PICKLE_FILES = {"dump": 1, "load": 0}


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    source = module.source
    if source.dialect in _REMEDIES:
        yield Finding(source.first_old_line, _REMEDIES[source.dialect], advice=not _is_needed(module))
        return
    uses = [(node, message) for node, message in _old_uses(module) if not is_guarded(module, node)]
    if uses:
        node, message = min(uses, key=lambda use: start_of(use[0]))
        rest = f" The file has {len(uses) - 1} more of Python 2's habits." if len(uses) > 1 else ""
        # Code in a function may never be called.
        is_sure = _is_needed(module) and (is_entry_script(module) or not module.function(node))
        yield Finding(node, f"{message}{rest}", advice=not is_sure)


def _is_needed(module: Module) -> bool:
    return uses_tensorflow(module) or any(map(uses_tensorflow, module.project.importers(module)))


def _old_uses(module: Module) -> Iterator[tuple[ast.expr, str]]:
    for node in module.nodes(ast.Name):
        is_old = node.id in _OLD_BUILTINS and isinstance(node.ctx, ast.Load)
        if is_old and not module.bindings(node.id, node) and not module.starred_libraries:
            yield (
                node,
                f"{node.id} exists only in Python 2, and the NPU runtime needs 3.7. Use {_OLD_BUILTINS[node.id]}.",
            )
    for name, new in _OLD_METHODS.items():
        for call in module.calls_named(name) if name in module.source.text else ():
            owners = module.values(call.func.value) if isinstance(call.func, ast.Attribute) else ()
            if any(isinstance(item.node, ast.Dict | ast.DictComp) or item.name == "builtins.dict()" for item in owners):
                yield call, f"dict.{name} exists only in Python 2, and the NPU runtime needs 3.7. Use {new}."
    for name, position in _PICKLE_FILES.items() if "ickle" in module.source.text else ():
        for call in module.calls_named(name):
            file = argument(call, "file", position)
            is_pickle = module.resolve(call.func) in (f"pickle.{name}", f"cPickle.{name}")
            if file and is_pickle and all(map(_is_text_file, module.values(file))):
                yield (
                    call,
                    'On Python 3.7, which the NPU runtime needs, a pickle is binary. Add "b" to the file\'s mode.',
                )


def _is_text_file(file: Value) -> bool:
    if file.name != "builtins.open()" or not isinstance(file.node, ast.Call) or may_hide(file.node, 1):
        return False
    mode = argument(file.node, "mode", 1)
    return mode is None or (isinstance(mode, ast.Constant) and "b" not in str(mode.value))
