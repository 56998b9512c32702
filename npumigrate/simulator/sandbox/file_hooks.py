"""The functions of Python, TensorFlow and common libraries that take a path, each sent to the overlay."""

from __future__ import annotations

import functools
import glob
import os
import shutil
import sys
from typing import Any, Callable, NamedTuple

from npumigrate.simulator.locations import is_users
from npumigrate.simulator.patching import after_import, resolve, wrap
from npumigrate.simulator.sandbox import redirection
from npumigrate.simulator.sandbox.overlay import SMALL_FILE_BYTES, is_inside
from npumigrate.simulator.sandbox.redirection import PathUse, redirect


class _Parameter(NamedTuple):
    """A parameter that takes a path."""

    position: int
    keyword: str
    # What the call does with the path, or a function that finds this from the call's arguments.
    use: PathUse | Callable[..., PathUse]


_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


def _by_mode(path: Any = None, mode: Any = "r", *_: Any, **__: Any) -> PathUse:
    letters = set(os.fsdecode(mode)) if isinstance(mode, (str, bytes)) else set()
    if "w" in letters:
        return PathUse.REPLACE
    return PathUse.CHANGE if letters & set("ax+") else PathUse.READ


def _by_flags(path: Any = None, flags: int = 0, *_: Any, **__: Any) -> PathUse:
    if flags & os.O_TRUNC:
        return PathUse.REPLACE
    return PathUse.CHANGE if flags & _WRITING_FLAGS else PathUse.LOOK


def _of_method(find_use: Callable[..., PathUse]) -> Callable[..., PathUse]:
    return lambda _self, *args, **kwargs: find_use(*args, **kwargs)


def _first(use: PathUse, keyword: str = "path") -> list[_Parameter]:
    return [_Parameter(0, keyword, use)]


_MOVE: list[_Parameter] = [_Parameter(0, "src", PathUse.ENTRY), _Parameter(1, "dst", PathUse.ENTRY)]
# TensorFlow 1.15 has all of these in one module, and 2.15 has them in several.
_TENSORFLOW: dict[str, list[_Parameter]] = {
    **dict.fromkeys(("FileExists", "IsDirectory", "Stat"), _first(PathUse.LOOK)),
    **dict.fromkeys(("GetChildren", "CreateBufferedInputStream", "PyRecordReader_New"), _first(PathUse.READ)),
    **dict.fromkeys(("CreateDir", "RecursivelyCreateDir", "DeleteFile"), _first(PathUse.ENTRY)),
    **{f"{name}.__init__": [_Parameter(1, "", PathUse.READ)] for name in ("BufferedInputStream", "RecordIterator")},
    "GetMatchingFiles": _first(PathUse.MATCH),
    "DeleteRecursively": _first(PathUse.REMOVE_TREE),
    "RenameFile": _MOVE,
    "CopyFile": [_Parameter(0, "", PathUse.READ), _Parameter(1, "", PathUse.CHANGE)],
    "CreateWritableFile": [_Parameter(0, "", _by_mode)],
    "WritableFile.__init__": [_Parameter(1, "", _of_method(_by_mode))],
    "PyRecordWriter_New": _first(PathUse.REPLACE),
    "RecordWriter.__init__": [_Parameter(1, "", PathUse.REPLACE)],
    "EventsWriter.__init__": [_Parameter(1, "", PathUse.ENTRY)],
    "CheckpointReader.__init__": [_Parameter(1, "", PathUse.READ)],
}
_FUNCTIONS: dict[str, dict[str, list[_Parameter]]] = {
    "builtins": {"open": [_Parameter(0, "file", _by_mode)]},
    "io": {"open": [_Parameter(0, "file", _by_mode)]},
    # These keep `open` under names of their own.
    "bz2": {"_builtin_open": [_Parameter(0, "file", _by_mode)]},
    "tarfile": {"bltn_open": [_Parameter(0, "file", _by_mode)]},
    "os": {
        **dict.fromkeys(("stat", "lstat", "access", "readlink"), _first(PathUse.LOOK)),
        **dict.fromkeys(("listdir", "scandir"), _first(PathUse.READ)),
        **dict.fromkeys(("mkdir", "remove", "unlink", "mkfifo"), _first(PathUse.ENTRY)),
        **dict.fromkeys(("chdir", "rmdir", "chmod", "chown", "utime", "truncate"), _first(PathUse.CHANGE)),
        **dict.fromkeys(("setxattr", "removexattr"), _first(PathUse.CHANGE)),
        **dict.fromkeys(("listxattr", "getxattr"), _first(PathUse.LOOK)),
        **dict.fromkeys(("rename", "replace"), _MOVE),
        "link": [_Parameter(0, "src", PathUse.CHANGE), _Parameter(1, "dst", PathUse.ENTRY)],
        "symlink": [_Parameter(0, "src", PathUse.LOOK), _Parameter(1, "dst", PathUse.ENTRY)],
        "open": [_Parameter(0, "path", _by_flags)],
    },
    "sqlite3": {"connect": _first(PathUse.CHANGE, "database")},
    "cv2": {"imread": _first(PathUse.READ, "filename"), "imwrite": _first(PathUse.REPLACE, "filename")},
    "pandas": {"read_csv": _first(PathUse.READ, "filepath_or_buffer")},
    "tensorflow.python.data.ops.readers": {"_create_or_validate_filenames_dataset": _first(PathUse.READ, "filenames")},
    "tensorflow.python.training.input": {"string_input_producer": _first(PathUse.READ, "string_tensor")},
    **dict.fromkeys(
        (
            # 1.15 loads this one twice, as two modules.
            "tensorflow.python.pywrap_tensorflow",
            "tensorflow_core.python.pywrap_tensorflow",
            "tensorflow.python.lib.io._pywrap_file_io",
            "tensorflow.python.lib.io._pywrap_record_io",
            "tensorflow.python.client._pywrap_events_writer",
            "tensorflow.python.util._pywrap_checkpoint_reader",
        ),
        _TENSORFLOW,
    ),
}


