"""A lock between processes. The operating system releases it when its holder ends, even by a kill."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import Iterator

if sys.platform == "win32":
    import msvcrt

    def _acquire(descriptor: int) -> None:
        # The blocking mode gives up after ten seconds, and copying a dataset can take longer.
        while True:
            try:
                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
                return
            except PermissionError:
                time.sleep(0.002)

    def _release(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _acquire(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)

    def _release(descriptor: int) -> None:
        # Closing is not enough: a child that was forked meanwhile has the descriptor too.
        fcntl.flock(descriptor, fcntl.LOCK_UN)


@contextlib.contextmanager
def file_lock(path: str) -> Iterator[None]:
    """Wait until no other process or thread holds the lock on this file, and hold it. The file is never removed."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        _acquire(descriptor)
        try:
            yield
        finally:
            _release(descriptor)
    finally:
        os.close(descriptor)
