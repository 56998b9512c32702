"""One parsed file, and the questions that rules ask about it."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from npumigrate.semantics import bindings
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.program import Program
from npumigrate.semantics.scopes import FUNCTIONS, Binding, Function, Index, end_of, start_of
from npumigrate.semantics.signatures import dotted, last_name, package_of
from npumigrate.semantics.values import Tracer, Value, Values
from npumigrate.source.text import Source

if TYPE_CHECKING:
    from npumigrate.semantics.project import Project

Node = TypeVar("Node", bound=ast.AST)

__all__ = ["Module", "per_module"]


class Module:
    def __init__(self, source: Source, path: Path | None, project: Project) -> None:
        self.source = source
        self.tree = source.tree
        self.path = path  # absolute; None for code that has no file, and so no neighbours
        self.project = project
        self.original = self  # the file as it was before this run's edits
        # Takes an offset in this text to the one in the original's, or to None for text that an edit added.
        self.to_original: Callable[[int], int | None] = lambda offset: offset
        self.program = Program(self)
        self.known_values: dict[ast.AST, Values] = {}
        self.memo: dict[object, Any] = {}

    # The tree

    @cached_property
    def index(self) -> Index:
        return Index(self.tree)

    def nodes(self, kind: type[Node]) -> list[Node]:
        """All nodes of one class, outer and earlier ones first."""
        return self.index.by_type.get(kind, [])

    def parent(self, node: ast.AST) -> ast.AST:
        return self.index.parents[node]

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
        return self.statement([node, *self.ancestors(node)][-2])

    def function(self, node: ast.AST) -> Function | None:
        """The innermost function around a node."""
        return next((parent for parent in self.ancestors(node) if isinstance(parent, FUNCTIONS)), None)

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        """The list of statements that one belongs to."""
        owner = self.parent(statement)
        blocks: list[list[ast.stmt]] = [getattr(owner, field, []) for field in ("finalbody", "orelse", "body")]
        return next(block for block in blocks if block and start_of(block[0]) <= start_of(statement))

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

    # Meanings

    def bindings(self, name: str, at: ast.AST) -> list[Binding]:
        """The bindings of a name that may hold at a node."""
        return bindings.reaching(self, name, at)

    def values(self, node: ast.AST, everywhere: bool = False) -> Values:
        """What an expression may be.

        Parameters are followed to the calls in their own file, and with `everywhere` also to the files that import it.
        """
        found = self.known_values.get(node) or Tracer().values(self, node) or (Value(self, node),)
        return tuple(self._from_importers(found, 3)) if everywhere else found

    def _from_importers(self, found: Values, hops: int) -> Iterator[Value]:
        for value in found:
            passed: list[Value] = []
            if hops and isinstance(value.node, ast.arg) and not value.instance_of:
                for importer in self.project.importers(value.module):
                    passed += Tracer().passed(value.module, value.node, importer)
            yield from self._from_importers(tuple(passed), hops - 1) if passed else [value]

    def names(self, node: ast.AST) -> set[str]:
        """The canonical library names that an expression may have. One of the user's subclasses has none."""
        return {value.name for value in self.values(node) if value.name}

    def resolve(self, node: ast.AST) -> str | None:
        """The canonical library name that an expression is sure to have."""
        names = {value.name for value in self.values(node) if not value.is_none}
        return names.pop() if len(names) == 1 else None

    def is_surely(self, node: ast.AST, names: Collection[str]) -> bool:
        """Whether an expression is one of these library names on every path (where it is not None)."""
        values = [value for value in self.values(node) if not value.is_none]
        return any(value.name in names for value in values) and all(
            value.name in names or (value.is_guess and package_of(value.name or "") in self.project.libraries.packages)
            for value in values
        )

    def meaning(self, name: str, at: ast.AST) -> list[Value]:
        """What a name would be if it were written at a node."""
        return Tracer().named(self, name, at)

    def bound_values(self, found: list[Binding]) -> list[Value]:
        """What some bindings give their name."""
        return Tracer().bound(self, found)

    @cached_property
    def identifiers(self) -> frozenset[str]:
        """Every name that is read or bound anywhere in the file, attributes and keywords aside."""
        bound = (name for scope in self.index.scopes.values() for name in scope.bindings)
        return frozenset((*bound, *(node.id for node in self.nodes(ast.Name))))

    def free_name(self, *wishes: str) -> str:
        """The first of these names that the file does not use, else the last with a number."""
        numbered = (f"{wishes[-1]}_{number}" for number in count(2))
        return next(name for name in chain(wishes, numbered) if name not in self.identifiers)

    def library_bases(self, cls: Value) -> list[str]:
        """The library classes that a class is or inherits from."""
        return [base.name for base in Tracer().lineage(cls) if base.name]

    def member(self, owner: Value, name: str) -> list[Value]:
        """An attribute of one of the user's modules, classes or instances, inherited ones included."""
        return Tracer().member(owner, name)

    def callers(self, function: Function, caller: Module | None = None) -> list[tuple[ast.Call, int]]:
        """The calls of one of this file's functions, each with the number of parameters (self) that it leaves out."""
        return list(Tracer().calls_of(self, function, caller or self))

    def calls_named(self, name: str) -> list[ast.Call]:
        """Calls by the last word of what they call, whatever that is. Cheap, and only a first sieve."""
        return self._calls_by_last_name.get(name, [])

    def calls_to(self, names: Collection[str]) -> list[ast.Call]:
        """The calls that are sure to be of these library names."""
        return [call for call in self.possible_calls_to(names) if self.is_surely(call.func, names)]

    def possible_calls_to(self, names: Collection[str]) -> list[ast.Call]:
        if "library_calls" not in vars(self) and not self._program_spells(names):
            return []
        calls = self.library_calls
        wanted = names if len(names) < len(calls) else [name for name in calls if name in names]
        return sorted({call for name in wanted for call in calls.get(name, ())}, key=start_of)

    def _program_spells(self, names: Collection[str]) -> bool:
        """Spares resolving every call, when neither this file nor one that it imports has a name's last word."""
        words = {name.rstrip("()").rpartition(".")[2] for name in names}
        modules = chain([self], (other for _, other in self.project.reachable(self)))
        return any(not words.isdisjoint(module._words) for module in modules)

    @cached_property
    def _words(self) -> frozenset[str]:
        imported = (word for alias in self.nodes(ast.alias) for word in self.import_target(alias).split("."))
        looked_up = (
            part.value for call in self.calls_named("getattr") for part in call.args if isinstance(part, ast.Constant)
        )
        return self.identifiers.union(imported, map(str, looked_up), (node.attr for node in self.nodes(ast.Attribute)))

    @cached_property
    def library_calls(self) -> dict[str, list[ast.Call]]:
        """All calls, by each canonical name that they may be of."""
        calls: dict[str, list[ast.Call]] = {}
        for call in self.nodes(ast.Call):
            for name in self.names(call.func):
                calls.setdefault(name, []).append(call)
        return calls

    @cached_property
    def class_calls(self) -> list[ast.Call]:
        """The calls that may make an instance of one of the user's own subclasses."""
        return [
            call
            for call in self.nodes(ast.Call)
            if any(isinstance(value.node, ast.ClassDef) and value.node.bases for value in self.values(call.func))
        ]

    # Imports

    def import_target(self, alias: ast.alias) -> str:
        """What an import names, as it is written: "a.b", "a.b.*", or ".b" if it is relative."""
        statement = self.parent(alias)
        if isinstance(statement, ast.ImportFrom):
            return "." * statement.level + ".".join(filter(None, (statement.module, alias.name)))
        return alias.name

    @cached_property
    def imported_packages(self) -> frozenset[str]:
        """The first word of every absolute import, anywhere in the file."""
        return frozenset(package_of(self.import_target(alias)) for alias in self.nodes(ast.alias))

    def star_source(self, star: ast.alias) -> Module | None:
        """The user's module that a star import reads."""
        statement: Any = self.parent(star)
        return self.project.find(self, statement.module or "", statement.level)

    def names_from_star(self, star: ast.alias) -> frozenset[str]:
        if star not in self.memo:
            self.memo[star] = bindings.star_names(self, star)
        names: frozenset[str] = self.memo[star]
        return names

    @cached_property
    def starred_libraries(self) -> list[str]:
        """Libraries that are star-imported here, or by the user's modules that are, and so may bind any name."""
        libraries, modules = [], [self]
        for module in modules:
            for star in module.index.star_imports:
                source = module.star_source(star)
                if source is None:
                    libraries.append(module.import_target(star).removesuffix(".*"))
                elif all(source.path != seen.path for seen in modules):
                    modules.append(source)
        libraries = [name for name in dict.fromkeys(libraries) if name not in self.project.libraries.star_names]
        return [name for name in libraries if package_of(name) not in self.project.libraries.general] or libraries

    # Tables for the tracer

    @cached_property
    def _calls_by_last_name(self) -> dict[str | None, list[ast.Call]]:
        calls: dict[str | None, list[ast.Call]] = {}
        for call in self.nodes(ast.Call):
            calls.setdefault(last_name(call.func), []).append(call)
        return calls

    @cached_property
    def returns(self) -> dict[ast.AST | None, list[ast.expr]]:
        """What each function returns."""
        returned: dict[ast.AST | None, list[ast.expr]] = {}
        for statement in self.nodes(ast.Return):
            if statement.value:
                returned.setdefault(self.function(statement), []).append(statement.value)
        return returned

    @cached_property
    def _stores(self) -> dict[str, dict[tuple[ast.AST, str | None], list[ast.Attribute]]]:
        """Stored attributes by name, then by their scope and the spelling of their owner."""
        stores: dict[str, dict[tuple[ast.AST, str | None], list[ast.Attribute]]] = {}
        for node in self.nodes(ast.Attribute):
            if type(node.ctx) is ast.Store:
                key = (self.index.scope_of(node).node, dotted(node.value))
                stores.setdefault(node.attr, {}).setdefault(key, []).append(node)
        return stores

    @cached_property
    def self_stores(self) -> dict[tuple[ast.AST, str], list[ast.Attribute]]:
        """The `self.name = ...` of each class, by class and name."""
        stores: dict[tuple[ast.AST, str], list[ast.Attribute]] = {}
        for name, by_owner in self._stores.items():
            for (scope, owner), nodes in by_owner.items():
                if isinstance(scope, FUNCTIONS) and scope.args.args and scope.args.args[0].arg == owner:
                    stores.setdefault((self.parent(scope), name), []).extend(nodes)
        return stores

    def stores_reaching(self, use: ast.Attribute) -> list[ast.Attribute]:
        """The last few `owner.name = ...` before a use of `owner.name` in the same scope."""
        if use.attr not in self._stores or (owner := dotted(use.value)) is None:
            return []
        stores = self._stores[use.attr].get((self.index.scope_of(use).node, owner), [])
        last = bisect_left(
            stores,
            start_of(use),
            key=lambda store: end_of(self.parent(store)) if isinstance(self.parent(store), ast.stmt) else end_of(store),
        )
        return stores[max(last - 8, 0) : last]
