"""Turns the paths that a script uses into paths of its overlay, and tells listeners of each use."""

from __future__ import annotations

import contextlib
import enum
import os
import threading
from typing import Any, Callable, Iterator

from npumigrate.simulator.sandbox.overlay import Overlay


class PathUse(enum.Enum):
    """What a call does with a path."""

    LOOK = "asks whether it exists, or how big it is"
    READ = "reads or lists it"
    MATCH = "lists what matches the pattern"
    ENTRY = "makes, renames or removes the entry"
    CHANGE = "writes to it, or into it"
    REPLACE = "writes it from the start"
    SAVE = "writes a checkpoint with this prefix"
    REMOVE_TREE = "removes it with all below"


# A placeholder, until probes/sandbox.py sets the run's overlay.
overlay = Overlay(os.devnull)
listeners: list[Callable[[PathUse, str], None]] = []
_thread = threading.local()


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """Turn redirection off on this thread. The overlay needs this, because it calls the patched functions itself."""
    before, _thread.suspended = is_suspended(), True
    try:
        yield
    finally:
        _thread.suspended = before


def is_suspended() -> bool:
    return getattr(_thread, "suspended", False)


def redirect(path: Any, use: PathUse) -> Any:
    """Return the path that the call must use. A descriptor or a URL comes back as it is."""
    if isinstance(path, list):
        return [redirect(item, use) for item in path]
    if is_suspended() or not isinstance(path, (str, bytes, os.PathLike)):
        return path
    text = os.fsdecode(path)
    if not text or "://" in text or "\0" in text:
        return path
    with suspended():
        view = _prepare(text, use)
        for listener in listeners:
            listener(use, overlay.view(text))
        # The script's own spelling shows in what it prints and saves, so keep it where it leads to the view.
        if view == text or (view == os.path.abspath(text) and not _goes_up_after_a_name(text)):
            return path
    if text.endswith(("/", os.sep)):
        view = os.path.join(view, "")
    return os.fsencode(view) if isinstance(os.fspath(path), bytes) else view


def _goes_up_after_a_name(path: str) -> bool:
    """In data/../x, `data` may be a link to a real folder, and the path then leaves the view."""
    return ".." in path.lstrip("./\\")


def _prepare(path: str, use: PathUse) -> str:
    if use in (PathUse.LOOK, PathUse.READ, PathUse.MATCH):
        return overlay.for_reading(path)
    if use is PathUse.REMOVE_TREE:
        return overlay.for_removing_tree(path)
    if use is PathUse.ENTRY or (use is PathUse.SAVE and not path.endswith(("/", os.sep))):
        return overlay.for_entry(path)
    return overlay.for_writing(path, keep=use is not PathUse.REPLACE)
