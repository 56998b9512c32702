"""The walker's first layer: the values of expressions."""

from __future__ import annotations

import ast
import builtins
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from npumigrate.staging.paths import library, strings
from npumigrate.staging.paths.memory import Memory
from npumigrate.staging.paths.result import Limit, WalkResult
from npumigrate.staging.paths.values import (
    DROPPED,
    NO_ARGUMENTS,
    NONE,
    UNKNOWN,
    CallValues,
    Closure,
    Constant,
    Foreign,
    Frame,
    Items,
    Mark,
    Record,
    Text,
    Value,
    Values,
    either,
    elements,
    is_dropped,
    literal_of,
    literal_text,
    text,
    truth_of,
    union,
    unset_options,
)

# Each level takes at most four Python frames, so this stays inside Python's own recursion limit.
DEEPEST = 180
_BUILTINS: dict[str, Values] = {name: (Foreign(f"builtins.{name}"),) for name in (*dir(builtins), "unicode")}
_EQUALITY_TESTS = (ast.Eq, ast.NotEq, ast.Is, ast.IsNot)
_MAY_HOLD_FUNCTIONS = frozenset((Closure, Record, Items))
_INDEXED_OBJECTS = frozenset(library.ARGV + library.ENVIRON)
_TRUTHS: dict[bool, Values] = {True: (Constant(True),), False: (Constant(False),)}


