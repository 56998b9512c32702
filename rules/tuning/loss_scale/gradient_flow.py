"""Follows what is given to `apply_gradients` back, through clipping and averaging, to the calls that computed it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Module, Value, per_module
from npumigrate.semantics.scopes import FUNCTIONS
from npumigrate.semantics.signatures import argument, dotted, last_name

GRADIENTS = frozenset(
    (
        "tensorflow.gradients",
        "tensorflow.python.ops.gradients.gradients",
        "tensorflow.python.ops.gradients_impl.gradients",
    )
)
_COMPUTING = frozenset(("compute_gradients", "gradients", "gradient", "get_gradients", "_scaled_gradients"))
_ADDING = ("append", "extend", "insert", "add", "update")
_MOST_STEPS = 3000


def gradient_sources(module: Module, apply: ast.Call) -> list[Value]:
    """The calls, in any file, whose results may flow into the gradients. Their own arguments are not followed."""
    given = argument(apply, "grads_and_vars", 0)
    pending: list[tuple[Module, ast.AST]] = [(module, given)] if given else []
    seen = {node for _, node in pending}
    sources = []
    for home, node in pending:
        if isinstance(node, ast.Call) and _computes_gradients(home, node):
            sources.append(Value(home, node))
        elif len(pending) < _MOST_STEPS:
            for step in _inputs(home, node):
                if step[1] not in seen:
                    seen.add(step[1])
                    pending.append(step)
    return sources


def _computes_gradients(module: Module, call: ast.Call) -> bool:
    if module.names(call.func) & GRADIENTS or last_name(call.func) == "_scaled_gradients":
        return True
    return last_name(call.func) in _COMPUTING and not _own_functions(module, call)


def _own_functions(module: Module, call: ast.Call) -> list[Value]:
    """An optimizer class's own compute_gradients is not looked into."""
    functions = [value for value in module.values(call.func) if isinstance(value.node, FUNCTIONS)]
    is_of_optimizer = last_name(call.func) == "compute_gradients" and any(
        value.instance_of and value.module.library_bases(value.instance_of)
        for value in module.values(getattr(call.func, "value", call.func))
    )
    return [] if is_of_optimizer else functions


def _inputs(module: Module, node: ast.AST) -> Iterator[tuple[Module, ast.AST]]:
    if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
        yield from ((module, value) for value in _assigned(module, node))
    elif isinstance(node, ast.Name | ast.Attribute):
        yield from ((module, item) for item in _stores(module, node))
        yield from ((module, item) for item in _additions(module).get(_place(module, node), ()))
    elif isinstance(node, ast.arg):
        yield from ((module, item) for item in _passed(module, node))
    else:
        yield from ((module, child) for child in ast.iter_child_nodes(node))
        for function in _own_functions(module, node) if isinstance(node, ast.Call) else ():
            yield from ((function.module, item) for item in function.module.returns.get(function.node, ()))


def _stores(module: Module, node: ast.Name | ast.Attribute) -> list[ast.AST]:
    if isinstance(node, ast.Name):
        found = (binding.node for binding in module.bindings(node.id, node))
        return [item for item in found if isinstance(item, ast.Name | ast.arg)]
    return [*attribute_stores(module, node)] or [node.value]


def attribute_stores(module: Module, node: ast.Attribute) -> list[ast.Attribute]:
    """The assignments to `owner.name` above a use of it, else those to `self.name` anywhere in its class."""
    cls = next((outer for outer in module.ancestors(node) if isinstance(outer, ast.ClassDef)), None)
    of_class = module.self_stores.get((cls, node.attr), []) if cls and isinstance(node.value, ast.Name) else []
    return module.stores_reaching(node) or of_class


def _assigned(module: Module, target: ast.expr) -> list[ast.AST]:
    if value := module.assigned_value(target):
        return [value]
    outer = next(node for node in module.ancestors(target) if not isinstance(node, ast.Tuple | ast.List | ast.Starred))
    if isinstance(outer, ast.For | ast.comprehension):
        return [outer.iter]
    if isinstance(outer, ast.AugAssign) and isinstance(target, ast.Name):
        return [outer.value, *_stores(module, target)]
    return [outer.value] if isinstance(outer, ast.Assign | ast.AugAssign) else []


def _passed(module: Module, parameter: ast.arg) -> Iterator[ast.expr]:
    function = module.function(parameter)
    if function and parameter in function.args.args:
        for call, skipped in module.callers(function):
            if given := argument(call, parameter.arg, function.args.args.index(parameter) - skipped):
                yield given


def _place(module: Module, node: ast.expr) -> tuple[object, str | None]:
    """A local name belongs to its function, and an attribute to no function."""
    return module.function(node) if isinstance(node, ast.Name) else None, dotted(node)


@per_module
def _additions(module: Module) -> dict[tuple[object, str | None], list[ast.expr]]:
    """What is put into each list or dictionary after it is made."""
    added: list[tuple[ast.expr, ast.expr]] = [
        (call.func.value, call.args[-1])
        for name in _ADDING
        for call in module.calls_named(name)
        if isinstance(call.func, ast.Attribute) and call.args
    ]
    stored = (node for node in module.nodes(ast.Subscript) if isinstance(node.ctx, ast.Store))
    added += [(node.value, value) for node in stored if (value := module.assigned_value(node))]
    additions: dict[tuple[object, str | None], list[ast.expr]] = {}
    for container, value in added:
        if dotted(container):
            additions.setdefault(_place(module, container), []).append(value)
    return additions
