"""Migrates many files in memory, on several cores when that pays."""

from __future__ import annotations

import gc
import math
import os
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from npumigrate.engine.files import FileResult, allow_helpers, migrate_bytes, migrate_file
from npumigrate.engine.garbage import without_collection
from npumigrate.engine.helper_results import with_helper_files
from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.names import new_project
from npumigrate.settings import Settings
from npumigrate.source.discovery import Found

# Files in one folder import the same modules, so a worker takes many in a row and parses those once.
_FILES_A_TASK = 100
_FILES_WORTH_A_WORKER = 60
_WORKERS_WINDOWS_ALLOWS = 61


class _Worker:
    def __init__(self, settings: Settings, selected: frozenset[str]) -> None:
        self._settings = settings
        self._project = new_project(selected)

    def migrate(self, found: Found) -> FileResult:
        if found.error:
            return FileResult(found.path, "failed", error=found.error)
        # Syntax trees stay in use until the project drops them, so an earlier garbage collection would free nothing.
        with without_collection():
            result = migrate_file(found.path, self._settings, self._project)
            if self._project.trim():
                gc.unfreeze()
                gc.collect()
        if result.status == "changed":
            return result
        return result._replace(original=b"", migrated=b"")


def migrate_all(files: Sequence[Found], settings: Settings, jobs: int | None = None) -> Iterator[FileResult]:
    """Results in the order given. Only those of changed files hold the bytes."""
    selected = frozenset(os.path.realpath(found.path) for found in files)
    workers = _worker_count(len(files), jobs)
    if workers <= 1:
        yield from map(_Worker(settings, selected).migrate, files)
        return
    # multiprocessing is slow to import, and small runs do not use it.
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(settings, selected))
    files_a_task = min(_FILES_A_TASK, math.ceil(len(files) / (2 * workers)))
    try:
        yield from pool.map(_migrate, files, chunksize=files_a_task)
    except BrokenProcessPool:
        raise NpumigrateError(
            "a worker process was killed, perhaps for lack of memory. Nothing was written. Try --jobs 1."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def migrate_contents(files: Mapping[Path, bytes], settings: Settings) -> list[FileResult]:
    """For files that are already read, by their real paths. The helper files that they import follow their results."""
    project = allow_helpers(new_project({str(path) for path in files}), settings)
    results = [migrate_bytes(content, path, settings, project) for path, content in files.items()]
    return with_helper_files(results, for_copy=True)


def _worker_count(files: int, jobs: int | None) -> int:
    if jobs:
        return min(jobs, files, _WORKERS_WINDOWS_ALLOWS)
    return min(_cores(), files // _FILES_WORTH_A_WORKER, _WORKERS_WINDOWS_ALLOWS)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_worker: _Worker


def _start_worker(settings: Settings, selected: frozenset[str]) -> None:
    import multiprocessing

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
