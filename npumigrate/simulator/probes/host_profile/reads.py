"""Notes which files the script reads, from which line, and whether it has read them before."""

from __future__ import annotations

import builtins
import collections
import functools
import io
import os
import stat
import sys
import threading
from typing import Any, Callable

from npumigrate.simulator.patching import after_import, wrap
from npumigrate.simulator.probes.host_profile.lines import Stack, walk

# These open files in C, where `open` does not see it.
_LOADERS = (("librosa", "load"), ("librosa.core", "load"), ("soundfile", "read"), ("cv2", "imread"))
_NOT_DATA = (".py", ".pyc", ".so")


class Reads:
    def __init__(self) -> None:
        self._seen: set[tuple[object, ...]] = set()
        self._recent: list[tuple[tuple[Stack, str, int], tuple[str, int, int]]] = []
        self._inside = threading.local()

    def install(self) -> None:
        builtins.open = io.open = _Noting(self, builtins.open, "open")
        for module, name in _LOADERS:
            after_import(module, functools.partial(self._patch, f"{module.partition('.')[0]}.{name}", name))
        after_import("tensorflow.python.lib.io.file_io", self._patch_gfile)

    def _patch_gfile(self, module: Any) -> None:
        def opened(original: Any, file: Any, name: Any, mode: str = "r", *args: Any, **kwargs: Any) -> None:
            if "r" in mode:
                self.note(name, "tf.gfile")
            original(file, name, mode, *args, **kwargs)

        wrap(module.FileIO, "__init__", opened)

    def _patch(self, reader: str, name: str, module: Any) -> None:
        if hasattr(module, name):
            setattr(module, name, _Noting(self, getattr(module, name), reader))

    def call(self, function: Callable[..., Any], reader: str, args: Any, kwargs: Any) -> Any:
        mode = "r"
        if reader == "open":
            mode = args[1] if len(args) > 1 else kwargs.get("mode", "r")
        if getattr(self._inside, "reader", False) or "r" not in str(mode):
            return function(*args, **kwargs)
        self.note(args[0] if args else kwargs.get("path", kwargs.get("file")), reader)
        self._inside.reader = True
        try:
            return function(*args, **kwargs)
        finally:
            self._inside.reader = False

    def note(self, path: Any, reader: str) -> None:
        try:
            name = os.path.abspath(os.fsdecode(path))
            facts = os.stat(name)
        except (OSError, TypeError, ValueError):
            return
        if stat.S_ISREG(facts.st_mode) and facts.st_size and not name.endswith(_NOT_DATA):
            stack, _ = walk(sys._getframe(1))
            if stack:
                site = (stack, reader, threading.get_ident())
                self._recent.append((site, (name, facts.st_size, facts.st_mtime_ns)))

    def take(self) -> list[dict[str, Any]]:
        """The reads since the last call, by line. `again` counts files that an earlier step read."""
        recent, self._recent = self._recent, []
        sites = collections.defaultdict(list)
        for site, version in recent:
            sites[site].append((version in self._seen, version[0]))
        self._seen.update(version for _, version in recent)
        return [
            {
                "stack": stack,
                "reader": reader,
                "background": thread != threading.get_ident(),
                "count": len(reads),
                "again": sum(again for again, _ in reads),
                "example": max(reads)[1],
            }
            for (stack, reader, thread), reads in sites.items()
        ]


class _Noting:
    """Wraps a reader. It is an object, because a function would become a method in a class with `open = open`."""

    def __init__(self, reads: Reads, function: Callable[..., Any], reader: str) -> None:
        functools.update_wrapper(self, function)
        self._noting = reads, function, reader

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        reads, function, reader = self._noting
        return reads.call(function, reader, args, kwargs)

    def __reduce__(self) -> str:
        _, function, _ = self._noting
        return str(function.__qualname__)
