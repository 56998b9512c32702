"""Turns the paths that a script uses into paths of its overlay, and tells listeners of each use."""

from __future__ import annotations

import contextlib
import enum
import os
import threading
from typing import Any, Callable, Iterator

from npumigrate.simulator.sandbox.overlay import Overlay


class Use(enum.Enum):
    LOOK = "asks whether it exists, or how big it is"
    READ = "reads or lists it"
    MATCH = "lists what matches the pattern"
    ENTRY = "makes, renames or removes the entry"
    CHANGE = "writes to it, or into it"
    REPLACE = "writes it from the start"
    SAVE = "writes a checkpoint with this prefix"
    REMOVE_TREE = "removes it with all below"


# The sandbox puts the run's own in its place.
overlay = Overlay(os.devnull)
listeners: list[Callable[[Use, str], None]] = []
_thread = threading.local()


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """For the overlay's own work, which uses the very functions that are redirected."""
    before, _thread.suspended = is_suspended(), True
    try:
        yield
    finally:
        _thread.suspended = before


def is_suspended() -> bool:
    return getattr(_thread, "suspended", False)


def redirect(path: Any, use: Use) -> Any:
    """Anything that is no local path, such as a descriptor or a URL, comes back as it is."""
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
        if view == text or (view == os.path.abspath(text) and ".." not in text):
            return path
    if text.endswith(("/", os.sep)):
        view = os.path.join(view, "")
    return os.fsencode(view) if isinstance(os.fspath(path), bytes) else view


def _prepare(path: str, use: Use) -> str:
    if use in (Use.LOOK, Use.READ, Use.MATCH):
        return overlay.for_reading(path)
    if use is Use.REMOVE_TREE:
        return overlay.for_removing_tree(path)
    if use is Use.ENTRY or (use is Use.SAVE and not path.endswith(("/", os.sep))):
        return overlay.for_entry(path)
    return overlay.for_writing(path, keep=use is not Use.REPLACE)
