"""What the library calls that build paths, options and containers give back."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from npumigrate.frameworks.names import canonical
from npumigrate.staging.paths import strings
from npumigrate.staging.paths.values import (
    CACHE_SIZE,
    DROPPED,
    NONE,
    UNKNOWN,
    CallValues,
    Closure,
    Foreign,
    Items,
    Mark,
    OptionText,
    Parts,
    Record,
    Text,
    Values,
    elements,
    literal_of,
    text,
    truth_of,
    union,
)

_LONGEST_NAME = 160

FLAGS: Values = (Foreign("absl.flags.FLAGS"),)
ARGV: Values = (Foreign("sys.argv"),)
ENVIRON: Values = (Foreign("os.environ"),)
_KNOWN_OBJECTS: dict[str, Values] = {
    "sys.argv": ARGV,
    "os.name": (text("posix"),),
    "sys.platform": (text("linux"),),
    "platform.system()": (text("Linux"),),
    "os.getcwd()": (text("."),),
    "os.curdir": (text("."),),
    "os.path.curdir": (text("."),),
    "os.pardir": (text(".."),),
    "os.path.pardir": (text(".."),),
    "os.sep": (text("/"),),
    "os.path.sep": (text("/"),),
    "pathlib.Path.cwd()": (text("."),),
    "pathlib.Path.home()": (text(Mark.HOME),),
    "tempfile.gettempdir()": (text("/tmp"),),
}


def object_named(name: str) -> Values:
    """Returns a library's object. A long chain of calls becomes a member of something unknown."""
    if len(name) > _LONGEST_NAME:
        owner = DROPPED.name if name.startswith(DROPPED.name) else "?"
        name = f"{owner}.{name.rpartition('.')[2][:_LONGEST_NAME]}"
    if name.endswith("flags.FLAGS"):
        return FLAGS
    return _KNOWN_OBJECTS.get(name) or (Foreign(canonical(name)),)


@lru_cache(maxsize=CACHE_SIZE)
def member(owner: str, name: str) -> Values:
    return object_named(f"{owner}.{name}")


# The results of calls


def _first(given: CallValues) -> Values:
    return given.get(0) or UNKNOWN


def _some(item: Values) -> Values:
    """Returns a list that holds any number of such items."""
    return (Items([item], is_exact=False),)


def _joined_path(given: CallValues) -> Values:
    pieces = list(given.positional)
    if given.is_open:
        pieces.append(UNKNOWN)
    return strings.joined(pieces or [(text("."),)])


def _file_in_folder(given: CallValues) -> Values:
    return strings.joined([_first(given), UNKNOWN])


def _dirname(given: CallValues) -> Values:
    return strings.each(_first(given), strings.parent)


def _list(given: CallValues) -> Values:
    return _first(given) if given.positional else (Items([]),)


def _reordered(given: CallValues) -> Values:
    return _some(elements(_first(given)))


def _getenv(given: CallValues) -> Values:
    return environment_variable(_first(given), given.get(1, "default"))


def _partial(given: CallValues) -> Values:
    rest = given._replace(positional=given.positional[1:])
    return tuple(
        item._replace(bound=rest.after(item.bound)) if isinstance(item, Closure) else item for item in _first(given)
    )


def _namespace(given: CallValues) -> Values:
    fields: dict[str, Values] = {}
    for value in _first(given):
        if isinstance(value, Record):
            fields.update(value.fields)
    fields.update(given.named)
    return (Record(fields),)


def _matching_files(given: CallValues) -> Values:
    return _some(_first(given))


def _walked_folders(given: CallValues) -> Values:
    return _some((Items([_file_in_folder(given), UNKNOWN, UNKNOWN]),))


def _keras_download(given: CallValues) -> Values:
    return (text(Mark.HOME, "/.keras/datasets/", Mark.HOLE),)


ResultMaker = Callable[[CallValues], Values]

_PATHS = ("pathlib.Path", "pathlib.PurePath", "pathlib.PosixPath", "os.path.join", "posixpath.join")
_UNCHANGED = (
    "os.path.abspath", "os.path.realpath", "os.path.normpath", "os.path.expandvars", "os.fspath", "builtins.str",
    "builtins.unicode", "builtins.tuple", "builtins.vars", "copy.copy", "copy.deepcopy", "numpy.array",
    "numpy.asarray", "tensorflow.constant", "tensorflow.convert_to_tensor", "tqdm.tqdm", "tensorflow.compat.as_bytes",
    "tensorflow.compat.as_str", "builtins.staticmethod",
)  # fmt: skip
_REORDERED = ("builtins.sorted", "builtins.set", "builtins.reversed", "numpy.sort", "natsort.natsorted")
_NAMESPACES = ("dict", "OrderedDict", "EasyDict", "Namespace", "SimpleNamespace", "HParams", "Munch")
ENVIRONMENT_READERS = ("os.getenv", "os.environ.get")

