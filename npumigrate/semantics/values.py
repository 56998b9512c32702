"""Follows an expression back to where its value comes from, across names, attributes, calls and files."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from npumigrate.semantics import bindings
from npumigrate.semantics.identity import original_node
from npumigrate.semantics.scopes import FUNCTIONS, Binding, Function
from npumigrate.semantics.signatures import argument, default_of, is_decorated, last_name, may_hide, position_of

if TYPE_CHECKING:
    from npumigrate.semantics.module import Module

_DEEPEST = 48
_MOST_VALUES = 24
_LONGEST_NAME = 400
_BUILTINS = frozenset(dir(builtins))


class Value(NamedTuple):
    """One thing that an expression may be.

    `node` is where it comes from: a literal, a call, a def, a class, the tree of one of the user's modules, or the
    point at which the trail ends (such as a parameter that nothing passes).
    """

    module: Module
    node: ast.AST
    # For a library's object, its canonical name. Results of calls end in "()": "tensorflow.Graph().as_default".
    name: str | None = None
    # For an instance of one of the user's classes, that class.
    instance_of: Value | None = None
    # The name is one of several that star imports of libraries might have bound.
    is_guess: bool = False

    @property
    def is_none(self) -> bool:
        return isinstance(self.node, ast.Constant) and self.node.value is None

    @property
    def identity(self) -> ast.AST:
        """A key that is the same for this value in a file's edited copy and in the copy that its importers see."""
        return original_node(self.module, self.node)

    def called_names(self) -> list[str]:
        """The library names that calling this stands for: its own, or the classes whose `__init__` it inherits."""
        if self.name:
            return [self.name]
        if not isinstance(self.node, ast.ClassDef) or self.instance_of or not self.node.bases:
            return []
        return [value.name.removesuffix(".__init__") for value in self.module.member(self, "__init__") if value.name]


Values = tuple[Value, ...]


