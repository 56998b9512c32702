"""The functions of Python, TensorFlow and common libraries that take a path, each sent to the overlay."""

from __future__ import annotations

import functools
import glob
import os
import shutil
import sys
from typing import Any, Callable, Tuple, Union

from npumigrate.simulator.locations import is_users
from npumigrate.simulator.patching import after_import, resolve, wrap
from npumigrate.simulator.sandbox import redirection
from npumigrate.simulator.sandbox.overlay import SMALL_FILE_BYTES, is_inside
from npumigrate.simulator.sandbox.redirection import Use, redirect

# A position, the keyword of that parameter, and its use or a function that tells it from the call.
_Parameter = Tuple[int, str, Union[Use, Callable[..., Use]]]
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


def _by_mode(path: Any = None, mode: Any = "r", *_: Any, **__: Any) -> Use:
    letters = set(os.fsdecode(mode)) if isinstance(mode, (str, bytes)) else set()
    return Use.REPLACE if "w" in letters else Use.CHANGE if letters & set("ax+") else Use.READ


def _by_flags(path: Any = None, flags: int = 0, *_: Any, **__: Any) -> Use:
    return Use.REPLACE if flags & os.O_TRUNC else Use.CHANGE if flags & _WRITING_FLAGS else Use.LOOK


def _of_method(tell: Callable[..., Use]) -> Callable[..., Use]:
    return lambda _self, *args, **kwargs: tell(*args, **kwargs)


def _first(use: Use, keyword: str = "path") -> list[_Parameter]:
    return [(0, keyword, use)]


_MOVE: list[_Parameter] = [(0, "src", Use.ENTRY), (1, "dst", Use.ENTRY)]
# TensorFlow 1.15 has all of these in one module, and 2.15 has them in several.
_TENSORFLOW: dict[str, list[_Parameter]] = {
    **dict.fromkeys(("FileExists", "IsDirectory", "Stat"), _first(Use.LOOK)),
    **dict.fromkeys(("GetChildren", "CreateBufferedInputStream", "PyRecordReader_New"), _first(Use.READ)),
    **dict.fromkeys(("CreateDir", "RecursivelyCreateDir", "DeleteFile"), _first(Use.ENTRY)),
    **{f"{name}.__init__": [(1, "", Use.READ)] for name in ("BufferedInputStream", "RecordIterator")},
    "GetMatchingFiles": _first(Use.MATCH),
    "DeleteRecursively": _first(Use.REMOVE_TREE),
    "RenameFile": _MOVE,
    "CopyFile": [(0, "", Use.READ), (1, "", Use.CHANGE)],
    "CreateWritableFile": [(0, "", _by_mode)],
    "WritableFile.__init__": [(1, "", _of_method(_by_mode))],
    "PyRecordWriter_New": _first(Use.REPLACE),
    "RecordWriter.__init__": [(1, "", Use.REPLACE)],
    "EventsWriter.__init__": [(1, "", Use.ENTRY)],
    "CheckpointReader.__init__": [(1, "", Use.READ)],
}
_FUNCTIONS: dict[str, dict[str, list[_Parameter]]] = {
    "builtins": {"open": [(0, "file", _by_mode)]},
    "io": {"open": [(0, "file", _by_mode)]},
    # These keep `open` under names of their own.
    "bz2": {"_builtin_open": [(0, "file", _by_mode)]},
    "tarfile": {"bltn_open": [(0, "file", _by_mode)]},
    "os": {
        **dict.fromkeys(("stat", "lstat", "access", "readlink"), _first(Use.LOOK)),
        **dict.fromkeys(("listdir", "scandir"), _first(Use.READ)),
        **dict.fromkeys(("mkdir", "remove", "unlink", "mkfifo"), _first(Use.ENTRY)),
        **dict.fromkeys(("chdir", "rmdir", "chmod", "chown", "utime", "truncate"), _first(Use.CHANGE)),
        **dict.fromkeys(("setxattr", "removexattr"), _first(Use.CHANGE)),
        **dict.fromkeys(("listxattr", "getxattr"), _first(Use.LOOK)),
        **dict.fromkeys(("rename", "replace"), _MOVE),
        "link": [(0, "src", Use.CHANGE), (1, "dst", Use.ENTRY)],
        "symlink": [(0, "src", Use.LOOK), (1, "dst", Use.ENTRY)],
        "open": [(0, "path", _by_flags)],
    },
    "sqlite3": {"connect": _first(Use.CHANGE, "database")},
    "cv2": {"imread": _first(Use.READ, "filename"), "imwrite": _first(Use.REPLACE, "filename")},
    "pandas": {"read_csv": _first(Use.READ, "filepath_or_buffer")},
    "tensorflow.python.data.ops.readers": {"_create_or_validate_filenames_dataset": _first(Use.READ, "filenames")},
    "tensorflow.python.training.input": {"string_input_producer": _first(Use.READ, "string_tensor")},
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
    after_import("pathlib", _refresh_pathlib)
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
    for position, keyword, kind in parameters:
        use = kind if isinstance(kind, Use) else kind(*args, **kwargs)
        if position < len(arguments):
            arguments[position] = redirect(arguments[position], use)
        elif keyword in kwargs:
            kwargs[keyword] = redirect(kwargs[keyword], use)
    result = original(*arguments, **kwargs)
    if parameters[0][2] is Use.MATCH and arguments[0] != args[0]:
        return _as_asked(result, os.fsdecode(args[0]))
    return result


def _as_asked(matches: list[bytes], pattern: str) -> list[bytes]:
    """Real names for what is untouched, so that they are the same in every run."""
    names = (redirection.overlay.real_names(os.fsdecode(match)) for match in matches)
    return [os.fsencode(redirect(name, Use.LOOK)) for name in names] if glob.has_magic(pattern) else matches


def _open_hdf5(original: Any, file: Any, name: Any, mode: str | None = None, *args: Any, **kwargs: Any) -> None:
    if mode is None and isinstance(name, str) and os.path.isfile(name) and os.path.getsize(name) > SMALL_FILE_BYTES:
        mode = "r"  # h5py 2 would open it for writing too, and a whole dataset would be copied.
    original(file, redirect(name, _by_mode(name, mode or "a")), *(() if mode is None else (mode,)), *args, **kwargs)


def _refresh_pathlib(module: Any) -> None:
    """Up to Python 3.10 it keeps the functions of `os` that it found at its import."""
    accessor = getattr(module, "_NormalAccessor", None)
    for name in _FUNCTIONS["os"]:
        if accessor and getattr(vars(accessor).get(name), "__module__", "") == os.name:
            setattr(accessor, name, getattr(os, name))


def _is_scripts_link(original: Any, path: Any) -> bool:
    """Hide the overlay's links, or `os.walk` would pass datasets by and `realpath` would lead outside."""
    if redirection.is_suspended():
        return bool(original(path))
    seen = redirect(path, Use.LOOK)
    with redirection.suspended():
        if not original(seen):
            return False
        full = os.path.abspath(os.fsdecode(seen))
        return not is_inside(full, redirection.overlay.root) or bool(redirection.overlay.alias_target(full))


def import_from_view(entry: str) -> Any:
    """A `sys.path` hook: a project folder that is named in full has to give the run's own modules."""
    # The simulator and the runtime may lie inside the project, and must not pass for the user's code.
    view = redirect(entry, Use.LOOK) if is_users(os.path.join(entry, "")) else entry
    if view != entry:
        for hook in sys.path_hooks[1:]:
            try:
                return hook(view)
            except ImportError:
                continue
    raise ImportError(entry)
