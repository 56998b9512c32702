"""What the library calls that build paths, options and containers give back."""

from __future__ import annotations

from dataclasses import replace

from npumigrate.staging.paths import strings
from npumigrate.staging.paths.values import (
    NONE,
    UNKNOWN,
    Arguments,
    Function,
    Items,
    Mark,
    Option,
    Parts,
    Record,
    Text,
    Values,
    elements,
    literal_of,
    text,
    union,
)

_PATHS = ("pathlib.Path", "pathlib.PurePath", "pathlib.PosixPath", "os.path.join", "posixpath.join")
_UNCHANGED = frozenset(
    ("os.path.abspath", "os.path.realpath", "os.path.normpath", "os.path.expandvars", "os.fspath", "builtins.str",
     "builtins.unicode", "builtins.list", "builtins.tuple", "builtins.vars", "copy.copy", "copy.deepcopy",
     "numpy.array", "numpy.asarray", "tensorflow.constant", "tensorflow.convert_to_tensor", "tqdm.tqdm",
     "tensorflow.compat.as_bytes", "tensorflow.compat.as_str", "builtins.staticmethod")
)  # fmt: skip
_REORDERED = frozenset(("builtins.sorted", "builtins.set", "builtins.reversed", "numpy.sort", "natsort.natsorted"))
_NAMESPACES = frozenset(("dict", "OrderedDict", "EasyDict", "Namespace", "SimpleNamespace", "HParams", "Munch"))
_FIXED = {
    "os.getcwd()": ".",
    "os.curdir": ".",
    "os.path.curdir": ".",
    "os.pardir": "..",
    "os.path.pardir": "..",
    "os.sep": "/",
    "os.path.sep": "/",
    "pathlib.Path.cwd()": ".",
    "tempfile.gettempdir()": "/tmp",
}


def fixed_value(name: str) -> Values | None:
    if name == "pathlib.Path.home()":
        return (text(Mark.HOME),)
    return (text(_FIXED[name]),) if name in _FIXED else None


def result_of(name: str, given: Arguments) -> Values | None:
    """None for a call that is not one of these."""
    first = given.get(0) or UNKNOWN
    if name in _PATHS:
        return strings.combine([*given.positional, *[UNKNOWN] * given.is_open] or [(text("."),)], strings.join)
    if name in _UNCHANGED:
        return first if given.positional or name != "builtins.list" else (Items([]),)
    if name in _REORDERED:
        return (Items([elements(first)], is_exact=False),)
    if name == "os.path.dirname":
        return strings.each(first, strings.parent)
    if name == "os.path.split":
        return (Items([strings.each(first, strings.parent), UNKNOWN]),)
    if name == "os.path.expanduser":
        return strings.each(first, strings.expand_user)
    if name in ("os.getenv", "os.environ.get"):
        return environment_variable(first, given.get(1, "default"))
    if name == "builtins.enumerate":
        return (Items([(Items([UNKNOWN, elements(first)]),)], is_exact=False),)
    if name == "builtins.zip":
        return (Items([(Items([elements(item) for item in given.positional]),)], is_exact=False),)
    if name == "functools.partial":
        rest = given._replace(positional=given.positional[1:])
        return tuple(
            replace(item, bound=rest.after(item.bound)) if isinstance(item, Function) else item for item in first
        )
    last = name.rpartition(".")[2]
    if last in _NAMESPACES:
        copied = {key: item for value in first if isinstance(value, Record) for key, item in value.fields.items()}
        return (Record({**copied, **dict(given.named)}),)
    if last in ("glob", "iglob", "Glob", "match_filenames_once"):
        return (Items([first], is_exact=False),)
    if last in ("walk", "Walk"):
        return (Items([(Items([strings.combine([first, UNKNOWN], strings.join), UNKNOWN, UNKNOWN]),)], False),)
    if last == "latest_checkpoint":
        return strings.combine([first, UNKNOWN], strings.join)
    if last == "get_checkpoint_state":
        return (Record({"model_checkpoint_path": strings.combine([first, UNKNOWN], strings.join)}),)
    if last == "get_file" and "keras" in name:
        return (text(Mark.HOME, "/.keras/datasets/", Mark.HOLE),)
    return fixed_value(f"{name}()")


def environment_variable(name: Values, default: Values) -> Values:
    known = literal_of(name)
    if known == "HOME":
        return (text(Mark.HOME),)
    return option((known,), default) if known and default and default != NONE else UNKNOWN


def option(names: tuple[str, ...], default: Values) -> Values:
    if not default or default == NONE:
        return (text(Option(names, None)),)
    found: list[Values] = []
    for value in default:
        if isinstance(value, Items):
            found.append((value,))
        else:
            found.append((text(Option(names, _without_options(value.parts))),) if isinstance(value, Text) else UNKNOWN)
    return union(found)


def _without_options(parts: Parts) -> Parts:
    """Bounds the nesting of defaults, at one environment variable inside an option."""
    nested = (part for part in parts if isinstance(part, Option))
    return (Mark.HOLE,) if any(isinstance(inner, Option) for part in nested for inner in part.default or ()) else parts


def declared_option(name: str, given: Arguments) -> tuple[str, tuple[str, ...], Values] | None:
    """For a call that declares a command-line option: the attribute that holds it, its spellings and its value."""
    last = name.rpartition(".")[2]
    if last.startswith("DEFINE_"):
        word = literal_of(given.get(0, "name", "flag_name"))
        if not word:
            return None
        value = option((f"--{word}",), given.get(1, "default", "default_value"))
        return word, (f"--{word}",), value if last == "DEFINE_string" else UNKNOWN
    if last not in ("add_argument", "add_option") and name != "click.option":
        return None
    words = [word for item in given.positional if (word := literal_of(item))]
    spellings = tuple(sorted((word for word in words if word.startswith("-")), key=lambda word: word[:2] != "--"))
    if not words:
        return None
    attribute = literal_of(given.get(None, "dest")) or (spellings or words)[0].lstrip("-").replace("-", "_")
    kind = getattr((given.get(None, "type") or UNKNOWN)[0], "name", "")
    is_text = kind not in ("builtins.int", "builtins.float", "builtins.bool") and not given.get(None, "action")
    value = option(spellings, given.get(None, "default")) if spellings else (text(Mark.ARGUMENT),)
    return attribute, spellings, value if is_text else UNKNOWN


def with_default(declared: Values, default: Values) -> Values:
    """After argparse's `set_defaults`. Each subcommand may set the function that handles it."""
    first = strings.parts_of(declared[0])[0] if declared and declared[0] != text() else None
    return option(first.names, default) if isinstance(first, Option) else union([declared, default])