def install() -> None:
    for module, functions in _FUNCTIONS.items():
        after_import(module, functools.partial(_hook, functions))
    after_import("h5py._hl.files", lambda module: wrap(module.File, "__init__", _open_hdf5))
    after_import("pathlib", refresh_pathlib)
    wrap(os.path, "islink", _is_scripts_link)
    vars(shutil)["_use_fd_functions"] = False  # Paths below a descriptor cannot be redirected.


def _hook(functions: dict[str, list[_Parameter]], module: Any) -> None:
    for dotted, parameters in functions.items():
        found = resolve(module, dotted)
        if found:
            wrap(*found, functools.partial(_call, parameters))


def _call(parameters: list[_Parameter], original: Any, *args: Any, **kwargs: Any) -> Any:
    if redirection.is_suspended() or any(key.endswith("dir_fd") and kwargs[key] is not None for key in kwargs):
        return original(*args, **kwargs)
    arguments = list(args)
    for position, keyword, declared in parameters:
        use = declared if isinstance(declared, PathUse) else declared(*args, **kwargs)
        if position < len(arguments):
            arguments[position] = redirect(arguments[position], use)
        elif keyword in kwargs:
            kwargs[keyword] = redirect(kwargs[keyword], use)
    result = original(*arguments, **kwargs)
    if parameters[0].use is PathUse.MATCH and arguments[0] != args[0]:
        return _matches_by_real_name(result, os.fsdecode(args[0]))
    return result


def _matches_by_real_name(matches: list[bytes], pattern: str) -> list[bytes]:
    """Give each unchanged file its real name, so that a script sees the same names in every run."""
    if not glob.has_magic(pattern):
        return matches
    names = (redirection.overlay.real_names(os.fsdecode(match)) for match in matches)
    return [os.fsencode(redirect(name, PathUse.LOOK)) for name in names]


def _open_hdf5(original: Any, file: Any, name: Any, mode: str | None = None, *args: Any, **kwargs: Any) -> None:
    if mode is None and isinstance(name, str) and os.path.isfile(name) and os.path.getsize(name) > SMALL_FILE_BYTES:
        mode = "r"  # h5py 2 would open it for writing too, and a whole dataset would be copied.
    path = redirect(name, _by_mode(name, mode or "a"))
    if mode is None:
        original(file, path, *args, **kwargs)
    else:
        original(file, path, mode, *args, **kwargs)


def refresh_pathlib(module: Any) -> None:
    """Give pathlib the patched functions. Up to Python 3.10 it keeps those that `os` had at its import."""
    accessor = getattr(module, "_NormalAccessor", None)
    for name in _FUNCTIONS["os"]:
        if accessor and getattr(vars(accessor).get(name), "__module__", "") == os.name:
            setattr(accessor, name, getattr(os, name))


def _is_scripts_link(original: Any, path: Any) -> bool:
    """Hide the overlay's links, or `os.walk` would skip datasets and `realpath` would lead outside."""
    if redirection.is_suspended():
        return bool(original(path))
    seen = redirect(path, PathUse.LOOK)
    with redirection.suspended():
        if not original(seen):
            return False
        full = os.path.abspath(os.fsdecode(seen))
        return not is_inside(full, redirection.overlay.root) or bool(redirection.overlay.alias_target(full))


def import_from_view(entry: str) -> Any:
    """A `sys.path` hook: import from the view, even where the script names a project folder by its absolute path."""
    # The simulator and the runtime may lie inside the project, and must not be treated as the user's code.
    view = redirect(entry, PathUse.LOOK) if is_users(os.path.join(entry, "")) else entry
    if view != entry:
        for hook in sys.path_hooks[1:]:
            try:
                return hook(view)
            except ImportError:
                continue
    raise ImportError(entry)
