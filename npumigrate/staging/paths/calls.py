"""The walker's third layer: calls of the user's functions and classes."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from npumigrate.semantics.caching import per_module
from npumigrate.semantics.module import Module
from npumigrate.staging.paths import strings
from npumigrate.staging.paths.expressions import decorators_of, lineage
from npumigrate.staging.paths.library_calls import REFLECTION, LibraryCalls, plain_function
from npumigrate.staging.paths.repeats import Repeats
from npumigrate.staging.paths.result import Limit
from npumigrate.staging.paths.values import (
    MOST_VALUES,
    NO_ARGUMENTS,
    UNKNOWN,
    CallValues,
    Closure,
    Foreign,
    Frame,
    Items,
    Mark,
    OptionText,
    Part,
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

# How many statements a walk may visit: a fixed number, and more for each line of the program.
_FIXED_STEPS = 30_000
STEPS_PER_LINE = 10


class _Outcome(NamedTuple):
    result: Values
    has_effect: bool


class Calls(LibraryCalls):
    def __init__(self, entry: Frame) -> None:
        super().__init__(entry)
        self.steps_left = _FIXED_STEPS
        self._running: set[ast.AST] = set()
        self._outcomes: dict[tuple[Closure, CallValues], _Outcome] = {}
        self._repeats = Repeats()

    @abstractmethod
    def block(self, statements: Sequence[ast.stmt], frame: Frame) -> bool: ...

    @abstractmethod
    def imported(self, name: str, frame: Frame, level: int = 0) -> Values: ...

    def call(self, node: ast.Call, frame: Frame) -> Values:
        callee = node.func
        method_name = None
        if type(callee) is ast.Attribute:
            method_name = callee.attr
            callee = callee.value
        targets = self.value(callee, frame)
        if len(targets) == 1 and type(targets[0]) is Foreign:
            function = plain_function(targets[0].name, method_name)
            if function and (result := self._plain_call(function, node, frame)):
                return result
        given = self._arguments(node, frame)
        outer_site = self._enter_site(node, frame)
        found = []
        for target in targets:
            if method_name:
                found.append(self._method(target, method_name, given, node, frame))
            else:
                found.append(self._invoke(target, given, node, frame))
        self._site = outer_site
        if len(found) == 1:
            return found[0] or UNKNOWN
        return union(found)

    def _arguments(self, node: ast.Call, frame: Frame) -> CallValues:
        if not node.args and not node.keywords:
            return NO_ARGUMENTS
        positional: list[Values] = []
        named: list[tuple[str, Values]] = []
        is_open = False
        for argument in node.args:
            if type(argument) is not ast.Starred:
                values = self.value(argument, frame)
                if not is_open:  # after `*unknown`, its position is not known
                    positional.append(values)
                continue
            packed = self.value(argument.value, frame)[0]
            if isinstance(packed, Items) and packed.is_exact:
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
        return CallValues(tuple(positional), tuple(named), is_open)

    # Methods

    def _method(self, owner: Value, name: str, given: CallValues, node: ast.Call, frame: Frame) -> Values:
        if type(owner) is Foreign:
            return self._invoke(self.library_member(owner.name, name)[0], given, node, frame) or UNKNOWN
        if type(owner) is Text:
            return self._path_method(owner, name, given, node) or strings.text_method(owner, name, given)
        if type(owner) is Items:
            if name in ("append", "add", "extend") and given.positional:
                self._append(owner, elements(given.get(0)) if name == "extend" else given.get(0))
            return UNKNOWN
        if type(owner) is Record and not owner.bases and not owner.is_class and name not in owner.fields:
            return self._dict_method(owner, name, given)
        found = []
        for method in self.attribute((owner,), name):
            found.append(self._invoke(method, given, node, frame))
        return union(found)

    def _append(self, owner: Items, added: Values) -> None:
        self.effects += 1
        if any(type(value) is not Foreign for value in added):
            self.memory.version += 1
        items = [*owner.items, added]
        owner.items = items if len(items) <= MOST_VALUES else [union(items)]
        owner.is_exact = False

    def _dict_method(self, record: Record, name: str, given: CallValues) -> Values:
        self.effects += 1
        key = literal_of(given.get(0))
        if name in ("get", "pop", "setdefault"):
            if key is None:
                return self.item(record, given.get(0))
            return record.fields.get(key) or given.get(1) or UNKNOWN
        if name in ("copy", "parse", "flag_values_dict", "override_from_dict"):
            return (record,)
        if name == "values" and record is not self.options:
            return (Items(list(record.fields.values()), is_exact=False),)
        changes: dict[str, Values] = {}
        if name == "update":
            for other in given.get(0):
                if isinstance(other, Record):
                    changes.update(other.fields)
            changes.update(given.named)
        elif name in ("add_hparam", "set_hparam", "set_default") and key:
            changes[key] = given.get(1) or UNKNOWN
        for field, values in changes.items():
            self.memory.store(record, field, values)
        return UNKNOWN

    # Functions and classes

    def _invoke(self, callee: Value, given: CallValues, node: ast.Call, frame: Frame) -> Values:
        if type(callee) is Foreign:
            if callee.name in REFLECTION and (found := self._reflection(callee.name, given, frame)):
                return found
            return self._library(callee.name, given, node)
        if type(callee) is Closure:
            return self.run(callee, given)
        if type(callee) is not Record:
            return ()
        self.depth += 1  # more Python frames lead from here to the method than to a plain function
        if callee.is_class:
            found = (self._instance_of(callee, given, node, frame),)
        else:
            methods = _callable(self.inherited(callee.bases, "__call__", callee))
            found = union([self._invoke(method, given, node, frame) for method in methods])
        self.depth -= 1
        return found

    def _instance_of(self, cls: Record, given: CallValues, node: ast.Call, frame: Frame) -> Record:
        instance = Record(bases=(cls,))
        for method in _callable(self.inherited(instance.bases, "__init__", instance)):
            self._invoke(method, given, node, frame)
            if isinstance(method, Foreign):  # a namedtuple, or a dict with attributes
                instance.fields.update(given.named)
                first = (given.get(0) or UNKNOWN)[0]
                if isinstance(first, Record):
                    instance.fields.update(first.fields)
        return instance

    def _reflection(self, name: str, given: CallValues, frame: Frame) -> Values:
        """Returns what `super`, `getattr` or `import_module` gives, or nothing if that is not known."""
        if name == "builtins.super":
            return self._super(frame)
        self.effects += 1
        if name == "builtins.getattr":
            attribute = _usual_text(given.get(1))
            return self.attribute(given.get(0), attribute) if attribute else ()
        module_name = _usual_text(given.get(0))
        return self.imported(module_name, frame) if module_name else ()

    def _super(self, frame: Frame) -> Values:
        """Returns an object with the inherited members that the running method names."""
        method = frame.function
        if not (method and method.owner and method.node.args.args):
            return ()
        receiver = frame.fields[method.node.args.args[0].arg][0]
        if not isinstance(receiver, Record):
            return ()
        bases = method.owner.bases
        names = {key for cls in lineage(bases) if isinstance(cls, Record) for key in cls.fields}
        if names:
            names &= {node.attr for node in ast.walk(method.node) if isinstance(node, ast.Attribute)}
        return (Record({key: self.inherited(bases, key, receiver) for key in sorted(names)}, bases),)

    def run(self, function: Closure, given: CallValues) -> Values:
        """Returns what a call of one of the user's functions gives. A recursive call gives an unknown value."""
        if known := self._outcomes.get((function, given)):
            if known.has_effect:
                self.effects += 1
            return known.result
        version, effects = self.memory.version, self.effects
        if repeated := self._repeats.find(function, given, version):
            return repeated
        if function.node in self._running:
            self.effects += 1
            return UNKNOWN
        if self.steps_left < 0:
            self.walk.note_limit(Limit.STEPS)
            return UNKNOWN
        result = self._walk_function(function, given)
        has_effect = self.effects != effects
        self._outcomes[function, given] = _Outcome(result, has_effect)
        if not has_effect and self.memory.version == version:
            self._repeats.add(function, given, version, result)
        return result

    def _walk_function(self, function: Closure, given: CallValues) -> Values:
        node = function.node
        self._running.add(node)
        self.depth += 1
        frame = Frame(function.frame.module, function.frame, function)
        self._bind(function, given.after(function.bound), frame)
        if isinstance(node, ast.Lambda):
            self.steps_left -= 1
            frame.results += self.value(node.body, frame)
        else:
            self.block(node.body, frame)
        self.depth -= 1
        self._running.remove(node)
        return either([tuple(frame.results)])

    def _bind(self, function: Closure, given: CallValues, frame: Frame) -> None:
        signature, named = function.node.args, dict(given.named)
        decorators = decorators_of(function)
        if decorators and any(map(_is_click_command, decorators)):
            self.walk.note_arguments()
            named = {**self.options.fields, **named}
        ordered = signature.posonlyargs + signature.args
        positional = given.positional[: len(ordered)]
        for index, (name, default) in enumerate(_parameters(frame.module, function.node)):
            if name in named:
                values = named.pop(name)
            elif index < len(positional):
                values = positional[index]
            elif default and not given.is_open:
                values = self.value(default, function.frame)
            else:
                values = UNKNOWN
            frame.fields[name] = values
        if signature.vararg:
            extra = list(given.positional[len(ordered) :])
            frame.fields[signature.vararg.arg] = (Items(extra, is_exact=not given.is_open),)
        if signature.kwarg:
            frame.fields[signature.kwarg.arg] = UNKNOWN if given.is_open else (Record(named),)


@per_module
def _parameters(module: Module, function: ast.FunctionDef | ast.Lambda) -> list[tuple[str, ast.expr | None]]:
    """Returns the name and default of each parameter, apart from `*args` and `**kwargs`."""
    signature = function.args
    ordered = signature.posonlyargs + signature.args
    required = [None] * (len(ordered) - len(signature.defaults))
    names = [parameter.arg for parameter in ordered + signature.kwonlyargs]
    return list(zip(names, [*required, *signature.defaults, *signature.kw_defaults], strict=True))


def _callable(values: Values) -> list[Value]:
    return [value for value in values if isinstance(value, Closure | Foreign)]


def _usual_text(values: Values) -> str | None:
    """Returns a text as it is when no option is given."""
    parts: list[Part] = []
    for part in strings.parts_of(values[0]) if values else (Mark.HOLE,):
        if isinstance(part, OptionText) and part.default:
            parts += part.default
        else:
            parts.append(part)
    return text(*parts).literal


def _is_click_command(decorator: ast.expr) -> bool:
    return isinstance(decorator, ast.Call) and getattr(decorator.func, "attr", None) == "command"
