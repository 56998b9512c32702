"""One walk over a tree that records parents, scopes and what each name is bound to."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections import defaultdict
from functools import cache
from typing import Any, NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NOT_CHILDREN = frozenset(
    ("ctx", "op", "ops", "id", "attr", "arg", "name", "asname", "module", "level", "kind", "type_comment",
     "is_async", "conversion", "simple", "type_ignores", "kwd_attrs", "rest", "str")
)  # fmt: skip
_LEAVES = (ast.Global, ast.Nonlocal, ast.MatchSingleton)
_OPENS_A_SCOPE = frozenset((*FUNCTIONS, ast.ClassDef, ast.Lambda, *_COMPREHENSIONS))


class Binding(NamedTuple):
    """One place that gives a name a value."""

    name: str
    node: ast.AST  # the stored Name, or the alias, arg, def, class or except clause
    position: tuple[int, int]  # from where on it holds


class Scope:
    """The names of one module, class, function, lambda or comprehension."""

    def __init__(self, node: ast.AST, parent: Scope | None) -> None:
        self.node = node
        self.parent = parent
        self.bindings: dict[str, list[Binding]] = {}
        self.redirected: dict[str, bool] = {}  # names declared global (True) or nonlocal (False)


class Index:
    """The parent of each node, the nodes of each class, and the scopes."""

    def __init__(self, tree: ast.Module) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        self.by_type = nodes_by_type(tree, self.parents)
        self.top = Scope(tree, None)
        self.scopes: dict[ast.AST, Scope] = {tree: self.top}
        self.star_imports: list[ast.alias] = []
        self._collect_bindings()

    def scope_of(self, node: ast.AST) -> Scope:
        """The scope in which a node is evaluated: defaults, decorators and bases belong to the outer one."""
        parents = self.parents
        child = node
        while (parent := parents.get(child)) is not None:
            kind = type(parent)
            if kind in _OPENS_A_SCOPE:
                if kind is ast.Lambda:
                    inside = type(node) is ast.arg or type(child) is not ast.arguments
                elif kind in _COMPREHENSIONS:
                    inside = True
                else:
                    inside = isinstance(child, ast.stmt) or type(node) is ast.arg
                if inside:
                    return self.scope_inside(parent)
            child = parent
        return self.top

    def scope_inside(self, node: ast.AST) -> Scope:
        """The scope that a function, class, lambda or comprehension opens."""
        if node not in self.scopes:
            self.scopes[node] = Scope(node, self.scope_of(node))
        return self.scopes[node]

    def _collect_bindings(self) -> None:
        by_type = self.by_type
        for node in (*by_type[ast.Global], *by_type[ast.Nonlocal]):
            self.scope_of(node).redirected.update(dict.fromkeys(node.names, type(node) is ast.Global))
        for node in by_type[ast.arg]:
            self._bind(node.arg, node, (0, 0))
        for node in by_type[ast.Name]:
            if type(node.ctx) is ast.Store:
                self._bind(node.id, node, self._assigned_at(node))
        for node in (*by_type[ast.FunctionDef], *by_type[ast.AsyncFunctionDef], *by_type[ast.ClassDef]):
            self._bind(node.name, node, end_of(node))
        for node in by_type[ast.ExceptHandler]:
            if node.name:
                self._bind(node.name, node, start_of(node))
        for node in by_type[ast.alias]:
            if node.name == "*":
                self.star_imports.append(node)
            else:
                self._bind(node.asname or node.name.partition(".")[0], node, end_of(self.parents[node]))
        for scope in self.scopes.values():
            for bindings in scope.bindings.values():
                if len(bindings) > 1:
                    bindings.sort(key=lambda binding: binding.position)

    def _assigned_at(self, target: ast.AST) -> tuple[int, int]:
        """The position from which a stored name holds. In `x = f(x)` that is after the call."""
        owner = self.parents[target]
        if type(owner) is ast.Assign:
            return end_of(owner)
        while isinstance(owner, ast.Tuple | ast.List | ast.Starred):
            owner = self.parents[owner]
        if isinstance(owner, ast.comprehension):
            return 0, 0
        if isinstance(owner, ast.For | ast.AsyncFor):
            return end_of(owner.iter)
        return end_of(target if isinstance(owner, ast.withitem) else owner)

    def _bind(self, name: str, node: ast.AST, position: tuple[int, int]) -> None:
        scope = self.scope_of(node)
        while name in scope.redirected and scope.parent:
            scope = self.top if scope.redirected[name] else scope.parent
        scope.bindings.setdefault(name, []).append(Binding(name, node, position))


def nodes_by_type(root: ast.AST, parents: dict[ast.AST, ast.AST] | None = None) -> defaultdict[type, list[Any]]:
    """The nodes of each class, outer and earlier ones first. Also fills in `parents`. Much faster than `ast.walk`."""
    if parents is None:
        parents = {}
    by_type: defaultdict[type, list[Any]] = defaultdict(list)
    pending = [root]
    while pending:
        node = pending.pop()
        kind: type = type(node)
        by_type[kind].append(node)
        if kind is ast.Name or kind is ast.Constant:
            continue
        for field in _child_fields(kind):
            value = getattr(node, field)
            if type(value) is list:
                for child in reversed(value):
                    if child is not None:  # the key of `**more` in a dictionary
                        parents[child] = node
                        pending.append(child)
            elif value is not None:
                parents[value] = node
                pending.append(value)
    return by_type


@cache
def _child_fields(kind: type[ast.AST]) -> tuple[str, ...]:
    """The fields of a node class that hold other nodes, last first."""
    if kind in _LEAVES:
        return ()
    return tuple(field for field in reversed(kind._fields) if field not in _NOT_CHILDREN)


def start_of(node: Any) -> tuple[int, int]:
    return node.lineno, node.col_offset


def end_of(node: Any) -> tuple[int, int]:
    return node.end_lineno, node.end_col_offset


def index_in(block: list[ast.stmt], statement: ast.stmt) -> int:
    """The place of a statement in its block."""
    return bisect_left(block, start_of(statement), key=start_of)
