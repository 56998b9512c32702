"""Writes that leave a file wholly old or wholly new."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import tempfile
from pathlib import Path

from npumigrate.errors import NpumigrateError


def write_atomically(path: Path, data: bytes, mode_from: Path | None = None) -> None:
    """Replace the file that `path` leads to, keeping its mode and owner. A new file takes `mode_from`'s mode."""
    target = Path(os.path.realpath(path))
    try:
        existing = target.stat() if target.exists() else None
        # Root may write anything, and a rename needs no permission on the file: ask the mode too.
        if existing and not mode_from and not (existing.st_mode & stat.S_IWUSR and os.access(target, os.W_OK)):
            raise NpumigrateError("is read-only")
        target.parent.mkdir(parents=True, exist_ok=True)
        _replace(target, data, mode_from or target, existing)
    except OSError as error:
        raise NpumigrateError(f"cannot be written: {error.strerror}") from None


def _replace(target: Path, data: bytes, mode_from: Path, existing: os.stat_result | None) -> None:
    descriptor, sibling = tempfile.mkstemp(dir=target.parent, prefix=".npumigrate-", suffix=".tmp")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if existing and hasattr(os, "chown"):
            with contextlib.suppress(OSError):
                os.chown(sibling, existing.st_uid, existing.st_gid)
        shutil.copymode(mode_from, sibling)
        os.replace(sibling, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(sibling)
        raise
