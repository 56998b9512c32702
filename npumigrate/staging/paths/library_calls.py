"""The walker's second layer: what a call into a library reads, writes, declares and calls back."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from npumigrate.semantics.signatures import default_of
from npumigrate.staging.paths import library, strings
from npumigrate.staging.paths.accesses import Access, Role, Shape, paths_in
from npumigrate.staging.paths.expressions import Expressions, lineage
from npumigrate.staging.paths.values import (
    NONE,
    UNKNOWN,
    Arguments,
    Constant,
    Frame,
    Function,
    Items,
    Mark,
    Parts,
    Record,
    Text,
    Value,
    Values,
    elements,
    text,
    union,
)

_PARSERS = ("parse_args", "parse_known_args")
_LOOKS_AT_FILES = ("os.chdir", "os.path.exists", "os.path.is", "os.system", "subprocess.", "shutil.")
_PATH_READS = {"read_text": Shape.FILE, "read_bytes": Shape.FILE, "iterdir": Shape.FOLDER}


class LibraryCalls(Expressions):
    def __init__(self, entry: Frame) -> None:
        super().__init__()
        self.entry = entry
        self._site: ast.AST = entry.module.tree
        self._working_folder: Parts = ()
        self._running: set[ast.AST] = set()
        self._touches_files: set[ast.AST] = set()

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


def _flattened(groups: Sequence[Values]) -> Iterator[Value]:
    for values in groups:
        for value in values:
            if isinstance(value, Items):
                yield from (item for items in value.items for item in items)
            else:
                yield value


def _title(name: str) -> str:
    owner, _, last = name.rpartition(".")
    if last in ("save", "restore", "load", "train", "read", "parse") and not owner.endswith("?"):
        return f"{owner.rpartition('.')[2].removesuffix('()')}.{last}"
    return last


def _is_hook(name: str) -> bool:
    return name.startswith(("on_", "after_", "before_")) or name in ("__getitem__", "__iter__", "__call__", "end")
