"""Dictionary methods, the functions that returned lists, iterators, and sorting by comparison."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module, Value
from npumigrate.semantics.mentions import readers
from npumigrate.semantics.signatures import argument, dotted, last_name

from .evidence import (
    COMPATIBILITY_PACKAGES,
    has_python2_habits,
    is_dictionary,
    is_own_method,
    may_be_dictionary,
    old_method_calls,
    runs_on_python2,
)

_VIEWS = ("items", "keys", "values")
_LAZY_FUNCTIONS = ("filter", "map", "zip")
# These read an argument once, and take any iterable.
_CONSUMERS = frozenset(
    ("all", "any", "dict", "enumerate", "filter", "frozenset", "iter", "list", "map", "max", "min", "reduce", "set",
     "sorted", "sum", "tuple", "zip", "Counter", "OrderedDict")
)  # fmt: skip
_CONSUMING_METHODS = ("apply_gradients", "extend", "join", "update")
_LIST_METHODS = frozenset(("append", "extend", "insert", "pop", "remove", "reverse", "sort"))
_RESIZING_METHODS = ("clear", "pop", "popitem", "setdefault", "update")
_SHUFFLES = ("random.shuffle", "numpy.random.shuffle")
# These take an iterator for one object, or refuse it.
_NEED_SEQUENCES = frozenset(
    ("numpy.array", "numpy.asarray", "numpy.concatenate", "numpy.mean", "numpy.argmax", "numpy.argsort",
     "tensorflow.concat", "tensorflow.stack", "tensorflow.add_n", "tensorflow.constant", "tensorflow.convert_to_tensor")
)  # fmt: skip
_ITERATOR_MAKERS = (
    "builtins.iter(",
    "builtins.open(",
    "builtins.enumerate(",
    "builtins.reversed(",
    "csv.",
    "itertools.",
)


def check(module: Module) -> Iterator[Finding]:
    yield from _old_dictionary_methods(module)
    yield from _lists(module)
    yield from _next_calls(module)
    yield from _stop_iteration(module)
    yield from _sorts(module)


def _old_dictionary_methods(module: Module) -> Iterator[Finding]:
    for view in _VIEWS:
        for call in (*_dictionary_calls(module, f"iter{view}"), *_dictionary_calls(module, f"view{view}")):
            assert isinstance(call.func, ast.Attribute)
            fix = Fix(module)
            if _is_read_once(module, call):
                fix.rename_attribute(call.func, view)
            else:
                fix.replace(call, f"{fix.module('six', call)}.{call.func.attr}(", call.func.value, ")")
            yield Finding(call, f"dict.{call.func.attr} exists only in Python 2.", fix)
    for call in _dictionary_calls(module, "has_key"):
        assert isinstance(call.func, ast.Attribute)
        outer = module.parent(call)
        if isinstance(outer, ast.UnaryOp) and isinstance(outer.op, ast.Not):
            fix = Fix(module).replace(outer, call.args[0], " not in ", call.func.value)
        else:
            fix = Fix(module).replace(call, call.args[0], " in ", call.func.value)
        yield Finding(call, "dict.has_key exists only in Python 2.", fix)


def _dictionary_calls(module: Module, name: str) -> list[ast.Call]:
    calls = list(old_method_calls(module, name))
    if name == "iteritems":  # pandas has `items` too
        others = [call for call in module.calls_named(name) if call not in calls and _may_be_view(module, call)]
        if others and has_python2_habits(module) and not is_own_method(module, name):
            calls += others
    return calls


def _may_be_view(module: Module, call: ast.Call) -> bool:
    if not isinstance(call.func, ast.Attribute) or call.args or call.keywords:
        return False
    return all(map(may_be_dictionary, module.values(call.func.value)))


# Lists


def _lists(module: Module) -> Iterator[Finding]:
    for name in (*_VIEWS, *_LAZY_FUNCTIONS, "range"):
        for call in module.calls_named(name):
            needs_list = _view_needs_list(module, call) if name in _VIEWS else _result_needs_list(module, call, name)
            if not needs_list:
                continue
            if name == "map" and _is_none(call.args[0]):
                yield Finding(call, "map(None, ...) exists only in Python 2. Use six.moves.zip_longest, or list.")
            elif name == "filter" and all(map(_is_text, module.values(call.args[-1]))):
                fix = Fix(module).wrap(call, '"".join(', ")")
                yield Finding(call, "On Python 2, filter returns a string for a string.", fix)
            else:
                fix = Fix(module)
                function = f"{fix.module('six', call)}.moves.builtins.list" if module.bindings("list", call) else "list"
                yield Finding(call, f"{name}() returns a list only on Python 2.", fix.wrap(call, f"{function}(", ")"))


def _is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def _is_text(value: Value) -> bool:
    return isinstance(value.node, ast.Constant) and isinstance(value.node.value, str)


def _view_needs_list(module: Module, call: ast.Call) -> bool:
    if not isinstance(call.func, ast.Attribute) or call.args or call.keywords:
        return False
    if _is_read_once(module, call) or _is_argument_of(module, call, "len"):
        return _is_changed_in_loop(module, call, call.func.value) and has_python2_habits(module)
    if _fails_without_list(module, call, call.func.attr) and all(map(is_dictionary, module.values(call.func.value))):
        return True
    return has_python2_habits(module) and _may_be_view(module, call)


def _result_needs_list(module: Module, call: ast.Call, name: str) -> bool:
    if not isinstance(call.func, ast.Name) or not call.args:
        return False
    is_old_map = name == "map" and _is_none(call.args[0])
    is_harmless = _is_read_once(module, call) or (name == "range" and _is_argument_of(module, call, "len", "reversed"))
    if (is_harmless and not is_old_map) or module.bindings(name, call):
        return False
    if is_old_map or _fails_without_list(module, call, name) or has_python2_habits(module):
        return True
    # Many authors copied TensorFlow's __future__ lines, and never ran Python 3.
    is_ported = not module.original.imported_packages.isdisjoint(COMPATIBILITY_PACKAGES)
    return name in _LAZY_FUNCTIONS and runs_on_python2(module) and not is_ported


def _is_read_once(module: Module, node: ast.expr) -> bool:
    """Whether any iterable does in this place."""
    outer = module.parent(node)
    if isinstance(outer, ast.For | ast.comprehension):
        return node is outer.iter
    if isinstance(outer, ast.Assign):
        return all(isinstance(target, ast.Tuple | ast.List) for target in outer.targets)
    if isinstance(outer, ast.Compare):
        return node is outer.comparators[-1] and isinstance(outer.ops[-1], ast.In | ast.NotIn)
    if isinstance(outer, ast.Call) and node in outer.args:
        name = last_name(outer.func)
        if isinstance(outer.func, ast.Name):
            # `from numpy import *` brings a sum and a max that do not take iterators.
            return name in _CONSUMERS and not (name in ("all", "any", "max", "min", "sum") and _has_numpy_star(module))
        is_standard = (dotted(outer.func) or "").startswith(("collections.", "six.moves."))
        return name in _CONSUMING_METHODS or (is_standard and name in _CONSUMERS)
    return isinstance(outer, ast.Starred)


def _has_numpy_star(module: Module) -> bool:
    return not {"numpy", "pylab", "scipy"}.isdisjoint(module.starred_libraries)


def _is_argument_of(module: Module, node: ast.expr, *functions: str) -> bool:
    outer = module.parent(node)
    return isinstance(outer, ast.Call) and dotted(outer.func) in functions and node in outer.args


def _is_changed_in_loop(module: Module, view: ast.Call, dictionary: ast.expr) -> bool:
    """Whether the loop over a view may add a key to its dictionary, or remove one."""
    loop, name = module.parent(view), dotted(dictionary)
    if not isinstance(loop, ast.For) or name is None:
        return False
    key = loop.target.elts[0] if isinstance(loop.target, ast.Tuple) else loop.target
    for node in ast.walk(loop):
        if isinstance(node, ast.Subscript) and dotted(node.value) == name:
            is_new_key = isinstance(node.ctx, ast.Store) and dotted(node.slice) != dotted(key)
            if is_new_key or isinstance(node.ctx, ast.Del):
                return True
        elif isinstance(node, ast.Attribute) and node.attr in _RESIZING_METHODS and dotted(node.value) == name:
            return True
    return False


def _fails_without_list(module: Module, call: ast.Call, name: str) -> bool:
    """Whether the result, or a variable that can hold nothing else, is used as only a list can be."""
    outer = module.parent(call)
    if isinstance(outer, ast.Assign) and isinstance(target := outer.targets[0], ast.Name):
        reads = [read for read in readers(module, target.id, target) if _is_list_use(module, read, name)]
        return any(len(module.bindings(target.id, read)) == 1 for read in reads)
    return _is_list_use(module, call, name)


def _is_list_use(module: Module, node: ast.expr, maker: str) -> bool:
    outer = module.parent(node)
    if isinstance(outer, ast.Subscript) and node is outer.value:
        return maker != "range" or not isinstance(outer.ctx, ast.Load)
    if isinstance(outer, ast.Attribute):
        return outer.attr in _LIST_METHODS
    if isinstance(outer, ast.BinOp) and isinstance(outer.op, ast.Add):
        other = outer.right if node is outer.left else outer.left
        is_same_kind = isinstance(other, ast.Call) and last_name(other.func) == maker
        return is_same_kind or isinstance(other, ast.List | ast.ListComp)
    if isinstance(outer, ast.Call) and last_name(outer.func) == "shuffle":
        return module.resolve(outer.func) in _SHUFFLES
    if isinstance(outer, ast.Call) and maker != "range" and module.resolve(outer.func) in _NEED_SEQUENCES:
        return True
    return maker in _LAZY_FUNCTIONS and _is_argument_of(module, node, "len")


# Iterators


def _next_calls(module: Module) -> Iterator[Finding]:
    for call in module.calls_named("next"):
        if not isinstance(call.func, ast.Attribute) or call.args or call.keywords:
            continue
        values = module.values(call.func.value)
        is_unknown = not any(value.name or value.instance_of for value in values)
        if all(_is_builtin_iterator(value) for value in values) or (
            is_unknown and has_python2_habits(module) and not is_own_method(module, "next")
        ):
            fix = Fix(module)
            function = f"{fix.module('six', call)}.next" if module.bindings("next", call) else "next"
            fix.replace(call, f"{function}(", call.func.value, ")")
            yield Finding(call, "Iterators have a next method only on Python 2.", fix)


def _is_builtin_iterator(value: Value) -> bool:
    if isinstance(value.node, ast.Call) and last_name(value.node.func) in ("iteritems", "iterkeys", "itervalues"):
        return True
    if value.name:
        return value.name.startswith(_ITERATOR_MAKERS) and value.name.endswith("()") and value.name.count("()") == 1
    if isinstance(value.node, ast.Call) and not value.instance_of:
        functions = value.module.values(value.node.func)
        return all(_is_generator(function.module, function.node) for function in functions)
    return isinstance(value.node, ast.GeneratorExp)


def _is_generator(module: Module, function: ast.AST | None) -> bool:
    return any(module.function(node) is function for node in module.nodes(ast.Yield))


def _stop_iteration(module: Module) -> Iterator[Finding]:
    if "StopIteration" not in module.reads_by_word:
        return
    for statement in module.nodes(ast.Raise):
        raised = statement.exc.func if isinstance(statement.exc, ast.Call) else statement.exc
        function = module.function(statement)
        if raised is None or dotted(raised) != "StopIteration" or not _is_generator(module, function):
            continue
        if not _may_be_caught(module, statement, function):
            fix = Fix(module).replace_statements([statement], ["return"])
            yield Finding(statement, "On Python 3.7, StopIteration in a generator is an error. It now returns.", fix)


def _may_be_caught(module: Module, node: ast.AST, function: ast.AST | None) -> bool:
    for outer in module.ancestors(node):
        if outer is function:
            break
        if isinstance(outer, ast.Try) and node in outer.body:
            for handler in outer.handlers:
                caught = set(map(last_name, ast.walk(handler.type))) if handler.type else {"Exception"}
                if caught & {"StopIteration", "Exception", "BaseException"}:
                    return True
        node = outer
    return False


# Sorting


def _sorts(module: Module) -> Iterator[Finding]:
    for name, position in (("sort", 0), ("sorted", 1)):
        for call in module.calls_named(name):
            comparison = argument(call, "cmp", position)
            if comparison is None or not _is_builtin_sort(module, call, comparison):
                continue
            problem = "Python 3 sorts by a key, and takes no comparison function."
            if argument(call, "key") or len(call.args) > position + 1:
                yield Finding(call, f"{problem} Join `cmp` and `key` into one key, with functools.cmp_to_key.")
                continue
            fix = Fix(module)
            if _is_none(comparison):
                fix.remove_argument(call, comparison)
            else:
                fix.name_argument(call, comparison, "key")
                fix.wrap(comparison, f"{fix.module('functools', call)}.cmp_to_key(", ")")
            yield Finding(call, problem, fix)


def _is_builtin_sort(module: Module, call: ast.Call, comparison: ast.expr) -> bool:
    if last_name(call.func) == "sorted":
        return module.resolve(call.func) == "builtins.sorted"
    if not isinstance(call.func, ast.Attribute) or is_own_method(module, "sort"):
        return False
    if argument(call, "cmp"):
        return True
    functions = [value.node for value in module.values(comparison)]
    return all(isinstance(node, ast.Lambda | ast.FunctionDef) and len(node.args.args) >= 2 for node in functions)
