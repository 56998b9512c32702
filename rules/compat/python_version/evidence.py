"""Decides whether a file was written for Python 2. It reads files as they were before this run's edits."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from npumigrate.rule_api import Module, Value, per_module
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument, dotted, may_hide
from npumigrate.source.parsing import Dialect

from .guards import is_guarded

_DICTIONARIES = frozenset(
    ("builtins.dict()", "builtins.vars()", "builtins.locals()", "builtins.globals()", "os.environ", "json.load()",
     "json.loads()", "collections.OrderedDict()", "collections.defaultdict()", "collections.Counter()")
)  # fmt: skip
# `unicode` and `long` are not here: Python 3 programs often keep them in a branch that never runs.
_TELLING_BUILTINS = ("xrange", "raw_input")
_TELLING_METHODS = ("has_key", "iteritems", "iterkeys", "itervalues")
_TELLING_MODULES = frozenset(("cPickle", "cStringIO", "StringIO", "urllib2", "Queue", "ConfigParser", "__builtin__"))
_PICKLE_MODULES = ("pickle", "cPickle", "six.moves.cPickle")
_PYTHON3_NODES = (ast.JoinedStr, ast.AnnAssign, ast.Nonlocal, ast.YieldFrom, ast.AsyncFunctionDef, ast.NamedExpr)
_PYTHON3_MODULES = ("urllib.request", "urllib.parse", "pathlib", "queue", "configparser", "dataclasses", "asyncio")
# A star import of these may bind the old builtins.
COMPATIBILITY_PACKAGES = frozenset(("six", "past", "future", "builtins"))
_STARRED_NAMES = {"numpy": ("long", "unicode"), "scipy": ("long", "unicode"), "pylab": ("long", "unicode"),
                  "functools": ("reduce",), "importlib": ("reload",), "imp": ("reload",)}  # fmt: skip
_PRINT_OR_EXEC = re.compile(r"(?:print|exec)\b")


@per_module
def runs_on_python2(module: Module) -> bool:
    """Whether the file, or another in its program, can run only on Python 2, and none of them only on Python 3."""
    original = module.original
    if _needs_python3(original):
        return False
    if original.source.dialect is Dialect.PYTHON2:
        return True
    files = original.program.files
    return any(map(_needs_python2, files)) and not any(map(_needs_python3, files))


def has_python2_habits(module: Module) -> bool:
    """Like `runs_on_python2`, but False for a file that was written for both versions."""
    original = module.original
    is_for_both = not original.imported_packages.isdisjoint({"__future__", *COMPATIBILITY_PACKAGES})
    if is_for_both and not _needs_python2(original):
        return False
    return runs_on_python2(module)


def has_future(module: Module, feature: str) -> bool:
    return "__future__" in module.imported_packages and f"__future__.{feature}" in module.import_targets.values()


@per_module
def _needs_python2(module: Module) -> bool:
    if module.source.dialect is Dialect.PYTHON2 or any(map(fails_as_a_call, print_statements(module))):
        return True
    signs: list[ast.AST] = [node for name in _TELLING_BUILTINS for node in old_builtins(module, name)]
    signs += [call for name in _TELLING_METHODS for call in old_method_calls(module, name)]
    for call in pickle_calls(module, "load"):
        files = module.values(call.args[0]) if call.args else []
        if files and all(isinstance(file.node, ast.Call) and opens_text(file.module, file.node) for file in files):
            signs.append(call)
    for alias, target in module.import_targets.items():
        package = target.partition(".")[0]
        if package in _TELLING_MODULES and not module.project.find(module, package):
            signs.append(alias)
    return any(not is_guarded(module, node) and _may_run(module, node) for node in signs)


def _may_run(module: Module, node: ast.AST) -> bool:
    """False in a function that nothing mentions, which a port to Python 3 may have missed."""
    function = module.function(node)
    if function is None or function.name == "main" or function.name.startswith("__"):
        return True
    return any(reads_of(other, function.name) for other in (module, *module.program.importers))


@per_module
def _needs_python3(module: Module) -> bool:
    if any(module.nodes(kind) for kind in _PYTHON3_NODES):
        return True
    if any(node.kwonlyargs for node in module.nodes(ast.arguments)):
        return True
    if any(node.annotation for node in module.nodes(ast.arg)):
        return True
    if any(isinstance(node.op, ast.MatMult) for node in module.nodes(ast.BinOp)):
        return True
    signs: list[ast.AST] = [call for call in module.calls_named("super") if not call.args]
    if not has_future(module, "print_function"):
        signs += [call for call in module.calls_named("print") if call.keywords]
    signs += [alias for alias, target in module.import_targets.items() if _is_python3_module(module, target)]
    for call in module.calls_named("open"):
        if any(item.arg == "encoding" for item in call.keywords) and module.resolve(call.func) == "builtins.open":
            signs.append(call)
    return any(not is_guarded(module, node) for node in signs)


def _is_python3_module(module: Module, target: str) -> bool:
    is_listed = target in _PYTHON3_MODULES or target.rpartition(".")[0] in _PYTHON3_MODULES
    return is_listed and not module.project.find(module, target.partition(".")[0])


# Old forms, which are both evidence and work


@per_module
def print_statements(module: Module) -> list[ast.Expr]:
    """The statements that start with `print` or `exec` and are not one plain call."""
    source = module.source
    if source.dialect is Dialect.PYTHON2:
        statements = module.nodes(ast.Expr)
    else:
        names = [name for name in reads_of(module, "print") if not _is_a_whole_statement(module, name)]
        holders = dict.fromkeys(module.statement(name) for name in names if not module.bindings("print", name))
        statements = [statement for statement in holders if isinstance(statement, ast.Expr)]
    found = []
    for statement in statements:
        # The tree of Python 2 code has another word in place of the keyword.
        keyword = _PRINT_OR_EXEC.match(source.text, source.span(statement)[0])
        is_call = isinstance(statement.value, ast.Call) and isinstance(statement.value.func, ast.Name)
        if keyword is None or is_call:
            continue
        # A half-converted file has the import, and also print statements that are valid in no version.
        first = statement.value.elts[0] if isinstance(statement.value, ast.Tuple) else None
        is_old_syntax = isinstance(first, ast.Name) and first.id == "pri_"
        if keyword[0] == "exec" or is_old_syntax or not has_future(module, "print_function"):
            found.append(statement)
    return found


def _is_a_whole_statement(module: Module, name: ast.expr) -> bool:
    call = module.parent(name)
    return isinstance(call, ast.Call) and isinstance(module.parent(call), ast.Expr)


def fails_as_a_call(statement: ast.Expr) -> bool:
    """True for `print >>log, x` and `print("%d") % x`, which Python 3 parses and cannot run."""
    first = statement.value.elts[0] if isinstance(statement.value, ast.Tuple) else statement.value
    if isinstance(first, ast.Call):
        first = first.func
    if isinstance(first, ast.Attribute):
        return isinstance(first.value, ast.Call)
    return isinstance(first, ast.BinOp | ast.Subscript)


def pickle_calls(module: Module, name: str) -> list[ast.Call]:
    names = {f"{package}.{name}" for package in _PICKLE_MODULES}
    return [call for call in module.calls_named(name) if module.is_surely(call.func, names)]


def opens_text(module: Module, call: ast.Call) -> bool:
    is_old_open = isinstance(call.func, ast.Name) and call.func.id == "file" and not module.bindings("file", call)
    if not (is_old_open or module.resolve(call.func) == "builtins.open") or may_hide(call, 1):
        return False
    mode = argument(call, "mode", 1)
    return mode is None or (isinstance(mode, ast.Constant) and "b" not in str(mode.value))


def old_builtins(module: Module, name: str) -> Iterator[ast.expr]:
    """The reads of a builtin that Python 3 lacks, where nothing else gives the name a value."""
    for node in reads_of(module, name):
        if dotted(node) == name and not module.bindings(name, node) and not _may_be_starred(module, name):
            yield node


def _may_be_starred(module: Module, name: str) -> bool:
    packages = [library.partition(".")[0] for library in module.starred_libraries]
    return any(package in COMPATIBILITY_PACKAGES or name in _STARRED_NAMES.get(package, ()) for package in packages)


def old_method_calls(module: Module, name: str) -> Iterator[ast.Call]:
    """The calls of a method such as `iteritems` on what is surely a dictionary, or can hardly be anything else."""
    for call in module.calls_named(name):
        if not isinstance(call.func, ast.Attribute) or len(call.args) != (1 if name == "has_key" else 0):
            continue
        values = module.values(call.func.value)
        is_sure = all(map(is_dictionary, values))
        if is_sure or (all(map(may_be_dictionary, values)) and not _may_exist_on_python3(module, name)):
            yield call


def _may_exist_on_python3(module: Module, method: str) -> bool:
    if method == "iteritems" and any("pandas" in other.imported_packages for other in module.program.files):
        return True
    return is_own_method(module, method)


def is_dictionary(value: Value) -> bool:
    return isinstance(value.node, ast.Dict | ast.DictComp) or value.name in _DICTIONARIES


def may_be_dictionary(value: Value) -> bool:
    """False for the user's own modules and objects, and for what six, pandas or TensorFlow made."""
    if value.name:
        return value.name.partition(".")[0] not in ("six", "future", "pandas", "tensorflow")
    if value.instance_of:
        return any(f"{base}()" in _DICTIONARIES for base in value.module.library_bases(value.instance_of))
    return not isinstance(value.node, ast.Module | ast.ClassDef)


@per_module
def is_own_method(module: Module, name: str) -> bool:
    """Whether any file of the program defines a function of this name."""
    return any(node.name == name for other in module.program.files for node in other.nodes(ast.FunctionDef))
