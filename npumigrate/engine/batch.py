"""Migrates many files in memory, on several cores when that pays."""

from __future__ import annotations

import gc
import os
import signal
from collections.abc import Iterator, Sequence

from npumigrate.engine.files import FileResult, migrate_file
from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.names import new_project
from npumigrate.settings import Settings
from npumigrate.source.discovery import Found

# Neighbours share what they parse, so a worker takes a run of them.
_FILES_A_TASK = 100
_FILES_WORTH_A_WORKER = 60


class _Worker:
    def __init__(self, settings: Settings, selected: frozenset[str]) -> None:
        self._settings = settings
        self._project = new_project(selected)

    def migrate(self, found: Found) -> FileResult:
        if found.error:
            return FileResult(found.path, "failed", error=found.error)
        # Syntax trees are full of cycles and live until the project lets go, so collecting sooner finds nothing.
        gc.disable()
        try:
            result = migrate_file(found.path, self._settings, self._project)
            if self._project.trim():
                gc.unfreeze()
                gc.collect()
        finally:
            gc.freeze()
            gc.enable()
        return result if result.status == "changed" else result._replace(original=b"", migrated=b"")


def migrate_all(files: Sequence[Found], settings: Settings, jobs: int | None = None) -> Iterator[FileResult]:
    """Results in the order given. Only those of changed files hold the bytes."""
    selected = frozenset(os.path.realpath(found.path) for found in files)
    workers = min(jobs, len(files)) if jobs else min(_cores(), len(files) // _FILES_WORTH_A_WORKER)
    if workers <= 1:
        yield from map(_Worker(settings, selected).migrate, files)
        return
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    # Windows can wait on at most 61 processes.
    pool = ProcessPoolExecutor(min(workers, 61), initializer=_start_worker, initargs=(settings, selected))
    try:
        yield from pool.map(_migrate, files, chunksize=min(_FILES_A_TASK, -(-len(files) // (2 * workers))))
    except BrokenProcessPool:
        raise NpumigrateError(
            "a worker process was killed, perhaps for lack of memory. Nothing was written. Try --jobs 1."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_worker: _Worker


def _start_worker(settings: Settings, selected: frozenset[str]) -> None:
    import multiprocessing
    import threading

    global _worker
    _worker = _Worker(settings, selected)
    # Ctrl-C ends a worker at once and without a traceback. It has written nothing.
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _migrate(found: Found) -> FileResult:
    return _worker.migrate(found)
