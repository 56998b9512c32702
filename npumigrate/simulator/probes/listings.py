"""Sorts the entries of folders. Two copies of a folder need not list their files in the same order."""

from __future__ import annotations

import os
from typing import Any

from npumigrate.simulator.patching import after_import, wrap
from npumigrate.simulator.sandbox.file_hooks import refresh_pathlib


def install() -> None:
    wrap(os, "listdir", _sorted)
    # `glob`, `os.walk` and pathlib use this one.
    wrap(os, "scandir", _SortedScan)
    after_import("pathlib", refresh_pathlib)
    after_import("tensorflow.python.lib.io.file_io", _sort_gfile)


def _sorted(original: Any, *args: Any, **kwargs: Any) -> list[Any]:
    return sorted(original(*args, **kwargs))


def _sort_gfile(module: Any) -> None:
    """The version 1 functions, such as `tf.gfile.Glob` and `Walk`, call these two."""
    wrap(module, "list_directory_v2", _sorted)
    wrap(module, "get_matching_files_v2", _sorted)


class _SortedScan:
    def __init__(self, original: Any, *args: Any, **kwargs: Any) -> None:
        with original(*args, **kwargs) as entries:
            self._entries = iter(sorted(entries, key=lambda entry: entry.name))

    def __iter__(self) -> _SortedScan:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> _SortedScan:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
