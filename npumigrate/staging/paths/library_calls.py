"""The walker's second layer: what a call into a library reads, writes, declares and calls back."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from npumigrate.semantics.signatures import default_of
from npumigrate.staging.paths import accesses, library, strings
from npumigrate.staging.paths.accesses import Access, Role, Shape
from npumigrate.staging.paths.expressions import Expressions, lineage
from npumigrate.staging.paths.result import Limit
from npumigrate.staging.paths.scripts import is_job_word
from npumigrate.staging.paths.values import (
    CACHE_SIZE,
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
    Parts,
    Record,
    Text,
    Value,
    Values,
    elements,
    flattened,
    literal_of,
    text,
    union,
)

_PARSERS = ("parse_args", "parse_known_args")
_REQUIRERS = ("mark_flag_as_required", "mark_flags_as_required")
_LOOKS_AT_FILES = ("os.chdir", "os.path.exists", "os.path.is", "os.system", "subprocess.", "shutil.")
REFLECTION = frozenset(("builtins.super", "builtins.getattr", "importlib.import_module"))
# With one of these keywords, or with `**`, any call may take a folder or pass values to a callback.
_KEYWORDS_OF_INTEREST = frozenset((*accesses.ROLE_BY_KEYWORD, "args", "params", None))
_PATH_READS = {"read_text": Shape.FILE, "read_bytes": Shape.FILE, "iterdir": Shape.FOLDER}


class LibraryFunction(NamedTuple):
    """What the name alone tells about a call."""

    name: str
    is_notable: bool  # False for the many calls, such as layers and ops, that only return something
    may_use_files: bool
    may_use_options: bool
    calls_back: bool
    make_result: library.ResultMaker | None
    result: Values  # without `make_result`


@lru_cache(maxsize=CACHE_SIZE)
def _library_function(name: str) -> LibraryFunction:
    name = name.removesuffix("().__init__")
    last = name.rpartition(".")[2]
    may_use_files = accesses.may_take_a_path(name) or name.startswith(_LOOKS_AT_FILES)
    may_use_options = (
        library.declares_option(name) or last in (*_PARSERS, *_REQUIRERS, "set_defaults") or name.startswith("getopt.")
    )
    is_notable = (
        may_use_files
        or may_use_options
        or is_job_word(last)
        or name.startswith(DROPPED.name)
        or name in library.ENVIRONMENT_READERS
    )
    return LibraryFunction(
        name,
        is_notable,
        may_use_files,
        may_use_options,
        calls_back=not name.startswith("builtins.") or name == "builtins.map",
        make_result=library.result_maker(name),
        result=library.object_named(f"{name}()"),
    )


@lru_cache(maxsize=CACHE_SIZE)
def plain_function(owner: str, member: str | None) -> LibraryFunction | None:
    """Returns the function `owner.member`, or `owner` itself, if the values of its arguments are of no interest."""
    callee = library.member(owner, member)[0] if member else Foreign(owner)
    if not isinstance(callee, Foreign) or callee.name in (*REFLECTION, "fire.Fire") or callee.name.endswith("map"):
        return None
    function = _library_function(callee.name)
    return None if function.is_notable or function.make_result else function


class LibraryCalls(Expressions):
    def __init__(self, entry: Frame) -> None:
        super().__init__()
        self.entry = entry
        self._runners = entry.module.project.libraries.runners  # as the call graph knows them
        self._site: ast.Call | None = None  # the innermost call in the entry script that is under way
        self._working_folder: Parts = ()

    def _path_method(self, path: Text, name: str, given: CallValues, node: ast.Call) -> Values:
        """Notes what a method of a pathlib path reads or writes. Returns the files that it lists, if any."""
        if name == "open":
            self._library("builtins.open", given.after(CallValues(((path,),))), node)
        elif name in _PATH_READS:
            self._note(Role.READ, _PATH_READS[name], (path,), name)
        if name not in ("glob", "rglob", "iterdir"):
            return ()
        files = strings.joined([(path,), given.get(0)])
        if name != "iterdir":
            self._note(Role.DATASET, Shape.FILE, files, name)
        return (Items([files], is_exact=False),)

    def _library(self, name: str, given: CallValues, node: ast.Call) -> Values:
        function = _library_function(name)
        name = function.name
        self.walk.called.add(name)
        if function.may_use_files or (given.named and accesses.has_folder_keyword(given)):
            self._note_files(name, given, node)
        if function.is_notable:
            self.effects += 1
            if function.may_use_options and (parsed := self._command_line(name, given)):
                return parsed
            if name.startswith(DROPPED.name):
                self.walk.note_limit(Limit.VALUES)
        if name in self._runners:
            self.walk.note_arguments()
            given = CallValues((self._main_of(given.get(0, self._runners[name])),))
        if function.make_result:
            return function.make_result(given)
        if function.calls_back:
            self._call_back(given.flattened(), name, given)
        return function.result

    def _plain_call(self, function: LibraryFunction, node: ast.Call, frame: Frame) -> Values:
        """Walks a call such as `tf.nn.conv2d(x, w, [1, 1, 1, 1], name="a%d" % n)`. Most calls are of this kind.

        Returns nothing if the call is not plain after all.
        """
        if function.name in self._runners:
            return ()
        arguments = node.args.copy()
        for keyword in node.keywords:
            if keyword.arg in _KEYWORDS_OF_INTEREST:
                return ()
            arguments.append(keyword.value)
        passed = self.search(arguments, frame)
        self.walk.called.add(function.name)
        if passed and function.calls_back:
            outer_site = self._enter_site(node, frame)
            self._call_back(flattened(passed), function.name, NO_ARGUMENTS)
            self._site = outer_site
        return function.result

    def _enter_site(self, node: ast.Call, frame: Frame) -> ast.Call | None:
        """Makes a call in the entry script the place that findings point to. Returns the place before it."""
        outer_site = self._site
        if frame.module is self.entry.module:
            self._site = node
        return outer_site

    def _main_of(self, argument: Values) -> Values:
        """Returns what `tf.app.run` calls: its argument, or else the script's `main`."""
        if argument and argument != NONE:
            return argument
        return self.entry.fields.get("main", ())

    # Files

    def _note_files(self, name: str, given: CallValues, node: ast.Call) -> None:
        self.effects += 1
        for role, shape, paths in accesses.paths_in(name, given, node):
            self._note(role, shape, paths, _title(name))
        if name == "os.chdir":
            self._change_folder(strings.parts_of((given.get(0) or UNKNOWN)[0]))
        if name.startswith(_LOOKS_AT_FILES):
            self.walk.note_use()

    def _note(self, role: Role, shape: Shape, paths: Values, title: str) -> None:
        self.effects += 1
        self.walk.note_use()
        site = self._site or self.walk.statement or self.entry.module.tree
        for value in flattened([paths]):
            parts = strings.parts_of(value)
            if parts and not isinstance(value, Constant):
                path = strings.join([self._working_folder, parts]).parts
                self.walk.accesses[Access(role, shape, path, title, site)] = None

    def _change_folder(self, path: Parts) -> None:
        """A relative move is followed only from the starting folder, and only before `os.getcwd()` is called.

        The walker takes `os.getcwd()` to be ".", so it cannot tell `os.chdir(start)` from staying where it is.
        """
        has_asked = not self.walk.called.isdisjoint(("os.getcwd", "pathlib.Path.cwd"))
        if (self._working_folder or has_asked) and not strings.is_absolute(path):
            path = (Mark.HOLE,)
        self._working_folder = path

    # Options

    def _command_line(self, name: str, given: CallValues) -> Values:
        """Returns the result of a call that declares or parses options, and nothing for any other call."""
        last = name.rpartition(".")[2]
        if library.declares_option(name):
            self._declare(last, library.declared_option(name, given))
            return UNKNOWN
        if last in _REQUIRERS:
            self.walk.required_options.update(f"--{literal_of((value,))}" for value in given.flattened())
        if name.startswith("getopt."):
            for value in elements(given.get(2, "longopts")):
                if isinstance(value, Text) and value.literal:
                    self.walk.option_names.add(f"--{value.literal.rstrip('=')}")
        if last == "set_defaults":
            for key, values in given.named:
                self._set_option(key, library.with_default(self.options.fields.get(key, ()), values))
            return NONE
        if last not in _PARSERS:
            return ()
        self.walk.note_arguments()
        if last == "parse_known_args" or name.startswith("optparse."):
            return (Items([(self.options,), UNKNOWN]),)
        return (self.options,)

    def _declare(self, function: str, declared: library.DeclaredOption | None) -> None:
        if declared is None:
            self.walk.computed_options.add(function)
            return
        self.walk.option_names.update(declared.spellings)
        self.walk.option_attributes.update(dict.fromkeys(declared.spellings, declared.attribute))
        if declared.is_required:
            self.walk.required_options.update(declared.spellings)
        earlier = self.options.fields.get(declared.attribute, ())
        self._set_option(declared.attribute, union([earlier, declared.value]))

    def _set_option(self, attribute: str, values: Values) -> None:
        """An option stays declared after the branch that declares it."""
        self.options.fields[attribute] = values
        self.memory.version += 1

    def _fire_options(self, function: Closure) -> CallValues:
        """Returns the arguments that `fire.Fire` passes. It makes an option of each parameter."""
        self.walk.note_arguments()
        named = []
        for parameter in function.node.args.args[len(function.bound.positional) :]:
            spellings = tuple(dict.fromkeys((f"--{parameter.arg}", f"--{parameter.arg.replace('_', '-')}")))
            self.walk.option_names.update(spellings)
            if default := default_of(function.node, parameter):
                named.append((parameter.arg, library.option(spellings, self.value(default, function.frame))))
            else:
                named.append((parameter.arg, (text(Mark.ARGUMENT),)))
        return CallValues((), tuple(named))

    # Callbacks

    def _call_back(self, passed: Iterable[Value], name: str, given: CallValues) -> None:
        """A library calls the functions that it is given, and the hook methods of the objects that it is given."""
        for value in passed:
            if type(value) is Closure:
                self.run(value, self._fire_options(value) if name == "fire.Fire" else _passed_on(name, given))
            elif type(value) is Record and value.bases and not value.is_class:
                for hook in self._hooks_of(value):
                    self.run(hook, NO_ARGUMENTS)
            elif value is DROPPED:
                self.walk.note_limit(Limit.VALUES)

    def _hooks_of(self, instance: Record) -> list[Closure]:
        names = [key for cls in lineage(instance.bases) if isinstance(cls, Record) for key in cls.fields]
        members = [value for key in names if _is_hook(key) for value in self.attribute((instance,), key)]
        return [value for value in members if isinstance(value, Closure)]


def _passed_on(name: str, given: CallValues) -> CallValues:
    """Returns what a library passes to a callback, as in `map(f, paths)` and `Thread(target=f, args=(path,))`."""
    if name.endswith("map"):
        return CallValues(tuple(elements(values) for values in given.positional[1:]))
    packed = given.get(None, "args")
    positional = tuple(packed[0].items) if packed and isinstance(packed[0], Items) else ()
    params = given.get(None, "params")
    return CallValues(positional, (("params", params),) if params else ())


def _title(name: str) -> str:
    """Returns a call's name for messages, such as `read_csv` or `Saver.save`."""
    owner, _, last = name.rpartition(".")
    if last in ("save", "restore", "load", "train", "read", "parse") and not owner.endswith("?"):
        return f"{owner.rpartition('.')[2].removesuffix('()')}.{last}"
    return last


def _is_hook(name: str) -> bool:
    return name.startswith(("on_", "after_", "before_")) or name in ("__getitem__", "__iter__", "__call__", "end")
