"""Follows a value forward, to the places that use it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator

from npumigrate.frameworks.imports import uses_tensorflow
from npumigrate.rule_api import Module, per_module
from npumigrate.semantics.call_graph import callees, callers
from npumigrate.semantics.mentions import readers, reads_of
from npumigrate.semantics.signatures import dotted

Place = tuple[Module, ast.expr]
Step = Callable[[Module, ast.expr], Iterable[ast.expr]]


def uses_of(module: Module, node: ast.expr, step: Step | None = None) -> list[Place]:
    """Returns an expression and all that may hold its value, through names, attributes, arguments and results.

    `step` gives further expressions to follow from one of those, such as `x[key]` from `x`.
    """
    found = [(module, node)]
    seen = {node}
    for owner, current in found:
        following = list(_next_holders(owner, current))
        if step:
            following += [(owner, other) for other in step(owner, current)]
        for place in following:
            if place[1] not in seen:
                seen.add(place[1])
                found.append(place)
    return found


def _next_holders(module: Module, node: ast.expr) -> Iterator[Place]:
    outer = module.parent(node)
    if isinstance(outer, ast.keyword):
        outer = module.parent(outer)
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield from ((module, read) for read in readers(module, node.id, node))
    elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
        yield from ((module, read) for read in reads_of(module, node.attr) if dotted(read) == dotted(node))
    elif isinstance(outer, ast.Assign) and outer.value is node:
        yield from ((module, target) for target in outer.targets)
    elif isinstance(outer, ast.withitem) and outer.optional_vars:
        yield module, outer.optional_vars
    elif isinstance(outer, ast.IfExp) and outer.test is not node:
        yield module, outer
    elif isinstance(outer, ast.Return) and (function := module.function(outer)):
        yield from ((edge.caller, edge.call) for edge in callers(module, function))
    elif isinstance(outer, ast.Call) and outer.func is not node:
        for edge in callees(module, outer):
            for parameter in edge.function.args.args:
                if edge.argument(parameter) is node:
                    yield from ((edge.module, read) for read in readers(edge.module, parameter.arg, parameter))


def member_read(module: Module, node: ast.expr) -> str | None:
    """Returns "c" for the `a.b` in `a.b.c`."""
    outer = module.parent(node)
    return outer.attr if isinstance(outer, ast.Attribute) else None


def item_of(module: Module, node: ast.expr) -> ast.Subscript | None:
    """Returns `x[key]` for its `x`."""
    outer = module.parent(node)
    return outer if isinstance(outer, ast.Subscript) and outer.value is node else None


@per_module
def runs_with_tensorflow(module: Module) -> bool:
    """Whether a file uses TensorFlow, or is imported by one that does."""
    return uses_tensorflow(module) or any(map(uses_tensorflow, module.program.importers))
