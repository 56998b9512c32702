"""Follows an expression back to where its value comes from, across names, attributes, calls and files."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from npumigrate.semantics import bindings
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.identity import original_node
from npumigrate.semantics.scopes import FUNCTIONS, Binding, Function
from npumigrate.semantics.signatures import argument, default_of, is_decorated, may_hide, position_of
from npumigrate.semantics.star_imports import star_source
from npumigrate.semantics.values import MOST_VALUES, Value, Values, shortened

if TYPE_CHECKING:
    from npumigrate.semantics.module import Module

# Deeper steps are postponed and not dropped. This only keeps Python's own stack short.
_STACK_DEPTH = 40
# A chain of attributes and calls with a longer name than this is an unknown value.
_LONGEST_NAME = 400
_BUILTINS = frozenset(dir(builtins))


class _Group:
    """All the bindings of a name that has very many. They are traced once, for all uses of the name."""

    def __init__(self, members: Sequence[_Step], node: ast.AST) -> None:
        self.members = members
        self.node = node  # where an unknown value is said to come from


# A binding is a step only for a star import, whose one node binds many names.
_Step = ast.AST | Binding | _Group


class _Task(NamedTuple):
    module: Module
    step: _Step
    waiting: set[_Step]  # the steps that need this one's result
    partial: dict[_Step, Values]


class _Postponed(Exception):
    """Unwinds the stack, so that a step can be traced first and the steps that need it again afterwards."""

    def __init__(self, module: Module, step: _Step) -> None:
        self.module = module
        self.step = step


class Tracer:
    """Answers one question.

    A result that met no cycle is kept by its module. One that did, as `x` does in a loop with `x = f(x)`, depends on
    where the cycle was entered, so it is kept only here.
    """

    def __init__(self) -> None:
        self._open: set[_Step] = set()
        self._partial: dict[_Step, Values] = {}
        self._cycles = 0
        self._depth = 0

    # Caching, cycles and depth

    def values(self, module: Module, step: _Step) -> Values:
        known = module.traced.get(step)
        if known is not None:
            return known
        if step in self._partial:
            self._cycles += 1
            return self._partial[step]
        if step in self._open:
            self._cycles += 1
            return (Value(module, step.node),) if isinstance(step, _Group) else ()
        if self._depth == 0:
            return self._run(module, step)
        if self._depth >= _STACK_DEPTH or isinstance(step, _Group):
            raise _Postponed(module, step)
        return self._evaluate(module, step)

    def _run(self, module: Module, step: _Step) -> Values:
        tasks = [self._task(module, step)]
        while tasks:
            task = tasks[-1]
            self._open, self._partial, self._depth = set(task.waiting), task.partial, 0
            try:
                found = self._evaluate(task.module, task.step)
            except _Postponed as postponed:
                tasks.append(self._task(postponed.module, postponed.step))
            else:
                tasks.pop()
        return found

    def _task(self, module: Module, step: _Step) -> _Task:
        if isinstance(step, _Group):
            # A group starts afresh, so that its result holds for every use.
            return _Task(module, step, {other for other in self._open if isinstance(other, _Group)}, {})
        return _Task(module, step, self._open, self._partial)

    def _evaluate(self, module: Module, step: _Step) -> Values:
        cycles = self._cycles
        self._open.add(step)
        self._depth += 1
        found = tuple(self._trace(module, step))
        self._depth -= 1
        self._open.remove(step)
        if len(found) > 1:
            found = tuple(dict.fromkeys(found))
        if len(found) > MOST_VALUES:
            found = shortened(found, Value(module, step if isinstance(step, ast.AST) else step.node))
        if self._cycles == cycles or isinstance(step, _Group):
            module.traced[step] = found
        else:
            self._partial[step] = found
        return found

    def _all(self, module: Module, steps: Iterable[_Step]) -> list[Value]:
        found: list[Value] = []
        for step in steps:
            found += self.values(module, step)
        return found

    def _trace(self, module: Module, step: _Step) -> Iterable[Value]:
        if type(step) is ast.Name or type(step) is ast.Attribute:
            if isinstance(step.ctx, ast.Store):
                assigned = module.assigned_value(step)
                return self.values(module, assigned) if assigned else [Value(module, step)]
            if isinstance(step, ast.Name):
                return self.named(module, step.id, step)
            return self._attribute(module, step)
        if isinstance(step, ast.Call):
            return self._result(module, step)
        if isinstance(step, ast.alias):
            return self._imported(module, step)
        if isinstance(step, ast.arg):
            return self._parameter(module, step)
        if isinstance(step, ast.IfExp):
            return self._all(module, (step.body, step.orelse))
        if isinstance(step, ast.BoolOp):
            return self._all(module, step.values)
        if isinstance(step, ast.NamedExpr):
            return self.values(module, step.value)
        if isinstance(step, Binding):
            return self._starred(module, step)
        if isinstance(step, _Group):
            return self._all(module, step.members)
        return [Value(module, step)]

    # Names and imports

    def named(self, module: Module, name: str, at: ast.AST) -> list[Value]:
        """What a name would mean at a node."""
        found = bindings.reaching(module, name, at)
        if len(found) > bindings.MANY:
            groups = _groups(module)
            if found[0] not in groups:
                groups[found[0]] = _Group([_step_of(binding) for binding in found], at)
            return list(self.values(module, groups[found[0]]))
        if found:
            return self.bound(module, found)
        if name in _BUILTINS:
            return [Value(module, at, f"builtins.{name}")]
        unmistakable = module.project.libraries.unmistakable_names.get(name)
        if unmistakable:
            return [Value(module, at, unmistakable)]
        libraries = module.starred_libraries
        guesses = [_library_value(module, at, f"{library}.{name}", len(libraries) > 1) for library in libraries]
        return guesses or [Value(module, at)]

    def bound(self, module: Module, found: list[Binding]) -> list[Value]:
        """The values that some bindings give their name."""
        return self._all(module, map(_step_of, found))

    def _starred(self, module: Module, binding: Binding) -> list[Value]:
        star = binding.node
        assert isinstance(star, ast.alias)
        source = star_source(module, star)
        if source:
            return self.member(Value(source, source.tree), binding.name)
        return [_library_value(module, star, module.import_target(star).removesuffix("*") + binding.name)]

    def _imported(self, module: Module, alias: ast.alias) -> list[Value]:
        statement = module.parent(alias)
        if not isinstance(statement, ast.ImportFrom):
            target = alias.name if alias.asname else alias.name.partition(".")[0]
            source = module.project.find(module, target)
            return [Value(source, source.tree) if source else _library_value(module, alias, target)]
        source = module.project.find(module, statement.module or "", statement.level)
        if source is None and not statement.level:
            return [_library_value(module, alias, module.import_target(alias))]
        found = self.member(Value(source, source.tree), alias.name) if source else []
        return found or [Value(module, alias)]

    # Attributes

    def _attribute(self, module: Module, node: ast.Attribute) -> list[Value]:
        stores = bindings.stores_reaching(module, node)
        found = self._stored(module, stores) if stores else []
        if len(stores) == 1 and bindings.always_precedes(module, stores[0], node):
            return found
        for owner in self.values(module, node.value):
            if owner.name and len(owner.name) < _LONGEST_NAME:
                found.append(_library_value(module, node, f"{owner.name}.{node.attr}", owner.is_guess))
            elif owner.name:
                found.append(Value(module, node))
            elif not owner.is_none:
                members = self.member(owner, node.attr)
                found += members
                if not members and not stores:
                    found.append(Value(module, node))
        return found

    def _stored(self, module: Module, stores: list[ast.Attribute]) -> list[Value]:
        if len(stores) <= bindings.MANY:
            return self._all(module, stores)
        group = _groups(module).setdefault((stores[0], len(stores)), _Group(stores, stores[0]))
        return list(self.values(module, group))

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
        seen = {cls}
        for current in classes:
            if isinstance(current.node, ast.ClassDef):
                for base in self._all(current.module, current.node.bases):
                    if base not in seen:
                        seen.add(base)
                        classes.append(base)
        return classes

    def _inherited(self, classes: list[Value], name: str, on_instance: bool) -> list[Value]:
        found: list[Value] = []
        for cls in classes:
            if not isinstance(cls.node, ast.ClassDef):
                continue
            module = cls.module
            if on_instance:
                found += self._stored(module, module.self_stores.get((cls.node, name), []))
            declared = self.bound(module, bindings.at_end(module, module.index.scope_inside(cls.node), name))
            for value in declared:
                is_property = isinstance(value.node, FUNCTIONS) and is_decorated(value.node, "property")
                found += self._returned(value) if is_property else [value]
            if declared:
                return found
        if found:
            return found
        suffix = f"().{name}" if on_instance else f".{name}"
        return [cls._replace(name=cls.name + suffix) for cls in classes if cls.name and cls.name != "builtins.object"]

    # Calls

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
        owners = self.values(module, call.args[0])
        if not all(owner.name for owner in owners):
            return []
        return [_library_value(module, call, f"{owner.name}.{call.args[1].value!s}") for owner in owners]

    def _super(self, module: Module, call: ast.Call) -> list[Value]:
        cls = next((node for node in module.ancestors(call) if isinstance(node, ast.ClassDef)), None)
        if cls is None:
            return []
        bases = self._all(module, cls.bases)
        return [
            Value(module, call, f"{base.name}()") if base.name else Value(module, call, None, base) for base in bases
        ]

    def _returned(self, function: Value) -> list[Value]:
        if isinstance(function.node, ast.Lambda):
            return list(self.values(function.module, function.node.body))
        return self._all(function.module, function.module.returns.get(function.node, ()))

    # Parameters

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
        if default is None:
            return [Value(module, parameter)]
        return [Value(module, parameter), *self.values(module, default)]

    def passed(self, module: Module, parameter: ast.arg, caller: Module) -> list[Value]:
        """What the calls in `caller` pass for a parameter of a function in `module`."""
        function = module.parent(module.parent(parameter))
        if not isinstance(function, FUNCTIONS):
            return []
        position, default = position_of(function, parameter), default_of(function, parameter)
        found: list[Value] = []
        for call, skipped in self._calls_of(module, function, caller):
            at = None if position is None else position - skipped
            given = argument(call, parameter.arg, at)
            if given:
                found += self.values(caller, given)
            elif default and not may_hide(call, at):
                found += self.values(module, default)
            else:
                found.append(Value(module, parameter))
        return found

    def _calls_of(self, module: Module, function: Function, caller: Module) -> list[tuple[ast.Call, int]]:
        """The calls of a function in `caller`, each with the number of parameters (self) that it leaves out."""
        owner = module.parent(function)
        calls = self._calls_by_definition(caller, function.name).get(original_node(module, function), [])
        if not isinstance(owner, ast.ClassDef) or is_decorated(function, "staticmethod"):
            return [(call, 0) for call in calls]
        found = [(call, 0 if self._passes_self(caller, call, function) else 1) for call in calls]
        if function.name == "__init__":
            made = self._calls_by_definition(caller, owner.name).get(original_node(module, owner), [])
            found += [(call, 1) for call in made]
        return found

    def _calls_by_definition(self, module: Module, name: str) -> dict[ast.AST, list[ast.Call]]:
        """The calls that are written with a name, by the identity of each function or class that they may be of."""
        known = _known_calls(module)
        if name in known:
            return known[name]
        cycles = self._cycles
        calls: dict[ast.AST, list[ast.Call]] = {}
        for call in module.calls_named(name):
            values = self.values(module, call.func)
            for definition in {
                value.identity for value in values if isinstance(value.node, (*FUNCTIONS, ast.ClassDef))
            }:
                calls.setdefault(definition, []).append(call)
        if self._cycles == cycles:
            known[name] = calls
        return calls

    def _passes_self(self, module: Module, call: ast.Call, method: Function) -> bool:
        """True for `Base.method(self, ...)`."""
        if not isinstance(call.func, ast.Attribute) or is_decorated(method, "classmethod"):
            return False
        return any(isinstance(owner.node, ast.ClassDef) for owner in self.values(module, call.func.value))


def with_importers_arguments(values: Values) -> Values:
    """Replaces each parameter among some values with what the files that import its function pass for it."""
    found: list[Value] = []
    seen = set()
    pending = list(reversed(values))
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        passed: list[Value] = []
        if isinstance(value.node, ast.arg) and not value.instance_of:
            for importer in value.module.program.direct_importers:
                passed += Tracer().passed(value.module, value.node, importer)
        # A parameter is among its own values where a call hides its argument in `*args` or `**kwargs`.
        if not passed or value in passed:
            found.append(value)
        pending += reversed(passed)
    return tuple(found) or values


def _step_of(binding: Binding) -> _Step:
    is_star = isinstance(binding.node, ast.alias) and binding.node.name == "*"
    return binding if is_star else binding.node


def _library_value(module: Module, node: ast.AST, name: str, is_guess: bool = False) -> Value:
    return Value(module, node, module.project.libraries.canonical(name), None, is_guess)


@per_module
def _groups(module: Module) -> dict[Hashable, _Group]:
    return {}


@per_module
def _known_calls(module: Module) -> dict[str, dict[ast.AST, list[ast.Call]]]:
    return {}
