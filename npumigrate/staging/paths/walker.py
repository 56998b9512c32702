"""Goes through a program in the order of a run, without running it: both sides of a branch, and each loop once."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from npumigrate.frameworks.names import NPU_INIT, NPU_INIT_NAMES
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.entry import ends_the_run
from npumigrate.semantics.module import Module
from npumigrate.semantics.signatures import dotted
from npumigrate.staging.paths import library
from npumigrate.staging.paths.calls import STEPS_PER_LINE, Calls
from npumigrate.staging.paths.expressions import DEEPEST
from npumigrate.staging.paths.result import Limit, WalkResult
from npumigrate.staging.paths.values import (
    NO_ARGUMENTS,
    UNKNOWN,
    Closure,
    Constant,
    Frame,
    Items,
    Mark,
    Record,
    Text,
    Value,
    Values,
    elements,
    literal_of,
    text,
    union,
    unset_options,
)

_DATA_ROOT = re.compile(r"data(set)?s?_?(dir|root|path|folder|home)?$", re.IGNORECASE)


def walk_script(script: Module, skipped: Collection[ast.stmt] = ()) -> WalkResult:
    """Returns what a run of the script would read, write and call, leaving out some top-level statements."""
    walker = _Walker(script)
    for statement in script.tree.body:
        if statement not in skipped:
            walker.walk.statement = statement
            walker.block([statement], walker.entry)
    return walker.finish()


class _Walker(Calls):
    def __init__(self, script: Module) -> None:
        super().__init__(Frame(script))
        self._modules = {script.path: self.entry}
        self._start_module(self.entry, "__main__")
        # Each returns True if the statement is sure to leave its function.
        self._executors: dict[type, Callable[[Any, Frame], bool | None]] = {
            ast.Expr: self._expression_statement,
            ast.Assign: self._assignment,
            ast.AnnAssign: self._annotated_assignment,
            ast.AugAssign: self._augmented_assignment,
            ast.Global: self._global,
            ast.FunctionDef: self._function_definition,
            ast.ClassDef: self._class_definition,
            ast.Return: self._return,
            ast.If: self._if,
            ast.Assert: self._assert,
            ast.For: self._loop,
            ast.While: self._loop,
            ast.With: self._with,
            ast.Try: self._try,
            ast.Import: self._import,
            ast.ImportFrom: self._import_from,
        }

    def finish(self) -> WalkResult:
        """Breaks the walker's cycles, which would keep whole syntax trees until a slow garbage collection."""
        walk = self.walk
        for holder in self.holders:
            holder.fields.clear()
        vars(self).clear()
        return walk

    def block(self, statements: Sequence[ast.stmt], frame: Frame) -> bool:
        """Returns True if the block is sure to leave its function."""
        if self.depth > DEEPEST:
            self.walk.note_limit(Limit.DEPTH)
            return False
        self.steps_left -= len(statements)
        self.depth += 1
        leaves = False
        for statement in statements:
            execute = self._executors.get(type(statement))
            if execute is None:
                self.visit_children(statement, frame)
            elif execute(statement, frame):
                leaves = True
                break
        self.depth -= 1
        return leaves

    def _expression_statement(self, node: ast.Expr, frame: Frame) -> None:
        if type(node.value) is not ast.Constant:  # a docstring
            self.value(node.value, frame)

    # Names

    def assign(self, target: ast.expr, values: Values, frame: Frame) -> None:
        if type(target) is ast.Name:
            if target.id in frame.global_names:
                self.effects += 1
                frame = frame.top
            if type(values[0]) is Text:
                values = _marked(target.id, values)
            self.memory.store(frame, target.id, values)
        elif isinstance(target, ast.Attribute):
            self._assign_member(self.value(target.value, frame), target.attr, values)
        elif isinstance(target, ast.Subscript):
            owners = self.value(target.value, frame)
            self._assign_member(owners, literal_of(self.value(target.slice, frame)) or "?", values)
        elif isinstance(target, ast.Tuple | ast.List):
            size = len(target.elts)
            fitting = [item for item in values if type(item) is Items and item.is_exact and len(item.items) == size]
            for index, slot in enumerate(target.elts):
                self.assign(slot, union([item.items[index] for item in fitting]) if fitting else UNKNOWN, frame)

    def _assign_member(self, owners: Values, name: str, values: Values) -> None:
        for owner in owners:
            if type(owner) is Record or type(owner) is Frame:
                self.effects += 1
                self.memory.store(owner, name, _marked(name, values))

    def _assignment(self, node: ast.Assign, frame: Frame) -> None:
        values = self.value(node.value, frame)
        for target in node.targets:
            self.assign(target, values, frame)

    def _annotated_assignment(self, node: ast.AnnAssign, frame: Frame) -> None:
        if node.value:
            self.assign(node.target, self.value(node.value, frame), frame)

    def _augmented_assignment(self, node: ast.AugAssign, frame: Frame) -> None:
        values = self.operate(node.op, self.value(node.target, frame), self.value(node.value, frame))
        self.assign(node.target, values, frame)

    def _global(self, node: ast.Global, frame: Frame) -> None:
        frame.global_names += tuple(node.names)

    def _function_definition(self, node: ast.FunctionDef, frame: Frame) -> None:
        self.memory.store(frame, node.name, self.closure(node, frame))
        for decorator in node.decorator_list:
            self.value(decorator, frame)
            if getattr(decorator, "attr", None) == "automain":  # Sacred runs it
                self.run(Closure(node, frame), NO_ARGUMENTS)

    def _class_definition(self, node: ast.ClassDef, frame: Frame) -> None:
        bases = tuple(value for base in node.bases for value in self.value(base, frame))
        cls = Record(bases=bases, is_class=True)
        self.holders.append(cls)
        body = Frame(frame.module, frame)
        self.block(node.body, body)
        frame.is_shared = True

        def as_member(value: Value) -> Value:
            # A method sees the names around its class, and not those of the class body.
            if type(value) is Closure and value.frame is body:
                return Closure(value.node, frame, owner=cls)
            return value

        for name, values in body.fields.items():
            cls.fields[name] = tuple(map(as_member, values))
        self.memory.store(frame, node.name, (cls,))

    # Control flow

    def _return(self, node: ast.Return, frame: Frame) -> bool:
        if node.value:
            frame.results += self.value(node.value, frame)
        return True

    def _if(self, node: ast.If, frame: Frame) -> bool:
        if _stops(node.body[-1]) and (missing := _missing_value(node.test)):
            self.walk.required_options.update(unset_options(self.value(missing, frame)))
        truth = self.tested(self.value(node.test, frame))
        if truth is None:
            self.memory.branch(self.block, (node.body, node.orelse), frame)
            return False
        return self.block(node.body if truth else node.orelse, frame)

    def _assert(self, node: ast.Assert, frame: Frame) -> None:
        self.walk.required_options.update(unset_options(self.value(node.test, frame)))

    def _loop(self, node: ast.For | ast.While, frame: Frame) -> None:
        # A flag such as `done = False` that the loop changes would look constant in the one round that is walked.
        for name in _names_assigned_in(frame.module, node):
            if Constant in map(type, frame.fields.get(name, ())):
                self.memory.store(frame, name, union([frame.fields[name], UNKNOWN]))
        if isinstance(node, ast.For):
            self.assign(node.target, elements(self.value(node.iter, frame)), frame)
        else:
            self.value(node.test, frame)
        self.block(node.body, frame)
        self.block(node.orelse, frame)

    def _with(self, node: ast.With, frame: Frame) -> bool:
        for item in node.items:
            values = self.value(item.context_expr, frame)
            if item.optional_vars:
                self.assign(item.optional_vars, values, frame)
        return self.block(node.body, frame)

    def _try(self, node: ast.Try, frame: Frame) -> None:
        self.block(node.body, frame)
        self.memory.branch(self.block, [node.orelse, *(handler.body for handler in node.handlers)], frame)
        self.block(node.finalbody, frame)

    # Imports

    def _import(self, node: ast.Import, frame: Frame) -> None:
        for alias in node.names:
            found = self.imported(alias.name, frame)
            name = alias.asname or alias.name.partition(".")[0]
            if not alias.asname and name != alias.name:  # `import a.b` binds `a`
                found = self.imported(name, frame)
            self.memory.store(frame, name, found)

    def _import_from(self, node: ast.ImportFrom, frame: Frame) -> None:
        source = self.imported(node.module or "", frame, node.level)
        for alias in node.names:
            if alias.name != "*":
                self.memory.store(frame, alias.asname or alias.name, self.attribute(source, alias.name))
                continue
            self.memory.version += 1
            if isinstance(source[0], Frame):
                frame.fields.update({key: item for key, item in source[0].fields.items() if key[0] != "_"})
            elif node.module == NPU_INIT:
                frame.fields.update({name: library.member(NPU_INIT, name) for name in NPU_INIT_NAMES})

    def imported(self, name: str, frame: Frame, level: int = 0) -> Values:
        module = frame.module.project.find(frame.module, name, level)
        if module:
            return self._loaded(module)
        return UNKNOWN if level else library.object_named(name)

    def submodule(self, package: Frame, name: str) -> Values:
        module = package.module.project.submodule(package.module, name)
        return self._loaded(module) if module else library.member("?", name)

    def _loaded(self, module: Module) -> Values:
        if module.path not in self._modules:
            frame = self._modules[module.path] = Frame(module)
            self._start_module(frame, "module")
            self.depth += 1  # more Python frames lead here than to a plain block
            with self.memory.permanently():
                self.block(module.tree.body, frame)
            self.depth -= 1
        return (self._modules[module.path],)

    def _start_module(self, frame: Frame, name: str) -> None:
        module, script = frame.module, self.entry.module.path
        if script and module.path and module.path.parent == script.parent:
            file = text(Mark.HERE, "/" + module.path.name)
        elif script and module.path:
            file = text(Mark.HERE, "/" + os.path.relpath(module.path, script.parent).replace(os.sep, "/"))
        else:
            file = text(Mark.HERE, "/", Mark.HOLE)
        frame.fields.update(__name__=(text(name),), __file__=(file,))
        if module.tree.body:
            self.steps_left += STEPS_PER_LINE * (module.tree.body[-1].end_lineno or 0)


def _stops(statement: ast.stmt) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return ends_the_run(statement) or (isinstance(call, ast.Call) and dotted(call.func) == "parser.error")


def _missing_value(test: ast.expr) -> ast.expr | None:
    """Returns `x` for `not x`, `x is None` and `x == ""`."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return test.operand
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Is | ast.Eq):
        other = test.comparators[0]
        return test.left if isinstance(other, ast.Constant) and other.value in (None, "") else None
    return None


def _marked(name: str, values: Values) -> Values:
    """Text that is called DATA_DIR stays the data folder, whatever subfolders are joined to it."""
    value = values[0]
    if type(value) is not Text or len(values) > 1 or Mark.ROOT in value.parts:
        return values
    if value.literal and _DATA_ROOT.search(name):
        return (text(*value.parts, Mark.ROOT),)
    return values


@per_module
def _names_assigned_in(module: Module, loop: ast.For | ast.While) -> set[str]:
    names = set()
    pending: list[ast.AST] = [loop]
    for node in pending:
        if type(node) is ast.Assign:
            names.update([target.id for target in node.targets if type(target) is ast.Name])
        elif hasattr(node, "body"):
            for field in ("body", "orelse", "handlers", "finalbody"):
                pending += getattr(node, field, ())
    return names