class Expressions(ABC):
    def __init__(self) -> None:
        self.walk = WalkResult()
        self.memory = Memory()
        self.options = Record()  # what argparse or tf.flags gives back
        self.holders: list[Frame | Record] = []  # of the user's functions, which refer back to them
        self.depth = 0
        # Counts what makes a function worth walking again with other arguments: file calls, stores that outlive the
        # call, and decisions that depend on a text.
        self.effects = 0
        self._evaluators: dict[type, Callable[[Any, Frame], Values]] = {
            ast.Call: self.call,
            ast.Attribute: self._attribute,
            ast.Subscript: self._subscript,
            ast.Slice: self._slice,
            ast.BinOp: self._binary_operation,
            ast.UnaryOp: self._unary_operation,
            ast.BoolOp: self._and_or,
            ast.Compare: self._comparison,
            ast.IfExp: self._conditional,
            ast.JoinedStr: self._f_string,
            ast.FormattedValue: self._f_string_field,
            ast.List: self._sequence,
            ast.Tuple: self._sequence,
            ast.Set: self._sequence,
            ast.Dict: self._dict,
            ast.ListComp: self._comprehension,
            ast.SetComp: self._comprehension,
            ast.DictComp: self._comprehension,
            ast.GeneratorExp: self._comprehension,
            ast.Lambda: self.closure,
            ast.Yield: self._yield,
            ast.NamedExpr: self._walrus,
        }

    @abstractmethod
    def call(self, node: ast.Call, frame: Frame) -> Values: ...

    @abstractmethod
    def run(self, function: Closure, given: CallValues) -> Values: ...

    @abstractmethod
    def assign(self, target: ast.expr, values: Values, frame: Frame) -> None: ...

    @abstractmethod
    def submodule(self, package: Frame, name: str) -> Values: ...

    def value(self, node: ast.AST, frame: Frame) -> Values:
        if type(node) is ast.Name:
            scope: Frame | None = frame
            while scope is not None:
                if node.id in scope.fields:
                    return scope.fields[node.id]
                scope = scope.outer
            return _BUILTINS.get(node.id) or self._unbound_name(node.id, frame)
        if type(node) is ast.Constant:
            constant = node.value
            if type(constant) is str:
                if constant[:2] == "--":
                    self.walk.option_names.add(constant.partition("=")[0])
                return literal_text(constant)
            if type(constant) is bool:
                return _TRUTHS[constant]
            # A number in a path is nearly always a counter, so its value is of no use.
            return NONE if constant is None else UNKNOWN
        if self.depth > DEEPEST:
            self.walk.note_limit(Limit.DEPTH)
            return UNKNOWN
        self.depth += 1
        evaluate = self._evaluators.get(type(node)) or self.visit_children
        found = evaluate(node, frame)
        self.depth -= 1
        return found

    def search(self, nodes: list[ast.expr], frame: Frame) -> list[Values]:
        """Walks expressions whose own values are not needed, which saves building their lists and texts.

        Returns the values in them that may be or hold one of the user's functions.
        """
        found: list[Values] = []
        pending: list[Any] = nodes[::-1]
        while pending:
            node = pending.pop()
            kind = type(node)
            if kind is ast.Constant:
                if type(node.value) is str and node.value[:2] == "--":
                    self.value(node, frame)  # notes the option's name
                continue
            if kind is ast.Name:
                values = frame.fields.get(node.id) or self.value(node, frame)
            elif kind is ast.List or kind is ast.Tuple:
                pending += node.elts[::-1]
                continue
            elif kind is ast.BinOp:
                pending += (node.right, node.left)
                continue
            else:
                values = self.value(node.value if kind is ast.Starred else node, frame)
            for value in values:
                if type(value) in _MAY_HOLD_FUNCTIONS or value is DROPPED:
                    found.append((value,))
        return found

    def visit_children(self, node: ast.AST, frame: Frame) -> Values:
        self.search([child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)], frame)
        return UNKNOWN

    # Names and members

    def _unbound_name(self, name: str, frame: Frame) -> Values:
        starred = frame.module.starred_libraries
        return self.library_member(starred[0] if len(starred) == 1 else "?", name)

    def library_member(self, owner: str, name: str) -> Values:
        found = library.member(owner, name)
        if found is library.FLAGS:
            return (self.options,)
        if found is library.ARGV:
            self.walk.note_arguments()
        return found

    def _attribute(self, node: ast.Attribute, frame: Frame) -> Values:
        owners = self.value(node.value, frame)
        if len(owners) == 1 and type(owners[0]) is Foreign:
            return self.library_member(owners[0].name, node.attr)
        return self.attribute(owners, node.attr)

    def attribute(self, owners: Values, name: str) -> Values:
        if len(owners) == 1:
            return self._member(owners[0], name) or UNKNOWN
        return union([self._member(owner, name) for owner in owners])

    def _member(self, owner: Value, name: str) -> Values:
        if type(owner) is Foreign:
            return self.library_member(owner.name, name)
        if type(owner) is Record:
            if owner is self.options:
                self.walk.note_arguments()
            if name == "__dict__":
                return (owner,)
            if name in owner.fields and not owner.is_class:
                return owner.fields[name]
            return self.inherited((owner,), name, owner)
        if type(owner) is Frame:
            return owner.fields.get(name) or self.submodule(owner, name)
        if type(owner) is Constant:
            return ()
        if type(owner) is Text and name == "parent":
            return (strings.parent(owner.parts),)
        return library.member("?", name)

    def inherited(self, classes: Values, name: str, receiver: Record) -> Values:
        """Returns a member of the nearest class that has it, or else of the nearest library base."""
        library_base = None
        for cls in lineage(classes):
            if type(cls) is Record and name in cls.fields:
                return union([self._bound(value, receiver) for value in cls.fields[name]])
            if type(cls) is Foreign and cls.name != "builtins.object":
                library_base = library_base or f"{cls.name}()"
        return self.library_member(library_base or "?", name)

    def _bound(self, value: Value, receiver: Record) -> Values:
        """Returns a class's member as it is seen through `receiver`: a method has `self` filled in."""
        if type(value) is not Closure or value.owner is None:
            return (value,)
        decorators = [item.id for item in decorators_of(value) if type(item) is ast.Name]
        is_class_method = "classmethod" in decorators
        if "staticmethod" in decorators or (receiver.is_class and not is_class_method):
            return (value,)
        first = receiver.bases if is_class_method and not receiver.is_class else (receiver,)
        method = Closure(value.node, value.frame, CallValues((first,)), value.owner)
        if "property" in decorators or "cached_property" in decorators:
            self.depth += 1  # more Python frames lead here than to a plain call
            found = self.run(method, NO_ARGUMENTS)
            self.depth -= 1
            return found
        return (method,)

    def _subscript(self, node: ast.Subscript, frame: Frame) -> Values:
        owners = self.value(node.value, frame)
        if len(owners) == 1 and type(owners[0]) is Foreign and owners[0] not in _INDEXED_OBJECTS:
            self.search([node.slice], frame)
            return owners if is_dropped(owners[0]) else UNKNOWN
        key = self.value(node.slice, frame)
        if len(owners) == 1:
            return self.item(owners[0], key, node.slice)
        return union([self.item(owner, key, node.slice) for owner in owners])

    def _slice(self, node: ast.Slice, frame: Frame) -> Values:
        self.search([bound for bound in (node.lower, node.upper, node.step) if bound], frame)
        return UNKNOWN

    def item(self, owner: Value, key: Values, index: ast.AST | None = None) -> Values:
        if type(owner) is Record:
            name = literal_of(key)
            if name is not None:
                self.effects += 1
            if name is not None or owner is self.options or owner.bases:
                return owner.fields.get(name or "", UNKNOWN)
            return union(owner.fields.values())
        if type(owner) is Items:
            if type(index) is ast.Slice:
                return (Items(owner.items[:], is_exact=False),)
            position = index.value if type(index) is ast.Constant else None
            if owner.is_exact and isinstance(position, int) and position < len(owner.items):
                return owner.items[position]
            return elements((owner,))
        if type(owner) is Text and type(index) is ast.Slice:
            return strings.start_of_platform(owner, index)
        if owner in library.ARGV and type(index) is ast.Constant:
            return (text(Mark.ARGUMENT),) if index.value else (text(Mark.HERE, "/", Mark.HOLE),)
        if owner in library.ENVIRON:
            self.effects += 1
            return library.environment_variable(key, ())
        return (owner,) if is_dropped(owner) else UNKNOWN

    # Operators

    def _binary_operation(self, node: ast.BinOp, frame: Frame) -> Values:
        # A loop, so that a long sum does not count as deep nesting.
        operations = [node]
        while type(operations[-1].left) is ast.BinOp:
            operations.append(operations[-1].left)
        found = self.value(operations[-1].left, frame)
        for operation in reversed(operations):
            found = self.operate(operation.op, found, self.value(operation.right, frame))
        return found

    def operate(self, operator: ast.operator, left: Values, right: Values) -> Values:
        if len(left) == len(right) == 1 and type(left[0]) is Foreign and type(right[0]) is Foreign:
            return UNKNOWN
        if type(operator) is ast.Add:
            kinds = set(map(type, left + right))
            if Items in kinds:
                return (Items([elements(left + right)], is_exact=False),)
            if Text in kinds:
                return strings.concatenate([left, right])
        elif type(operator) is ast.Mod:
            return union([strings.percent(value, right) for value in left if type(value) is Text])
        elif type(operator) is ast.Div and Text in map(type, left + right):
            return strings.joined([left, right])
        return UNKNOWN

    def _f_string(self, node: ast.JoinedStr, frame: Frame) -> Values:
        return strings.concatenate([self.value(piece, frame) for piece in node.values])

    def _f_string_field(self, node: ast.FormattedValue, frame: Frame) -> Values:
        found = self.value(node.value, frame)
        return UNKNOWN if node.format_spec or node.conversion == ord("r") else found

    def tested(self, values: Values) -> bool | None:
        """Returns the truth of a condition. An option that is tested like this is off unless it is given."""
        if type(values[0]) is Foreign and len(values) == 1:
            return None
        for name in unset_options(values):
            self.effects += 1
            self.walk.tested_options.add(name)
        return truth_of(values)

    def _conditional(self, node: ast.IfExp, frame: Frame) -> Values:
        truth = self.tested(self.value(node.test, frame))
        if truth is None:
            return either([self.value(node.body, frame), self.value(node.orelse, frame)])
        return either([self.value(node.body if truth else node.orelse, frame)])

    def _and_or(self, node: ast.BoolOp, frame: Frame) -> Values:
        stops_at = isinstance(node.op, ast.Or)  # `or` stops at a true operand, and `and` at a false one
        found = []
        for operand in node.values:
            values = self.value(operand, frame)
            truth = self.tested(values)
            if truth is None or operand is node.values[-1]:
                found.append(values)
            elif truth == stops_at:
                return either([*found, values])
        return either(found)

    def _unary_operation(self, node: ast.UnaryOp, frame: Frame) -> Values:
        operand = self.value(node.operand, frame)
        if type(node.op) is not ast.Not:
            return UNKNOWN
        truth = self.tested(operand)
        return UNKNOWN if truth is None else _TRUTHS[not truth]

    def _comparison(self, node: ast.Compare, frame: Frame) -> Values:
        left = self.value(node.left, frame)
        operator = type(node.ops[0])
        if len(node.ops) == 1 and operator in (ast.In, ast.NotIn) and type(left[0]) is Text:
            is_in = strings.platform_is_in(left, self.value(node.comparators[0], frame))
            return UNKNOWN if is_in is None else _TRUTHS[is_in == (operator is ast.In)]
        if len(node.ops) > 1 or operator not in _EQUALITY_TESTS or type(left[0]) is Foreign:
            self.search(node.comparators, frame)
            return UNKNOWN
        right = self.value(node.comparators[0], frame)
        left_text, right_text = literal_of(left), literal_of(right)
        if right == NONE or right_text == "":
            self.tested(left)
        if right == NONE and (left == NONE or left_text is not None):
            is_same = left == NONE
        elif left_text is not None and right_text is not None:
            self.effects += 1
            is_same = left_text == right_text
        else:
            return UNKNOWN
        return _TRUTHS[is_same if operator in (ast.Eq, ast.Is) else not is_same]

    # Containers and functions

    def _sequence(self, node: ast.List | ast.Tuple | ast.Set, frame: Frame) -> Values:
        items = []
        is_exact = True
        for item in node.elts:
            items.append(self.value(item, frame))
            if type(item) is ast.Starred:
                is_exact = False
        return (Items(items, is_exact),)

    def _dict(self, node: ast.Dict, frame: Frame) -> Values:
        record = Record()
        for index, (key, item) in enumerate(zip(node.keys, node.values, strict=True)):
            name = literal_of(self.value(key, frame)) if key else None
            record.fields[f"?{index}" if name is None else name] = self.value(item, frame)
        return (record,)

    def _comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp, frame: Frame
    ) -> Values:
        inner = Frame(frame.module, frame)
        for loop in node.generators:
            self.assign(loop.target, elements(self.value(loop.iter, inner)), inner)
        if isinstance(node, ast.DictComp):
            self.value(node.value, inner)
            return UNKNOWN
        return (Items([self.value(node.elt, inner)], is_exact=False),)

    def closure(self, node: ast.FunctionDef | ast.Lambda, frame: Frame) -> Values:
        frame.is_shared = True
        self.holders.append(frame)
        return (Closure(node, frame),)

    def _yield(self, node: ast.Yield, frame: Frame) -> Values:
        yielded = self.value(node.value, frame) if node.value else NONE
        frame.results.append(Items([yielded], is_exact=False))
        return UNKNOWN

    def _walrus(self, node: ast.NamedExpr, frame: Frame) -> Values:
        found = self.value(node.value, frame)
        self.assign(node.target, found, frame)
        return found


def decorators_of(function: Closure) -> list[ast.expr]:
    return function.node.decorator_list if type(function.node) is ast.FunctionDef else []


def lineage(classes: Values) -> Iterator[Value]:
    """Yields some classes and all their bases, nearest first."""
    pending = list(classes)
    seen = set(classes)
    for cls in pending:
        yield cls
        if type(cls) is Record:
            pending += [base for base in cls.bases if base not in seen]
            seen.update(cls.bases)
