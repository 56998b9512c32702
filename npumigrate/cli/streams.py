"""Standard streams that may be closed, full, or a pipe that nobody reads any more."""

from __future__ import annotations

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from npumigrate.errors import NpumigrateError


class GuardedOutput(io.RawIOBase):
    """Remembers the first write that fails and drops the later ones, so that a command always finishes its work."""

    def __init__(self, stream: TextIO | None) -> None:
        self.error: OSError | None = None
        # Python gives None for a stream that was closed when it started.
        self._target: Any = None
        encoding = "utf-8"
        if stream is not None:
            self._target = getattr(stream.buffer, "raw", stream.buffer)
            encoding = stream.encoding
        self.text = io.TextIOWrapper(io.BufferedWriter(self), encoding, "backslashreplace", line_buffering=True)

    def write(self, data: Any) -> int:
        if self.error is None:
            try:
                return self._write(data)
            except OSError as error:
                self.error = error
        return len(data)

    def _write(self, data: Any) -> int:
        if self._target is None:
            raise OSError(errno.EBADF, "it is closed")
        count: int | None = self._target.write(data)
        if count is None:
            raise OSError(errno.EAGAIN, "it is full and in non-blocking mode")
        return count

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._target is not None and bool(self._target.isatty())

    def fileno(self) -> int:
        if self._target is None:
            raise io.UnsupportedOperation("the stream is closed")
        return int(self._target.fileno())


@contextmanager
def guarded_streams() -> Iterator[GuardedOutput]:
    """Inside this block, writing to stdout or stderr never raises. Gives stdout, whose `error` tells of lost output."""
    _reserve_standard_descriptors()
    saved = sys.stdout, sys.stderr
    stdout, stderr = GuardedOutput(sys.stdout), GuardedOutput(sys.stderr)
    sys.stdout, sys.stderr = stdout.text, stderr.text
    try:
        yield stdout
    finally:
        stdout.text.flush()
        stderr.text.flush()
        sys.stdout, sys.stderr = saved


def _reserve_standard_descriptors() -> None:
    """A closed descriptor would go to the next file that is opened, and log lines would then land in that file."""
    descriptor = os.open(os.devnull, os.O_RDWR)
    while descriptor <= 2:
        os.set_inheritable(descriptor, True)
        descriptor = os.open(os.devnull, os.O_RDWR)
    os.close(descriptor)


def read_stdin() -> bytes:
    if sys.stdin is None:
        raise NpumigrateError("stdin cannot be read: it is closed")
    try:
        return sys.stdin.buffer.read()
    except OSError as error:
        raise NpumigrateError(f"stdin cannot be read: {error.strerror}") from None