class Tracer:
    """Answers one question. Complete answers are kept by their module; those cut short by a cycle only here."""

    def __init__(self) -> None:
        self._open: set[ast.AST] = set()
        self._partial: dict[ast.AST, Values] = {}
        self._cuts = 0

    def values(self, module: Module, node: ast.AST) -> Values:
        known = module.known_values.get(node)
        if known is not None:
            return known
        if node in self._partial or node in self._open or len(self._open) > _DEEPEST:
            self._cuts += 1
            return self._partial.get(node, () if node in self._open else (Value(module, node),))
        cuts = self._cuts
        self._open.add(node)
        found = tuple(self._trace(module, node))
        if len(found) > 1:
            found = tuple(dict.fromkeys(found))[:_MOST_VALUES]
        self._open.remove(node)
        (module.known_values if self._cuts == cuts else self._partial)[node] = found
        return found

    def _all(self, module: Module, nodes: Iterable[ast.AST]) -> Iterator[Value]:
        for node in nodes:
            yield from self.values(module, node)

    def _trace(self, module: Module, node: ast.AST) -> Iterable[Value]:
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            assigned = module.assigned_value(node)
            return self.values(module, assigned) if assigned else [Value(module, node)]
        if isinstance(node, ast.Name):
            return self.named(module, node.id, node)
        if isinstance(node, ast.Attribute):
            return self._attribute(module, node)
        if isinstance(node, ast.Call):
            return self._result(module, node)
        if isinstance(node, ast.alias):
            return self._imported(module, node, node.name)
        if isinstance(node, ast.arg):
            return self._parameter(module, node)
        if isinstance(node, ast.IfExp):
            return self._all(module, (node.body, node.orelse))
        if isinstance(node, ast.BoolOp):
            return self._all(module, node.values)
        if isinstance(node, ast.NamedExpr):
            return self.values(module, node.value)
        return [Value(module, node)]

    def named(self, module: Module, name: str, at: ast.AST) -> list[Value]:
        """What a name would mean at a node."""
        found = bindings.reaching(module, name, at)
        if found:
            return self.bound(module, found)
        if name in _BUILTINS:
            return [Value(module, at, f"builtins.{name}")]
        if name in module.project.libraries.unmistakable_names:
            return [Value(module, at, module.project.libraries.unmistakable_names[name])]
        libraries = module.starred_libraries
        guesses = [
            Value(module, at, module.project.libraries.canonical(f"{star}.{name}"), None, len(libraries) > 1)
            for star in libraries
        ]
        return guesses or [Value(module, at)]

    def bound(self, module: Module, found: list[Binding]) -> list[Value]:
        values: list[Value] = []
        for binding in found:
            if isinstance(binding.node, ast.alias) and binding.node.name == "*":
                values += self._starred(module, binding.node, binding.name)
            else:
                values += self.values(module, binding.node)
        return values

    def _starred(self, module: Module, star: ast.alias, name: str) -> list[Value]:
        source = module.star_source(star)
        if source is None:
            return [
                Value(
                    module,
                    star,
                    module.project.libraries.canonical(module.import_target(star).removesuffix("*") + name),
                )
            ]
        if star in self._open:
            self._cuts += 1
            return []
        self._open.add(star)
        found = self.member(Value(source, source.tree), name)
        self._open.remove(star)
        return found

    def _imported(self, module: Module, alias: ast.alias, name: str) -> list[Value]:
        statement = module.parent(alias)
        if isinstance(statement, ast.ImportFrom):
            source = module.project.find(module, statement.module or "", statement.level)
            if source:
                found = [value for value in self.member(Value(source, source.tree), name) if value.node is not alias]
                child = None if found else module.project.submodule(source, name)
                return [Value(child, child.tree)] if child else found or [Value(module, alias)]
            return [
                Value(
                    module,
                    alias,
                    None if statement.level else module.project.libraries.canonical(module.import_target(alias)),
                )
            ]
        target = name if alias.asname else name.partition(".")[0]
        source = module.project.find(module, target)
        return [
            Value(source, source.tree) if source else Value(module, alias, module.project.libraries.canonical(target))
        ]

    def _attribute(self, module: Module, node: ast.Attribute) -> Iterator[Value]:
        stored = module.stores_reaching(node)
        if stored and bindings.always_precedes(module, stored[-1], node):
            yield from self.values(module, stored[-1])
            return
        yield from self._all(module, stored)
        for owner in self.values(module, node.value):
            if owner.name:
                name = (
                    module.project.libraries.canonical(f"{owner.name}.{node.attr}")
                    if len(owner.name) < _LONGEST_NAME
                    else None
                )
                yield Value(module, node, name, None, owner.is_guess)
            elif not owner.is_none:
                yield from self.member(owner, node.attr) or ([] if stored else [Value(module, node)])

    def member(self, owner: Value, name: str) -> list[Value]:
        """An attribute of one of the user's modules, classes or instances."""
        module = owner.module
        if isinstance(owner.node, ast.Module):
            found = self.bound(module, bindings.at_end(module, module.index.top, name))
            child = None if found else module.project.submodule(module, name)
            return [Value(child, child.tree)] if child else found
        if owner.instance_of:
            return self._inherited(self.lineage(owner.instance_of), name, on_instance=True)
        if isinstance(owner.node, ast.ClassDef):
            return self._inherited(self.lineage(owner), name, on_instance=False)
        return []

    def lineage(self, cls: Value) -> list[Value]:
        """A class and all its bases, the user's and the libraries', nearest first."""
        classes = [cls]
        for current in classes:
            if isinstance(current.node, ast.ClassDef) and len(classes) < _MOST_VALUES:
                classes += [base for base in self._all(current.module, current.node.bases) if base not in classes]
        return classes

    def _inherited(self, classes: list[Value], name: str, on_instance: bool) -> list[Value]:
        found: list[Value] = []
        for cls in classes:
            if isinstance(cls.node, ast.ClassDef):
                module = cls.module
                if on_instance:
                    found += self._all(module, module.self_stores.get((cls.node, name), ())[:_MOST_VALUES])
                declared = self.bound(module, bindings.at_end(module, module.index.scope_inside(cls.node), name))
                for value in declared:
                    is_property = isinstance(value.node, FUNCTIONS) and is_decorated(value.node, "property")
                    found += self._returned(value) if is_property else [value]
                if declared:
                    return found
        libraries = [cls for cls in classes if cls.name and cls.name != "builtins.object"]
        return found or [cls._replace(name=f"{cls.name}{'()' * on_instance}.{name}") for cls in libraries]

    def _result(self, module: Module, call: ast.Call) -> Iterator[Value]:
        for callee in self.values(module, call.func):
            if callee.name == "builtins.super":
                yield from self._super(module, call)
            elif callee.name == "builtins.getattr" and (members := self._library_members(module, call)):
                yield from members
            elif callee.name:
                yield Value(module, call, f"{callee.name}()", None, callee.is_guess)
            elif isinstance(callee.node, ast.ClassDef) and not callee.instance_of:
                yield Value(module, call, None, callee)
            elif not callee.is_none:
                yield from self._returned(callee) or [Value(module, call)]

    def _library_members(self, module: Module, call: ast.Call) -> list[Value]:
        """`getattr(tf, "Session")` is `tf.Session`."""
        if len(call.args) != 2 or not isinstance(call.args[1], ast.Constant):
            return []
        owners = [owner.name for owner in self.values(module, call.args[0])]
        names = [f"{owner}.{call.args[1].value!s}" for owner in owners if owner]
        return (
            [Value(module, call, module.project.libraries.canonical(name)) for name in names]
            if len(names) == len(owners)
            else []
        )

    def _super(self, module: Module, call: ast.Call) -> Iterator[Value]:
        cls = next((node for node in module.ancestors(call) if isinstance(node, ast.ClassDef)), None)
        for base in self._all(module, cls.bases if cls else ()):
            yield Value(module, call, f"{base.name}()") if base.name else Value(module, call, None, base)

    def _returned(self, function: Value) -> list[Value]:
        if isinstance(function.node, ast.Lambda):
            return list(self.values(function.module, function.node.body))
        return list(self._all(function.module, function.module.returns.get(function.node, ())))

    def _parameter(self, module: Module, parameter: ast.arg) -> list[Value]:
        function = module.parent(module.parent(parameter))
        if not isinstance(function, FUNCTIONS) or parameter in (function.args.vararg, function.args.kwarg):
            return [Value(module, parameter)]
        owner = module.parent(function)
        is_first = isinstance(owner, ast.ClassDef) and position_of(function, parameter) == 0
        if is_first and not is_decorated(function, "staticmethod"):
            cls = Value(module, owner)
            return [cls if is_decorated(function, "classmethod") else Value(module, parameter, None, cls)]
        passed = self.passed(module, parameter, module)
        if passed:
            return passed
        default = default_of(function, parameter)
        return [Value(module, parameter), *(self.values(module, default) if default else ())]

    def passed(self, module: Module, parameter: ast.arg, caller: Module) -> list[Value]:
        """What the calls in `caller` pass for a parameter of a function in `module`."""
        function = module.parent(module.parent(parameter))
        if not isinstance(function, FUNCTIONS):
            return []
        position, default = position_of(function, parameter), default_of(function, parameter)
        found: list[Value] = []
        for call, skipped in self.calls_of(module, function, caller):
            at = None if position is None else position - skipped
            given = argument(call, parameter.arg, at)
            if given:
                found += self.values(caller, given)
            elif default and not may_hide(call, at):
                found += self.values(module, default)
            else:
                found.append(Value(module, parameter))
        return found

    def calls_of(self, module: Module, function: Function, caller: Module) -> Iterator[tuple[ast.Call, int]]:
        """The calls of a function in `caller`, each with the number of parameters (self) that it leaves out."""
        owner = module.parent(function)
        is_method = isinstance(owner, ast.ClassDef) and not is_decorated(function, "staticmethod")
        names = {function.name: function}
        if isinstance(owner, ast.ClassDef) and function.name == "__init__":
            names[owner.name] = owner  # type: ignore[assignment]
        for name, definition in names.items():
            for call in caller.calls_named(name)[: 2 * _MOST_VALUES]:
                if any(_is_definition(value, module, definition) for value in self.values(caller, call.func)):
                    yield call, int(is_method and not self._passes_self(caller, call, function))

    def _passes_self(self, module: Module, call: ast.Call, function: Function) -> bool:
        """True for `Base.method(self, ...)`."""
        if not isinstance(call.func, ast.Attribute) or is_decorated(function, "classmethod"):
            return False
        owners = self.values(module, call.func.value)
        return last_name(call.func) == function.name and any(isinstance(v.node, ast.ClassDef) for v in owners)


def _is_definition(value: Value, module: Module, definition: ast.AST) -> bool:
    if value.node is definition:
        return True
    # A file that is being edited is a newer `Module` than the one that its importers see.
    return (
        value.module is not module
        and value.module.path == module.path
        and type(value.node) is type(definition)
        and _qualified(value.module, value.node) == _qualified(module, definition)
    )


def _qualified(module: Module, definition: ast.AST) -> list[str]:
    return [getattr(node, "name", "") for node in (definition, *module.ancestors(definition))]
