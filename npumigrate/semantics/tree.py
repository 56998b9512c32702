"""Questions about the syntax tree of one file. None of them needs to know what a name means."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, count
from typing import TypeVar

from npumigrate.semantics.scopes import FUNCTIONS, Function, Index, start_of
from npumigrate.semantics.signatures import dotted, last_name, package_of
from npumigrate.source.text import Source

Node = TypeVar("Node", bound=ast.AST)


class FileTree:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.tree = source.tree

    @cached_property
    def index(self) -> Index:
        return Index(self.tree)

    # Moving around

    def parent(self, node: ast.AST) -> ast.AST:
        return self.index.parents[node]

    def call_of(self, function: ast.AST) -> ast.Call | None:
        """Returns `f(x)` for its `f`, and None for a node that is not called."""
        outer = self.parent(function)
        return outer if isinstance(outer, ast.Call) and outer.func is function else None

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        parents = self.index.parents
        while node in parents:
            node = parents[node]
            yield node

    def statement(self, node: ast.AST) -> ast.stmt:
        """The innermost statement that is or holds a node."""
        while not isinstance(node, ast.stmt):
            node = self.index.parents[node]
        return node

    def top_statement(self, node: ast.AST) -> ast.stmt:
        """The statement of the file's own body that is or holds a node."""
        while self.parent(node) is not self.tree:
            node = self.parent(node)
        return self.statement(node)

    def function(self, node: ast.AST) -> Function | None:
        """The innermost function around a node."""
        for parent in self.ancestors(node):
            if isinstance(parent, FUNCTIONS):
                return parent
        return None

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        """The list of statements that a statement belongs to."""
        owner = self.parent(statement)
        for field in ("finalbody", "orelse"):
            block: list[ast.stmt] = getattr(owner, field, [])
            if block and start_of(block[0]) <= start_of(statement):
                return block
        body: list[ast.stmt] = getattr(owner, "body", [])
        return body

    def branches(self, node: ast.AST) -> Iterator[tuple[ast.If | ast.IfExp, bool]]:
        """Each condition around a node, innermost first, and whether the node is on its true side."""
        for parent in self.ancestors(node):
            if isinstance(parent, ast.If) and isinstance(node, ast.stmt):
                yield parent, self.block_of(node) is parent.body
            elif isinstance(parent, ast.IfExp) and node is not parent.test:
                yield parent, node is parent.body
            node = parent

    def assigned_value(self, target: ast.AST) -> ast.expr | None:
        """The expression that a stored name or attribute is given. For `with f() as x` that is `f()`."""
        owner = self.parent(target)
        if isinstance(owner, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            return owner.value
        if isinstance(owner, ast.withitem):
            return owner.context_expr
        if isinstance(owner, ast.Tuple | ast.List) and isinstance(self.parent(owner), ast.Assign):
            packed = self.assigned_value(owner)
            if isinstance(packed, ast.Tuple | ast.List) and len(packed.elts) == len(owner.elts):
                return next(item for slot, item in zip(owner.elts, packed.elts, strict=True) if slot is target)
        return None

    # Finding nodes

    def nodes(self, kind: type[Node]) -> list[Node]:
        """All nodes of one class, outer and earlier ones first."""
        return self.index.by_type.get(kind, [])

    def calls_named(self, name: str) -> list[ast.Call]:
        """The calls whose function is written with this last word, whatever it is. Cheap, and only a first filter."""
        return self.calls_by_last_name.get(name, [])

    @cached_property
    def calls_by_last_name(self) -> dict[str | None, list[ast.Call]]:
        calls: defaultdict[str | None, list[ast.Call]] = defaultdict(list)
        for call in self.nodes(ast.Call):
            calls[last_name(call.func)].append(call)
        return dict(calls)

    @cached_property
    def reads_by_word(self) -> dict[str, list[ast.expr]]:
        """The attributes and names that are read, by their last word. A renamed import is under both of its names."""
        reads: defaultdict[str, list[ast.expr]] = defaultdict(list)
        for attribute in self.nodes(ast.Attribute):
            if type(attribute.ctx) is ast.Load:
                reads[attribute.attr].append(attribute)
        renamed = {alias.asname: word for word, aliases in self.renamed_imports.items() for alias in aliases}
        for name in self.nodes(ast.Name):
            if type(name.ctx) is ast.Load:
                reads[name.id].append(name)
                if name.id in renamed:
                    reads[renamed[name.id]].append(name)
        return dict(reads)

    @cached_property
    def returns(self) -> dict[ast.AST | None, list[ast.expr]]:
        """The expressions that each function returns."""
        returned: dict[ast.AST | None, list[ast.expr]] = {}
        for statement in self.nodes(ast.Return):
            if statement.value:
                returned.setdefault(self.function(statement), []).append(statement.value)
        return returned

    @cached_property
    def attribute_stores(self) -> dict[str, dict[tuple[ast.AST, str | None], list[ast.Attribute]]]:
        """Each `owner.name = ...`, by the name, then by the scope and the spelling of the owner."""
        stores: dict[str, dict[tuple[ast.AST, str | None], list[ast.Attribute]]] = {}
        for node in self.nodes(ast.Attribute):
            if type(node.ctx) is ast.Store:
                key = (self.index.scope_of(node).node, dotted(node.value))
                stores.setdefault(node.attr, {}).setdefault(key, []).append(node)
        return stores

    @cached_property
    def self_stores(self) -> dict[tuple[ast.AST, str], list[ast.Attribute]]:
        """Each `self.name = ...`, by class and name."""
        stores: dict[tuple[ast.AST, str], list[ast.Attribute]] = {}
        for name, by_owner in self.attribute_stores.items():
            for (scope, owner), nodes in by_owner.items():
                if isinstance(scope, FUNCTIONS) and scope.args.args and scope.args.args[0].arg == owner:
                    stores.setdefault((self.parent(scope), name), []).extend(nodes)
        return stores

    # Names in use

    @cached_property
    def identifiers(self) -> frozenset[str]:
        """Every name that is read or bound anywhere in the file. Attributes and keywords do not count."""
        names = {node.id for node in self.nodes(ast.Name)}
        return frozenset(names.union(*(scope.bindings for scope in self.index.scopes.values())))

    def free_name(self, *wishes: str) -> str:
        """The first of these names that the file does not use, or else the last one with a number."""
        numbered = (f"{wishes[-1]}_{number}" for number in count(2))
        return next(name for name in chain(wishes, numbered) if name not in self.identifiers)

    # Imports

    def import_target(self, alias: ast.alias) -> str:
        """What an import names, as it is written: "a.b", "a.b.*", or ".b" if it is relative."""
        return self.import_targets[alias]

    @cached_property
    def import_targets(self) -> dict[ast.alias, str]:
        targets = {}
        for alias in self.nodes(ast.alias):
            statement = self.parent(alias)
            prefix = ""
            if isinstance(statement, ast.ImportFrom):
                prefix = "." * statement.level
                if statement.module:
                    prefix += f"{statement.module}."
            targets[alias] = prefix + alias.name
        return targets

    @cached_property
    def imported_packages(self) -> frozenset[str]:
        """The first word of every absolute import, anywhere in the file."""
        return frozenset(map(package_of, self.import_targets.values()))

    @cached_property
    def renamed_imports(self) -> dict[str, list[ast.alias]]:
        """The imports that `as` gives another name, by the last word of what they import."""
        renamed: dict[str, list[ast.alias]] = {}
        for alias in self.nodes(ast.alias):
            word = alias.name.rpartition(".")[2]
            if alias.asname and alias.asname != word:
                renamed.setdefault(word, []).append(alias)
        return renamed
