"""Goes through a program in the order of a run, without running it: both sides of a branch, and each loop once."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Collection, Sequence
from functools import partial

from npumigrate.frameworks.names import NPU_INIT, NPU_INIT_NAMES, canonical
from npumigrate.semantics.module import Module, per_module
from npumigrate.staging.paths.calls import Calls
from npumigrate.staging.paths.expressions import DEEPEST
from npumigrate.staging.paths.trace import Trace
from npumigrate.staging.paths.values import (
    UNKNOWN,
    Arguments,
    Constant,
    Frame,
    Function,
    Items,
    Mark,
    Record,
    Text,
    Values,
    elements,
    literal_of,
    text,
    truth_of,
    union,
)

_MOST_STATEMENTS = 60_000
_DATA_ROOT = re.compile(r"data(set)?s?_?(dir|root|path|folder|home)?$", re.IGNORECASE)


def trace_of(script: Module, skipped: Collection[ast.stmt] = ()) -> Trace:
    walker = _Walker(script)
    for statement in script.tree.body:
        if statement not in skipped:
            walker.trace.statement = statement
            walker.block([statement], walker.entry)
    return walker.trace


class _Walker(Calls):
    def __init__(self, script: Module) -> None:
        super().__init__(Frame(script))
        self._modules = {script.path: self.entry}
        self._statements_left = _MOST_STATEMENTS + len(script.source.text) // 4
        self.entry.fields.update(__name__=(text("__main__"),), __file__=self._file_of(script))

    def _file_of(self, module: Module) -> Values:
        script = self.entry.module.path
        if not (script and module.path):
            return (text(Mark.HERE, "/", Mark.HOLE),)
        return (text(Mark.HERE, "/" + os.path.relpath(module.path, script.parent).replace(os.sep, "/")),)

    def block(self, statements: Sequence[ast.stmt], frame: Frame) -> bool:
        """True if the block is sure to leave its function."""
        self._statements_left -= len(statements)
        if self._statements_left < 0 or self.depth > DEEPEST:
            self.trace.is_complete &= self._statements_left >= 0
            return False
        self.depth += 1
        leaves = any(getattr(self, f"_{type(item).__name__}", self._plain)(item, frame) for item in statements)
        self.depth -= 1
        return leaves

    def _plain(self, node: ast.stmt, frame: Frame) -> None:
        self._other(node, frame)

    # Names

    def assign(self, target: ast.expr, values: Values, frame: Frame) -> None:
        if isinstance(target, ast.Name):
            holder = frame.top if target.id in frame.global_names else frame
            self.memory.store(holder, target.id, _marked(target.id, values))
        elif isinstance(target, ast.Attribute | ast.Subscript):
            owners = self.value(target.value, frame)
            name = target.attr if isinstance(target, ast.Attribute) else literal_of(self.value(target.slice, frame))
            for owner in owners:
                if isinstance(owner, Record | Frame):
                    self.memory.store(owner, name or "?", _marked(name or "", values))
        elif isinstance(target, ast.Tuple | ast.List):
            for index, slot in enumerate(target.elts):
                fits = [item for item in values if isinstance(item, Items) and len(item.items) == len(target.elts)]
                self.assign(slot, union(item.items[index] for item in fits if item.is_exact), frame)

    def _Assign(self, node: ast.Assign, frame: Frame) -> None:
        values = self.value(node.value, frame)
        for target in node.targets:
            self.assign(target, values, frame)

    def _AnnAssign(self, node: ast.AnnAssign, frame: Frame) -> None:
        if node.value:
            self.assign(node.target, self.value(node.value, frame), frame)

    def _AugAssign(self, node: ast.AugAssign, frame: Frame) -> None:
        values = self.operate(node.op, self.value(node.target, frame), self.value(node.value, frame))
        self.assign(node.target, values, frame)

    def _Global(self, node: ast.Global, frame: Frame) -> None:
        frame.global_names += tuple(node.names)

    def _FunctionDef(self, node: ast.FunctionDef, frame: Frame) -> None:
        function = Function(node, frame)
        self.memory.store(frame, node.name, (function,))
        for decorator in node.decorator_list:
            self.value(decorator, frame)
            if getattr(decorator, "attr", None) == "automain":  # Sacred runs it
                self.run(function, Arguments())

    def _ClassDef(self, node: ast.ClassDef, frame: Frame) -> None:
        bases = tuple(value for base in node.bases for value in self.value(base, frame))
        cls, body = Record(bases=bases, is_class=True), Frame(frame.module, frame)
        self.block(node.body, body)
        for name, values in body.fields.items():
            cls.fields[name] = tuple(
                Function(value.node, frame, owner=cls) if isinstance(value, Function) and value.frame is body else value
                for value in values
            )
        self.memory.store(frame, node.name, (cls,))

    # Control flow

    def _Return(self, node: ast.Return, frame: Frame) -> bool:
        frame.results += self.value(node.value, frame) if node.value else ()
        return True

    def _If(self, node: ast.If, frame: Frame) -> bool:
        truth = truth_of(self.value(node.test, frame))
        if truth is None:
            self.memory.branch([partial(self.block, side, frame) for side in (node.body, node.orelse)])
            return False
        return self.block(node.body if truth else node.orelse, frame)

    def _For(self, node: ast.For | ast.While, frame: Frame) -> None:
        # A switch that the loop sets would look constant on the one round that is walked.
        for name in _switches(frame.module).get(node, ()):
            if any(isinstance(value, Constant) for value in frame.fields.get(name, ())):
                self.memory.store(frame, name, union([frame.fields[name], UNKNOWN]))
        if isinstance(node, ast.For):
            self.assign(node.target, elements(self.value(node.iter, frame)), frame)
        else:
            self.value(node.test, frame)
        self.block(node.body, frame)
        self.block(node.orelse, frame)

    _While = _For

    def _With(self, node: ast.With, frame: Frame) -> bool:
        for item in node.items:
            values = self.value(item.context_expr, frame)
            if item.optional_vars:
                self.assign(item.optional_vars, values, frame)
        return self.block(node.body, frame)

    def _Try(self, node: ast.Try, frame: Frame) -> None:
        self.block(node.body, frame)
        sides = [node.orelse, *(handler.body for handler in node.handlers)]
        self.memory.branch([partial(self.block, side, frame) for side in sides])
        self.block(node.finalbody, frame)

    # Imports

    def _Import(self, node: ast.Import, frame: Frame) -> None:
        for alias in node.names:
            found = self.imported(alias.name, frame)
            package = alias.name.partition(".")[0]
            self.memory.store(frame, alias.asname or package, found if alias.asname else self.imported(package, frame))

    def _ImportFrom(self, node: ast.ImportFrom, frame: Frame) -> None:
        source = self.imported(node.module or "", frame, node.level)
        for alias in node.names:
            if alias.name != "*":
                self.memory.store(frame, alias.asname or alias.name, self.attribute(source, alias.name))
            elif isinstance(source[0], Frame):
                frame.fields.update({key: item for key, item in source[0].fields.items() if key[0] != "_"})
            elif node.module == NPU_INIT:
                frame.fields.update({key: self.foreign(canonical(f"{NPU_INIT}.{key}")) for key in NPU_INIT_NAMES})

    def imported(self, name: str, frame: Frame, level: int = 0) -> Values:
        module = frame.module.project.find(frame.module, name, level)
        if module:
            return self._loaded(module)
        return UNKNOWN if level else self.foreign(name)

    def submodule(self, package: Frame, name: str) -> Values:
        module = package.module.project.submodule(package.module, name)
        return self._loaded(module) if module else self.foreign(f"?.{name}")

    def _loaded(self, module: Module) -> Values:
        if module.path not in self._modules:
            frame = self._modules[module.path] = Frame(module)
            frame.fields.update(__name__=(text("module"),), __file__=self._file_of(module))
            with self.memory.for_good():
                self.block(module.tree.body, frame)
        return (self._modules[module.path],)


def _marked(name: str, values: Values) -> Values:
    """Text that is called DATA_DIR stays the data folder, whatever subfolders are joined to it."""
    if len(values) == 1 and isinstance(values[0], Text) and values[0].literal and _DATA_ROOT.search(name):
        return values if Mark.ROOT in values[0].parts else (text(*values[0].parts, Mark.ROOT),)
    return values


@per_module
def _switches(module: Module) -> dict[ast.AST, set[str]]:
    """The names that each loop assigns."""
    found: dict[ast.AST, set[str]] = {}
    for statement in module.nodes(ast.Assign):
        names = [target.id for target in statement.targets if isinstance(target, ast.Name)]
        for outer in module.ancestors(statement) if names else ():
            if isinstance(outer, ast.For | ast.While):
                found.setdefault(outer, set()).update(names)
    return found
