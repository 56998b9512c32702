"""The walker's first layer: the values of expressions."""

from __future__ import annotations

import ast
import builtins
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from npumigrate.frameworks.names import canonical
from npumigrate.staging.paths import library, strings
from npumigrate.staging.paths.memory import Memory
from npumigrate.staging.paths.trace import Trace
from npumigrate.staging.paths.values import (
    NONE,
    UNKNOWN,
    Arguments,
    Constant,
    Foreign,
    Frame,
    Function,
    Items,
    Mark,
    Record,
    Text,
    Value,
    Values,
    either,
    elements,
    literal_of,
    text,
    truth_of,
    union,
)

DEEPEST = 130  # well inside Python's own recursion limit
_LONGEST_NAME = 160
_MOST_CLASSES = 24
_MOST_ITEMS = 64
_BUILTINS = frozenset((*dir(builtins), "unicode"))


class Expressions(ABC):
    def __init__(self) -> None:
        self.trace = Trace()
        self.memory = Memory()
        self.options = Record()  # what argparse or tf.flags gives back
        self.depth = 0

    @abstractmethod
    def call(self, node: ast.Call, frame: Frame) -> Values: ...

    @abstractmethod
    def run(self, function: Function, given: Arguments) -> Values: ...

    @abstractmethod
    def assign(self, target: ast.expr, values: Values, frame: Frame) -> None: ...

    @abstractmethod
    def submodule(self, package: Frame, name: str) -> Values: ...

    def value(self, node: ast.AST, frame: Frame) -> Values:
        if self.depth > DEEPEST:
            return UNKNOWN
        self.depth += 1
        found: Values = getattr(self, f"_{type(node).__name__}", self._other)(node, frame)
        self.depth -= 1
        return found

    def _other(self, node: ast.AST, frame: Frame) -> Values:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.value(child, frame)
        return UNKNOWN

    def _Call(self, node: ast.Call, frame: Frame) -> Values:
        return self.call(node, frame)

    def _Constant(self, node: ast.Constant, frame: Frame) -> Values:
        if isinstance(node.value, str):
            if node.value.startswith("--"):
                self.trace.option_names.add(node.value.partition("=")[0])
            return (text(node.value),)
        # A number in a path is nearly always a counter.
        return (Constant(node.value),) if node.value is None or isinstance(node.value, bool) else UNKNOWN

    def _Name(self, node: ast.Name, frame: Frame) -> Values:
        scope: Frame | None = frame
        while scope:
            if node.id in scope.fields:
                return scope.fields[node.id]
            scope = scope.outer
        if node.id in _BUILTINS:
            return (Foreign(f"builtins.{node.id}"),)
        starred = frame.module.starred_libraries
        return self.foreign(f"{starred[0]}.{node.id}" if len(starred) == 1 else f"?.{node.id}")

    def foreign(self, name: str) -> Values:
        if len(name) > _LONGEST_NAME:
            name = "?." + name.rpartition(".")[2][:_LONGEST_NAME]
        if name.endswith("flags.FLAGS"):
            return (self.options,)
        if name == "sys.argv":
            self.trace.note_arguments()
        return library.fixed_value(name) or (Foreign(canonical(name)),)

    def _Attribute(self, node: ast.Attribute, frame: Frame) -> Values:
        return self.attribute(self.value(node.value, frame), node.attr)

    def attribute(self, owners: Values, name: str) -> Values:
        if len(owners) == 1:
            return self._member(owners[0], name) or UNKNOWN
        return union([self._member(owner, name) for owner in owners])

    def _member(self, owner: Value, name: str) -> Values:
        if isinstance(owner, Foreign):
            return self.foreign(f"{owner.name}.{name}")
        if isinstance(owner, Frame):
            return owner.fields.get(name) or self.submodule(owner, name)
        if isinstance(owner, Record):
            if owner is self.options:
                self.trace.note_arguments()
            if name == "__dict__":
                return (owner,)
            if name in owner.fields and not owner.is_class:
                return owner.fields[name]
            return self.inherited((owner,), name, owner)
        if isinstance(owner, Text) and name == "parent":
            return (strings.parent(owner.parts),)
        return () if isinstance(owner, Constant) else (Foreign(f"?.{name}"),)

    def inherited(self, classes: Values, name: str, receiver: Record) -> Values:
        found = lineage(classes)
        for cls in found:
            if isinstance(cls, Record) and name in cls.fields:
                return union([self._bound(value, receiver) for value in cls.fields[name]])
        bases = [cls.name for cls in found if isinstance(cls, Foreign) and cls.name != "builtins.object"]
        return self.foreign(f"{bases[0]}().{name}" if bases else f"?.{name}")

    def _bound(self, value: Value, receiver: Record) -> Values:
        if not isinstance(value, Function) or value.owner is None:
            return (value,)
        decorators = {getattr(item, "id", None) for item in getattr(value.node, "decorator_list", ())}
        if "staticmethod" in decorators or (receiver.is_class and "classmethod" not in decorators):
            return (value,)
        first = receiver.bases if "classmethod" in decorators and not receiver.is_class else (receiver,)
        method = replace(value, bound=Arguments((first,)))
        return self.run(method, Arguments()) if decorators & {"property", "cached_property"} else (method,)

    def _Subscript(self, node: ast.Subscript, frame: Frame) -> Values:
        owners, key = self.value(node.value, frame), self.value(node.slice, frame)
        return union([self.item(owner, key, node.slice) for owner in owners])

    def item(self, owner: Value, key: Values, index: ast.AST | None = None) -> Values:
        if isinstance(owner, Record):
            name = literal_of(key)
            if name is not None or owner is self.options or owner.bases:
                return owner.fields.get(name or "", UNKNOWN)
            return union(owner.fields.values())
        if isinstance(owner, Items):
            position = index.value if isinstance(index, ast.Constant) else None
            if owner.is_exact and isinstance(position, int) and position < len(owner.items):
                return owner.items[position]
            return (Items(owner.items[:], is_exact=False),) if isinstance(index, ast.Slice) else elements((owner,))
        if owner == Foreign("sys.argv") and isinstance(index, ast.Constant):
            return (text(Mark.ARGUMENT),) if index.value else (text(Mark.HERE, "/", Mark.HOLE),)
        return library.environment_variable(key, ()) if owner == Foreign("os.environ") else UNKNOWN

    def _BinOp(self, node: ast.BinOp, frame: Frame) -> Values:
        left, right = self.value(node.left, frame), self.value(node.right, frame)
        return self.operate(node.op, left, right)

    def operate(self, operator: ast.operator, left: Values, right: Values) -> Values:
        kinds = {type(value) for value in (*left, *right)}
        if isinstance(operator, ast.Mod) and any(isinstance(value, Text) for value in left):
            return union(strings.percent(value, right) for value in left if isinstance(value, Text))
        if isinstance(operator, ast.Add) and Items in kinds:
            return (Items([elements(union([left, right]))], is_exact=False),)
        if isinstance(operator, ast.Add) and Text in kinds:
            return strings.concatenate([left, right])
        if isinstance(operator, ast.Div) and Text in kinds:
            return strings.combine([left, right], strings.join)
        return UNKNOWN

    def _JoinedStr(self, node: ast.JoinedStr, frame: Frame) -> Values:
        return strings.concatenate([self.value(piece, frame) for piece in node.values])

    def _FormattedValue(self, node: ast.FormattedValue, frame: Frame) -> Values:
        found = self.value(node.value, frame)
        return UNKNOWN if node.format_spec or node.conversion == ord("r") else found

    def _IfExp(self, node: ast.IfExp, frame: Frame) -> Values:
        truth = truth_of(self.value(node.test, frame))
        sides = [node.body, node.orelse] if truth is None else [node.body if truth else node.orelse]
        return either([self.value(side, frame) for side in sides])

    def _BoolOp(self, node: ast.BoolOp, frame: Frame) -> Values:
        found = []
        for operand in node.values:
            values = self.value(operand, frame)
            truth = truth_of(values)
            if truth is None or operand is node.values[-1]:
                found.append(values)
            elif truth == isinstance(node.op, ast.Or):
                return either([*found, values])
        return either(found)

    def _UnaryOp(self, node: ast.UnaryOp, frame: Frame) -> Values:
        truth = truth_of(self.value(node.operand, frame))
        return (Constant(not truth),) if isinstance(node.op, ast.Not) and truth is not None else UNKNOWN

    def _Compare(self, node: ast.Compare, frame: Frame) -> Values:
        left, right, *more = (self.value(side, frame) for side in (node.left, *node.comparators))
        if more or not isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
            return UNKNOWN
        if right == NONE and (left == NONE or literal_of(left) is not None):
            is_same = left == NONE
        elif literal_of(left) is not None and literal_of(right) is not None:
            is_same = literal_of(left) == literal_of(right)
        else:
            return UNKNOWN
        return (Constant(is_same == isinstance(node.ops[0], ast.Eq | ast.Is)),)

    def _List(self, node: ast.List | ast.Tuple | ast.Set, frame: Frame) -> Values:
        items = [self.value(item, frame) for item in node.elts[:_MOST_ITEMS]]
        is_exact = len(items) == len(node.elts) and not any(isinstance(item, ast.Starred) for item in node.elts)
        return (Items(items, is_exact),)

    _Tuple = _Set = _List

    def _Dict(self, node: ast.Dict, frame: Frame) -> Values:
        record = Record()
        for index, (key, item) in enumerate(zip(node.keys, node.values, strict=True)):
            name = literal_of(self.value(key, frame)) if key else None
            record.fields[f"?{index}" if name is None else name] = self.value(item, frame)
        return (record,)

    def _ListComp(self, node: Any, frame: Frame) -> Values:
        inner = Frame(frame.module, frame)
        for loop in node.generators:
            self.assign(loop.target, elements(self.value(loop.iter, inner)), inner)
        if isinstance(node, ast.DictComp):
            self.value(node.value, inner)
            return UNKNOWN
        return (Items([self.value(node.elt, inner)], is_exact=False),)

    _GeneratorExp = _SetComp = _DictComp = _ListComp

    def _Lambda(self, node: ast.Lambda, frame: Frame) -> Values:
        return (Function(node, frame),)

    def _Yield(self, node: ast.Yield, frame: Frame) -> Values:
        frame.results.append(Items([self.value(node.value, frame) if node.value else NONE], is_exact=False))
        return UNKNOWN

    def _NamedExpr(self, node: ast.NamedExpr, frame: Frame) -> Values:
        found = self.value(node.value, frame)
        self.assign(node.target, found, frame)
        return found


def lineage(classes: Values) -> list[Value]:
    """Some classes and all their bases, nearest first."""
    found = list(classes)
    for cls in found:
        if isinstance(cls, Record) and len(found) < _MOST_CLASSES:
            found += [base for base in cls.bases if base not in found]
    return found
