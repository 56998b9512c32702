"""Builds environments in the user's cache. An environment is used only after its build has finished."""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from npumigrate.errors import NpumigrateError
from npumigrate.execution.runtime.model import interpreter_in
from npumigrate.execution.runtime.steps import say


def cache_folder() -> Path:
    chosen = os.environ.get("NPUMIGRATE_CACHE_DIR") or platformdirs.user_cache_dir("npumigrate", False)
    return Path(os.path.abspath(os.path.expanduser(chosen)))


def marker_file(label: str, inputs: object, suffix: str = "") -> Path:
    """The file in the cache that records a fact about `inputs`."""
    # Short names: TensorFlow's files come close to the path limit of Windows.
    return cache_folder() / f"{label}-{hashlib.sha256(ascii(inputs).encode()).hexdigest()[:10]}{suffix}"


def finished_environment(label: str, inputs: object) -> Path | None:
    """Return the environment for `inputs` if it is already built."""
    try:
        return _finished(marker_file(label, inputs, ".ready"))
    except OSError:
        return None  # An attempt to build it says what is wrong with the cache.


def cached_environment(label: str, inputs: object, build: Callable[[Path], None]) -> Path:
    """Return the environment for `inputs`. It is built once, even if several processes ask at the same time.

    An environment cannot be moved, so it is built in place and then named in a `.ready` file. Each
    attempt gets a new folder, because a killed attempt may have left an installer that still writes.
    """
    ready = marker_file(label, inputs, ".ready")
    try:
        if folder := _finished(ready):
            return folder
        with _locked(ready.with_suffix(".lock")):
            return _finished(ready) or _build(ready, build)
    except OSError as error:
        raise NpumigrateError(
            f"cannot install into {ready.parent}: {error.strerror or error}. "
            "Set NPUMIGRATE_CACHE_DIR to a folder that you can write to, with 2 GB free."
        ) from None


def _finished(ready: Path) -> Path | None:
    try:
        folder = ready.parent / ready.read_text("ascii", "replace")
    except FileNotFoundError:
        return None
    return folder if interpreter_in(folder).exists() else None


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    # It is slow to import, and a run with a warm cache does not need it.
    import filelock

    file.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(file)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        say("Another npumigrate is installing the same packages; waiting for it.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _build(ready: Path, build: Callable[[Path], None]) -> Path:
    ready.unlink(missing_ok=True)
    for abandoned in ready.parent.glob(f"{ready.stem}-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    folder = ready.parent / f"{ready.stem}-{secrets.token_hex(2)}"
    folder.mkdir()
    try:
        build(folder)
        draft = folder / ready.name
        draft.write_text(folder.name, "ascii")
        draft.replace(ready)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return folder
