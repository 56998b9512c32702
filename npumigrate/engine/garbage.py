"""Keeps Python's garbage collector away from objects that stay in use, where it would only cost time."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collection() -> Iterator[None]:
    """Nothing is collected inside. Later collections skip all that exists at the end, until `gc.unfreeze()`."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
