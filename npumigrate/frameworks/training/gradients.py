"""Finds the calls that compute the gradients which `apply_gradients` is given.

The tracer says what a value is. Gradients are clipped, averaged and zipped on their way, so the question here is what a
value is computed from.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.semantics.caching import per_module
from npumigrate.semantics.call_graph import callees, callers
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import FUNCTIONS
from npumigrate.semantics.signatures import argument, dotted, last_name
from npumigrate.semantics.values import Value

# The function that --loss-scale writes in place of `tf.gradients`. It gets a suffix if the name is taken.
SCALED_GRADIENTS = "_scaled_gradients"
_TF_GRADIENTS = frozenset(
    (
        "tensorflow.gradients",
        "tensorflow.python.ops.gradients.gradients",
        "tensorflow.python.ops.gradients_impl.gradients",
    )
)
_GRADIENT_METHODS = ("compute_gradients", "gradients", "gradient", "get_gradients")
_ADDING_METHODS = ("append", "extend", "insert", "add", "update")

# A variable's spelling, with its function if it is a plain name. An attribute belongs to no function.
_Variable = tuple[ast.AST | None, str | None]


def gradient_sources(module: Module, apply: ast.Call) -> list[Value]:
    """Returns the calls, in any file, whose results may flow into an `apply_gradients` call.

    grads = tf.gradients(loss, variables)  # this one
    opt.apply_gradients(zip(clip(grads), variables))
    """
    given = argument(apply, "grads_and_vars", 0)
    if given is None:
        return []
    sources = []
    pending = [Value(module, given)]
    seen = set(pending)
    for value in pending:
        if isinstance(value.node, ast.Call) and _computes_gradients(value.module, value.node):
            sources.append(value)
            continue
        for earlier in _inputs(value.module, value.node):
            if earlier not in seen:
                seen.add(earlier)
                pending.append(earlier)
    return sources


def is_tf_gradients(source: Value) -> bool:
    return isinstance(source.node, ast.Call) and source.module.is_surely(source.node.func, _TF_GRADIENTS)


def _computes_gradients(module: Module, call: ast.Call) -> bool:
    name = last_name(call.func) or ""
    if name.startswith(SCALED_GRADIENTS) or module.names(call.func) & _TF_GRADIENTS:
        return True
    if name == "compute_gradients" and isinstance(call.func, ast.Attribute):
        # The user's subclass of an optimizer may have its own compute_gradients, which counts like the library's.
        classes = [owner.instance_of for owner in module.values(call.func.value) if owner.instance_of]
        if any(module.library_bases(cls) for cls in classes):
            return True
    return name in _GRADIENT_METHODS and not callees(module, call)


def _inputs(module: Module, node: ast.AST) -> Iterator[Value]:
    """Yields the nodes from which a node's value is directly computed."""
    if isinstance(node, ast.arg):
        function = module.function(node)
        if function:
            for edge in callers(module, function):
                if given := edge.argument(node):
                    yield Value(edge.caller, given)
        return
    for earlier in _inputs_in_file(module, node):
        yield Value(module, earlier)
    if isinstance(node, ast.Call) and not _is_inline_averaging(module, node):
        for edge in callees(module, node):
            for returned in edge.module.returns.get(edge.function, ()):
                yield Value(edge.module, returned)


def _is_inline_averaging(module: Module, call: ast.Call) -> bool:
    """Recognises the `averaged(gradients)` that --distribute writes. Its other callers have other gradients."""
    return (last_name(call.func) or "").startswith("averaged") and "_used_rows" in module.identifiers


def _inputs_in_file(module: Module, node: ast.AST) -> list[ast.AST]:
    if isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.ExceptHandler)):
        return []  # These bind a name, but their body is not its value.
    if not isinstance(node, ast.Name | ast.Attribute):
        return list(ast.iter_child_nodes(node))
    if isinstance(node.ctx, ast.Store):
        return _assigned(module, node)
    inputs = assignments_of(module, node)
    if not inputs and isinstance(node, ast.Attribute):
        inputs = [node.value]
    return [*inputs, *_added_items(module).get(_variable(module, node), ())]


def assignments_of(module: Module, use: ast.Name | ast.Attribute) -> list[ast.AST]:
    """Returns the bindings of a name, or the stores to an attribute: those above its use, else all in its class."""
    if isinstance(use, ast.Name):
        return [binding.node for binding in module.bindings(use.id, use)]
    stores = module.stores_reaching(use)
    cls = next((outer for outer in module.ancestors(use) if isinstance(outer, ast.ClassDef)), None)
    if not stores and cls and isinstance(use.value, ast.Name):
        stores = module.self_stores.get((cls, use.attr), [])
    return list(stores)


def _assigned(module: Module, target: ast.Name | ast.Attribute) -> list[ast.AST]:
    """Returns what a stored variable is computed from, also in `for g, v in pairs` and in `total += g`."""
    if value := module.assigned_value(target):
        return [value]
    outer = next(node for node in module.ancestors(target) if not isinstance(node, ast.Tuple | ast.List | ast.Starred))
    if isinstance(outer, ast.For | ast.comprehension):
        return [outer.iter]
    if isinstance(outer, ast.AugAssign) and isinstance(target, ast.Name):
        return [outer.value, *assignments_of(module, target)]
    return [outer.value] if isinstance(outer, ast.Assign | ast.AugAssign) else []


def _variable(module: Module, node: ast.expr) -> _Variable:
    function = module.function(node) if isinstance(node, ast.Name) else None
    return function, dotted(node)


@per_module
def _added_items(module: Module) -> dict[_Variable, list[ast.expr]]:
    """Returns what `items.append(item)` and `items[key] = item` put into each variable."""
    added: dict[_Variable, list[ast.expr]] = {}
    for method in _ADDING_METHODS:
        for call in module.calls_named(method):
            if isinstance(call.func, ast.Attribute) and call.args and dotted(call.func.value):
                added.setdefault(_variable(module, call.func.value), []).append(call.args[-1])
    for target in module.nodes(ast.Subscript):
        if isinstance(target.ctx, ast.Store) and dotted(target.value) and (item := module.assigned_value(target)):
            added.setdefault(_variable(module, target.value), []).append(item)
    return added
