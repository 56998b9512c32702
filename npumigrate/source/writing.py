"""Writes that leave a file wholly old or wholly new."""

from __future__ import annotations

import contextlib
import os
import stat
from pathlib import Path

from npumigrate.errors import NpumigrateError


def write_atomically(path: Path, data: bytes, mode_from: Path | None = None) -> None:
    """Replace the file that `path` leads to, keeping its mode and owner. A new file takes `mode_from`'s mode."""
    target = Path(os.path.realpath(path))
    try:
        existing = target.stat() if target.exists() else None
        # A rename needs no permission on the file itself, so it would replace a read-only file.
        if existing and not mode_from and _is_read_only(target, existing):
            raise NpumigrateError("is read-only")
        target.parent.mkdir(parents=True, exist_ok=True)
        _replace(target, data, mode_from or target, existing)
    except OSError as error:
        raise NpumigrateError(f"cannot be written: {error.strerror}") from None


def _is_read_only(path: Path, status: os.stat_result) -> bool:
    # `os.access` always says yes to root, so the mode is tested too.
    return not (status.st_mode & stat.S_IWUSR and os.access(path, os.W_OK))


def _replace(target: Path, data: bytes, mode_from: Path, existing: os.stat_result | None) -> None:
    # A preview writes nothing, and does not pay for these imports.
    import shutil
    import tempfile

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
