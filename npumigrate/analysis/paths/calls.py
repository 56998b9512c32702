"""The walker's second layer: calls of the user's functions and of libraries."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence

from npumigrate.analysis.paths import library, strings
from npumigrate.analysis.paths.accesses import Access, Role, Shape, paths_in
from npumigrate.analysis.paths.expressions import Expressions, lineage
from npumigrate.analysis.paths.values import (
    MOST_VALUES,
    NONE,
    UNKNOWN,
    Arguments,
    Constant,
    Foreign,
    Frame,
    Function,
    Items,
    Mark,
    Parts,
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
from npumigrate.analysis.signatures import default_of

# How often one function is walked. Once it is seen to touch files, it may be walked more often.
_MOST_RUNS = 8
_MOST_RUNS_WITH_FILES = 48
_PARSERS = ("parse_args", "parse_known_args")
_LOOKS_AT_FILES = ("os.chdir", "os.path.exists", "os.path.is", "os.system", "subprocess.", "shutil.")
_PATH_READS = {"read_text": Shape.FILE, "read_bytes": Shape.FILE, "iterdir": Shape.FOLDER}


class Calls(Expressions):
    def __init__(self, entry: Frame) -> None:
        super().__init__()
        self.entry = entry
        self._site: ast.AST = entry.module.tree
        self._working_folder: Parts = ()
        self._results: dict[tuple[Function, Arguments], Values] = {}
        self._runs: Counter[ast.AST] = Counter()
        self._running: set[ast.AST] = set()
        self._touches_files: set[ast.AST] = set()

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

    def _path_method(self, path: Text, name: str, given: Arguments, node: ast.Call) -> Values:
        if name == "open":
            self._library("builtins.open", given.after(Arguments(((path,),))), node)
        elif name in _PATH_READS:
            self._note(Role.READ, _PATH_READS[name], (path,), name)
        elif name in ("glob", "rglob"):
            self._note(Role.DATASET, Shape.FILE, strings.combine([(path,), given.get(0)], strings.join), name)
        if name in ("glob", "rglob", "iterdir"):
            return (Items([strings.combine([(path,), given.get(0)], strings.join)], is_exact=False),)
        return ()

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

    def _library(self, name: str, given: Arguments, node: ast.Call) -> Values:
        name = name.removesuffix("().__init__")
        last = name.rpartition(".")[2]
        self.trace.called.add(name)
        for role, shape, paths in paths_in(name, given, node):
            self._note(role, shape, paths, _title(name))
        if declared := library.declared_option(name, given):
            attribute, spellings, values = declared
            self.trace.option_names.update(spellings)
            self.options.fields[attribute] = union([self.options.fields.get(attribute, ()), values])
            return UNKNOWN
        if name.startswith("getopt."):
            words = (value.literal for value in elements(given.get(2, "longopts")) if isinstance(value, Text))
            self.trace.option_names.update(f"--{word.rstrip('=')}" for word in words if word)
        if last == "set_defaults":
            for key, values in given.named:
                self.options.fields[key] = library.with_default(self.options.fields.get(key, ()), values)
            return NONE
        if last in _PARSERS:
            self.trace.note_arguments()
            is_pair = last == "parse_known_args" or name.startswith("optparse.")
            return (Items([(self.options,), UNKNOWN]),) if is_pair else (self.options,)
        if name == "os.chdir":
            self._change_folder(strings.parts_of((given.get(0) or UNKNOWN)[0]))
        if name.startswith(_LOOKS_AT_FILES):
            self.trace.note_use()
        if result := library.result_of(name, given):
            return result
        if name.endswith("app.run"):
            self.trace.note_arguments()
            given = Arguments((given.get(0, "main") or self.entry.fields.get("main", ()),))
        self._call_back(name, given)
        return self.foreign(f"{name}()")

    def _change_folder(self, path: Parts) -> None:
        """Absolute paths are kept as relative ones, so a move that follows one of them cannot be followed."""
        is_lost = self._working_folder or not self.trace.called.isdisjoint(("os.getcwd", "pathlib.Path.cwd"))
        self._working_folder = (Mark.HOLE,) if is_lost and not strings.is_absolute(path) else path

    def _call_back(self, name: str, given: Arguments) -> None:
        """A library calls the functions that it is given, and the methods of its own classes' subclasses."""
        if name.startswith("builtins.") and name != "builtins.map":
            return
        packed = given.get(None, "args")
        passed = Arguments(
            tuple(packed[0].items) if packed and isinstance(packed[0], Items) else (),
            tuple(item for item in given.named if item[0] == "params"),
        )
        if name.endswith("map"):
            passed = Arguments(tuple(elements(values) for values in given.positional[1:]))
        for value in _flattened([*given.positional, *(values for _, values in given.named)]):
            if isinstance(value, Function):
                self.run(value, self._fired(value) if name == "fire.Fire" else passed)
            elif isinstance(value, Record) and value.bases and not value.is_class:
                classes = lineage(value.bases)
                names = [key for cls in classes if isinstance(cls, Record) for key in cls.fields]
                for key in filter(_is_hook, names):
                    for method in self.attribute((value,), key):
                        if isinstance(method, Function):
                            self.run(method, Arguments())

    def _fired(self, function: Function) -> Arguments:
        """Fire makes an option of each parameter."""
        self.trace.note_arguments()
        named = []
        for parameter in function.node.args.args[len(function.bound.positional) :]:
            spellings = tuple(dict.fromkeys((f"--{parameter.arg}", f"--{parameter.arg.replace('_', '-')}")))
            self.trace.option_names.update(spellings)
            default = default_of(function.node, parameter)
            value = (
                library.option(spellings, self.value(default, function.frame)) if default else (text(Mark.ARGUMENT),)
            )
            named.append((parameter.arg, value))
        return Arguments((), tuple(named))

    def _note(self, role: Role, shape: Shape, paths: Values, title: str) -> None:
        self.trace.note_use()
        self._touches_files |= self._running
        for value in _flattened([paths]):
            if not isinstance(value, Constant) and value != text():
                path = strings.join([self._working_folder, strings.parts_of(value)]).parts
                site = self._site if hasattr(self._site, "lineno") else self.trace.statement or self._site
                self.trace.accesses[Access(role, shape, path, title, site)] = None

    def run(self, function: Function, given: Arguments) -> Values:
        node, key = function.node, (function, given)
        if key in self._results:
            return self._results[key]
        most = _MOST_RUNS_WITH_FILES if node in self._touches_files or _is_short(node) else _MOST_RUNS
        if node in self._running or self._runs[node] >= most:
            return UNKNOWN
        self._runs[node] += 1
        self._running.add(node)
        frame = Frame(function.frame.module, function.frame, function=function)
        self._bind(function, given.after(function.bound), frame)
        if isinstance(node, ast.Lambda):
            frame.results += self.value(node.body, frame)
        else:
            self.block(node.body, frame)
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


def _flattened(groups: Sequence[Values]) -> Iterator[Value]:
    for values in groups:
        for value in values:
            if isinstance(value, Items):
                yield from (item for items in value.items for item in items)
            else:
                yield value


def _usual_text(values: Values) -> str | None:
    """A text as it is when no option is given."""
    parts = strings.parts_of(values[0]) if values else (Mark.HOLE,)
    return text(*(inner for part in parts for inner in getattr(part, "default", None) or (part,))).literal


def _title(name: str) -> str:
    owner, _, last = name.rpartition(".")
    if last in ("save", "restore", "load", "train", "read", "parse") and not owner.endswith("?"):
        return f"{owner.rpartition('.')[2].removesuffix('()')}.{last}"
    return last


def _is_hook(name: str) -> bool:
    return name.startswith(("on_", "after_", "before_")) or name in ("__getitem__", "__iter__", "__call__", "end")


def _is_short(node: ast.AST) -> bool:
    return getattr(node, "end_lineno", 0) - getattr(node, "lineno", 0) < 6


def _is_click(decorator: ast.expr) -> bool:
    return isinstance(decorator, ast.Call) and getattr(decorator.func, "attr", None) == "command"
