"""Finds out from the sandbox which files a run wrote and read. This sees subprocesses and native code too."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from npumigrate.simulator.probes.transfers import content_key, is_unchanged_copy
from npumigrate.simulator.sandbox.overlay import Overlay, is_link


@dataclass(frozen=True)
class FileUse:
    # The `content_key` of each file that the run created or changed, by its real path.
    written: dict[str, str] = field(default_factory=dict)
    # The user's files that were read, as far as their access times show. The probe "transfers" sees the others.
    read: list[str] = field(default_factory=list)


def file_use(overlay: Overlay, started_ns: int) -> FileUse:
    use = FileUse()
    for entry in _private_files(overlay.root):
        real = overlay.real_names(entry.path)
        status = entry.stat()
        if is_unchanged_copy(entry.path, real):
            if status.st_atime_ns > started_ns:
                use.read.append(real)
        elif status.st_mtime_ns > started_ns and status.st_size:
            with contextlib.suppress(PermissionError):
                use.written[real] = content_key(entry.path)
    return use


def _private_files(root: str) -> Iterator[os.DirEntry[str]]:
    pending = [root]
    while pending:
        with contextlib.suppress(PermissionError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    yield entry
                elif entry.is_dir(follow_symlinks=False) and not is_link(entry.path):
                    pending.append(entry.path)