_RESULT_BY_NAME: dict[str, ResultMaker] = {
    **dict.fromkeys(_PATHS, _joined_path),
    **dict.fromkeys(_UNCHANGED, _first),
    **dict.fromkeys(_REORDERED, _reordered),
    **dict.fromkeys(ENVIRONMENT_READERS, _getenv),
    "os.path.dirname": _dirname,
    "os.path.split": lambda given: (Items([_dirname(given), UNKNOWN]),),
    "os.path.expanduser": lambda given: strings.each(_first(given), strings.expand_user),
    "builtins.list": _list,
    "builtins.enumerate": lambda given: _some((Items([UNKNOWN, elements(_first(given))]),)),
    "builtins.zip": lambda given: _some((Items([elements(item) for item in given.positional]),)),
    "functools.partial": _partial,
}
_RESULT_BY_LAST_NAME: dict[str, ResultMaker] = {
    **dict.fromkeys(_NAMESPACES, _namespace),
    **dict.fromkeys(("glob", "iglob", "Glob", "match_filenames_once"), _matching_files),
    **dict.fromkeys(("walk", "Walk"), _walked_folders),
    "latest_checkpoint": _file_in_folder,
    "get_checkpoint_state": lambda given: (Record({"model_checkpoint_path": _file_in_folder(given)}),),
}


def result_maker(name: str) -> ResultMaker | None:
    """Returns what computes the result of a library function, or None if nothing is known about it."""
    last = name.rpartition(".")[2]
    if last == "get_file" and "keras" in name:
        return _keras_download
    return _RESULT_BY_NAME.get(name) or _RESULT_BY_LAST_NAME.get(last)


# Options


def environment_variable(name: Values, default: Values) -> Values:
    known = literal_of(name)
    if known == "HOME":
        return (text(Mark.HOME),)
    if known and default and default != NONE:
        return option((known,), default)
    return UNKNOWN


def option(names: tuple[str, ...], default: Values) -> Values:
    if not default or default == NONE:
        return (text(OptionText(names, None)),)
    found: list[Values] = []
    for value in default:
        if isinstance(value, Items):
            found.append((value,))
        elif isinstance(value, Text):
            found.append((text(OptionText(names, _as_default(value.parts))),))
        else:
            found.append(UNKNOWN)
    return union(found)


def _as_default(parts: Parts) -> Parts:
    """A default may hold another option, such as an environment variable. Anything deeper becomes a hole."""
    for part in parts:
        if isinstance(part, OptionText) and any(isinstance(inner, OptionText) for inner in part.default or ()):
            return (Mark.HOLE,)
    return parts


class DeclaredOption(NamedTuple):
    attribute: str  # that holds it once the command line is parsed
    spellings: tuple[str, ...]
    value: Values
    is_required: bool = False


def declares_option(name: str) -> bool:
    last = name.rpartition(".")[2]
    return last.startswith("DEFINE_") or last in ("add_argument", "add_option") or name == "click.option"


def declared_option(name: str, given: CallValues) -> DeclaredOption | None:
    """Reads a call for which `declares_option` holds. Returns None if the option's name is not known."""
    last = name.rpartition(".")[2]
    if last.startswith("DEFINE_"):
        return _defined_flag(given, is_text=last == "DEFINE_string")
    return _added_argument(given)


def _defined_flag(given: CallValues, is_text: bool) -> DeclaredOption | None:
    word = literal_of(given.get(0, "name", "flag_name"))
    if not word:
        return None
    spellings = (f"--{word}",)
    value = option(spellings, given.get(1, "default", "default_value")) if is_text else UNKNOWN
    return DeclaredOption(word, spellings, value)


def _added_argument(given: CallValues) -> DeclaredOption | None:
    words = [word for word in map(literal_of, given.positional) if word]
    if not words or len(words) < len(given.positional):
        return None
    long_spellings = [word for word in words if word.startswith("--")]
    short_spellings = [word for word in words if word.startswith("-") and word not in long_spellings]
    spellings = (*long_spellings, *short_spellings)
    attribute = literal_of(given.get(None, "dest")) or (spellings or words)[0].lstrip("-").replace("-", "_")
    kind = (given.get(None, "type") or UNKNOWN)[0]
    is_number = isinstance(kind, Foreign) and kind.name in ("builtins.int", "builtins.float", "builtins.bool")
    if is_number or given.get(None, "action"):
        value = UNKNOWN
    elif spellings:
        value = option(spellings, given.get(None, "default"))
    else:
        value = (text(Mark.ARGUMENT),)
    return DeclaredOption(attribute, spellings, value, truth_of(given.get(None, "required") or NONE) is True)


def with_default(declared: Values, default: Values) -> Values:
    """Returns an option after argparse's `set_defaults`. Each subcommand may set the function that handles it."""
    parts = strings.parts_of(declared[0]) if declared else ()
    if parts and isinstance(parts[0], OptionText):
        return option(parts[0].names, default)
    return union([declared, default])
