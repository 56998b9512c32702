"""The walker's third layer: calls of the user's functions and classes."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence

from npumigrate.semantics.signatures import default_of
from npumigrate.staging.paths import strings
from npumigrate.staging.paths.expressions import lineage
from npumigrate.staging.paths.library_calls import LibraryCalls
from npumigrate.staging.paths.values import (
    MOST_VALUES,
    UNKNOWN,
    Arguments,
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
    union,
)

# How often one function is walked. Once it is seen to touch files, it may be walked more often.
_MOST_RUNS = 8
_MOST_RUNS_WITH_FILES = 48


class Calls(LibraryCalls):
    def __init__(self, entry: Frame) -> None:
        super().__init__(entry)
        self._results: dict[tuple[Function, Arguments], Values] = {}
        self._runs: Counter[ast.AST] = Counter()

    @abstractmethod
    def block(self, statements: Sequence[ast.stmt], frame: Frame) -> bool: ...

    @abstractmethod
    def imported(self, name: str, frame: Frame, level: int = 0) -> Values: ...

    def call(self, node: ast.Call, frame: Frame) -> Values:
        callee = node.func
        owners = self.value(callee.value, frame) if isinstance(callee, ast.Attribute) else ()
        callees = () if owners else self.value(callee, frame)
        given = self._arguments(node, frame)
        outer = self._site
        self._site = node if frame.module is self.entry.module else outer
        found = [self._invoke(value, given, node, frame) for value in callees]
        if isinstance(callee, ast.Attribute):
            found += [self._method(owner, callee.attr, given, node, frame) for owner in owners]
        self._site = outer
        return union(found)

    def _arguments(self, node: ast.Call, frame: Frame) -> Arguments:
        positional: list[Values] = []
        named: list[tuple[str, Values]] = []
        is_open = False
        for argument in node.args:
            if not isinstance(argument, ast.Starred):
                positional += [self.value(argument, frame)][is_open:]
            elif isinstance(packed := self.value(argument.value, frame)[0], Items) and packed.is_exact:
                positional += packed.items
            else:
                is_open = True
        for keyword in node.keywords:
            values = self.value(keyword.value, frame)
            if keyword.arg:
                named.append((keyword.arg, values))
            elif isinstance(values[0], Record):
                named += values[0].fields.items()
            else:
                is_open = True
        return Arguments(tuple(positional), tuple(named), is_open)

    def _method(self, owner: Value, name: str, given: Arguments, node: ast.Call, frame: Frame) -> Values:
        if isinstance(owner, Text):
            return self._path_method(owner, name, given, node) or strings.text_method(owner, name, given)
        if isinstance(owner, Items):
            if name in ("append", "add", "extend") and given.positional:
                added = elements(given.get(0)) if name == "extend" else given.get(0)
                owner.items, owner.is_exact = [*owner.items[: MOST_VALUES - 1], added], False
            return UNKNOWN
        if isinstance(owner, Record) and not owner.bases and not owner.is_class and name not in owner.fields:
            return self._dict_method(owner, name, given)
        return union([self._invoke(value, given, node, frame) for value in self.attribute((owner,), name)])

    def _dict_method(self, record: Record, name: str, given: Arguments) -> Values:
        key = literal_of(given.get(0))
        if name in ("get", "pop", "setdefault"):
            return self.item(record, given.get(0)) if key is None else record.fields.get(key) or given.get(1) or UNKNOWN
        if name == "update":
            others = [value.fields.items() for value in given.get(0) if isinstance(value, Record)]
            for field, values in [item for items in (*others, given.named) for item in items]:
                self.memory.store(record, field, values)
        if name in ("add_hparam", "set_hparam", "set_default") and key:
            self.memory.store(record, key, given.get(1) or UNKNOWN)
        if name == "values" and record is not self.options:
            return (Items(list(record.fields.values())[:MOST_VALUES], is_exact=False),)
        return (record,) if name in ("copy", "parse", "flag_values_dict", "override_from_dict") else UNKNOWN

    def _invoke(self, callee: Value, given: Arguments, node: ast.Call, frame: Frame) -> Values:
        if isinstance(callee, Function):
            return self.run(callee, given)
        if isinstance(callee, Foreign):
            return self._reflection(callee.name, given, frame) or self._library(callee.name, given, node)
        if not isinstance(callee, Record):
            return ()
        receiver = Record(bases=(callee,)) if callee.is_class else callee
        results = []
        for method in self.inherited(receiver.bases, "__init__" if callee.is_class else "__call__", receiver):
            if isinstance(method, Function | Foreign):
                results.append(self._invoke(method, given, node, frame))
            if callee.is_class and isinstance(method, Foreign):
                receiver.fields.update(given.named)  # a namedtuple, or a dict with attributes
                receiver.fields.update(*(item.fields for item in given.get(0)[:1] if isinstance(item, Record)))
        return (receiver,) if callee.is_class else union(results)

    def _reflection(self, name: str, given: Arguments, frame: Frame) -> Values:
        """The calls that reach into the user's own objects."""
        if name == "builtins.super" and (method := frame.function) and method.owner and method.node.args.args:
            receiver = frame.fields[method.node.args.args[0].arg][0]
            bases = method.owner.bases
            if isinstance(receiver, Record):
                names = {key for cls in lineage(bases) if isinstance(cls, Record) for key in cls.fields}
                wanted = names & {node.attr for node in ast.walk(method.node) if isinstance(node, ast.Attribute)}
                return (Record({key: self.inherited(bases, key, receiver) for key in sorted(wanted)}, bases),)
        if name == "builtins.getattr" and (key := _usual_text(given.get(1))):
            return self.attribute(given.get(0), key)
        if name == "importlib.import_module" and (key := _usual_text(given.get(0))):
            return self.imported(key, frame)
        return ()

    def run(self, function: Function, given: Arguments) -> Values:
        node, key = function.node, (function, given)
        if key in self._results:
            return self._results[key]
        most = _MOST_RUNS_WITH_FILES if node in self._touches_files or _is_short(node) else _MOST_RUNS
        if node in self._running or self._runs[node] >= most:
            return UNKNOWN
        self._runs[node] += 1
        self._running.add(node)
        self.depth += 1
        frame = Frame(function.frame.module, function.frame, function=function)
        self._bind(function, given.after(function.bound), frame)
        if isinstance(node, ast.Lambda):
            frame.results += self.value(node.body, frame)
        else:
            self.block(node.body, frame)
        self.depth -= 1
        self._running.remove(node)
        self._results[key] = either([tuple(frame.results)])
        return self._results[key]

    def _bind(self, function: Function, given: Arguments, frame: Frame) -> None:
        signature, named = function.node.args, dict(given.named)
        if any(_is_click(item) for item in getattr(function.node, "decorator_list", ())):
            self.trace.note_arguments()
            named = {**self.options.fields, **named}
        ordered = [*signature.posonlyargs, *signature.args]
        for index, parameter in enumerate([*ordered, *signature.kwonlyargs]):
            values = named.pop(parameter.arg, None) or given.get(index if index < len(ordered) else None)
            default = None if values or given.is_open else default_of(function.node, parameter)
            frame.fields[parameter.arg] = values or (self.value(default, function.frame) if default else UNKNOWN)
        if signature.vararg:
            frame.fields[signature.vararg.arg] = (Items(list(given.positional[len(ordered) :]), not given.is_open),)
        if signature.kwarg:
            frame.fields[signature.kwarg.arg] = UNKNOWN if given.is_open else (Record(named),)


def _usual_text(values: Values) -> str | None:
    """A text as it is when no option is given."""
    parts = strings.parts_of(values[0]) if values else (Mark.HOLE,)
    return text(*(inner for part in parts for inner in getattr(part, "default", None) or (part,))).literal


def _is_short(node: ast.AST) -> bool:
    return getattr(node, "end_lineno", 0) - getattr(node, "lineno", 0) < 6


def _is_click(decorator: ast.expr) -> bool:
    return isinstance(decorator, ast.Call) and getattr(decorator.func, "attr", None) == "command"
