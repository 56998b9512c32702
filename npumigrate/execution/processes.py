"""Starts a child process, and makes sure that nothing it started outlives it."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

import psutil

# Only the end of a longer output is kept.
OUTPUT_BYTES = 4_000_000
_CHUNK_BYTES = 65_536
# The guard gets the script's environment and folder, so it must import nothing from either.
_GUARD = "import sys; sys.path += sys.argv[1:3]; from npumigrate.execution import guard; guard.main(sys.argv[3:])"
_GUARD_PATH = (str(Path(__file__).parents[2]), str(Path(psutil.__file__).parents[1]))
_SCAN_SECONDS = 0.5
_KILL_SECONDS = 5


class Child(Protocol):
    pid: int

    def poll(self) -> int | None: ...


def spawn(command: Sequence[str], cwd: Path, env: Mapping[str, str], output: tuple[Path, Path] | None) -> Child:
    """Start a process group under guard.py. `output` names files for stdout and stderr; None shares our terminal."""
    guarded = [sys.executable, "-I", "-S", "-c", _GUARD, *_GUARD_PATH, str(os.getpid()), *command]
    if output is None:
        return subprocess.Popen(guarded, cwd=cwd, env=env, start_new_session=True)
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        guarded, bufsize=0, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
    )
    return _Captured(process, output)


class _Captured:
    """A child whose output goes through pipes, so that it cannot fill the disk."""

    def __init__(self, process: subprocess.Popen[bytes], output: tuple[Path, Path]) -> None:
        self.pid = process.pid
        self._process = process
        self._readers = [
            threading.Thread(target=_keep_end, args=(pipe, file), daemon=True)
            for pipe, file in zip((process.stdout, process.stderr), output, strict=True)
        ]
        for reader in self._readers:
            reader.start()

    def poll(self) -> int | None:
        status = self._process.poll()
        while status is not None and self._readers:
            self._readers.pop().join(_KILL_SECONDS)
        return status


def _keep_end(pipe: IO[bytes], path: Path) -> None:
    """Copy the pipe to the file. Whenever the file has twice the size to keep, drop its first half."""
    with pipe, path.open("r+b", buffering=0) as file:
        while chunk := pipe.read(_CHUNK_BYTES):
            file.write(chunk)
            if file.tell() >= 2 * OUTPUT_BYTES:
                file.seek(-OUTPUT_BYTES, os.SEEK_END)
                end = file.read()
                file.seek(0)
                file.write(end)
                file.truncate()


class ProcessTree:
    """A child and its descendants, including those that leave its process group or lose their parent."""

    def __init__(self, child: Child) -> None:
        self.child = child
        self._members: set[psutil.Process] = set()
        self._scanned = time.monotonic()
        with contextlib.suppress(psutil.Error):
            self._members.add(psutil.Process(child.pid))

    def poll(self) -> int | None:
        if time.monotonic() - self._scanned > _SCAN_SECONDS:
            self._scan()
        return self.child.poll()

    def _scan(self) -> None:
        self._scanned = time.monotonic()
        self._members = {member for member in self._members if member.is_running()}
        for member in list(self._members):
            with contextlib.suppress(psutil.Error):
                # One recursive search from the top of each subtree finds all of it.
                if member.pid == self.child.pid or member.parent() not in self._members:
                    self._members.update(member.children(recursive=True))

    def interrupt(self, number: int) -> None:
        """Send a signal to the child's process group, if it has its own. On Windows the console does this."""
        self._scan()
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self.child.pid, number)

    def kill(self) -> int:
        """End every process of the tree, and return the child's status."""
        if self.child.poll() is None:
            with contextlib.suppress(psutil.Error):
                # The child goes last, because a guard is the only link to the processes that it has adopted.
                child = psutil.Process(self.child.pid)
                child.suspend()
                kill_descendants(child)
        self.interrupt(getattr(signal, "SIGKILL", signal.SIGTERM))
        for member in self._members:
            with contextlib.suppress(psutil.Error):
                member.kill()
        while (status := self.child.poll()) is None:
            time.sleep(0.005)
        deadline = time.monotonic() + _KILL_SECONDS
        while any(map(_is_alive, self._members)) and time.monotonic() < deadline:
            time.sleep(0.005)
        return status


def kill_descendants(parent: psutil.Process) -> None:
    """Search again after each round, because a process may start another just before it is killed."""
    deadline = time.monotonic() + _KILL_SECONDS
    while time.monotonic() < deadline:
        alive = list(filter(_is_alive, parent.children(recursive=True)))
        if not alive:
            return
        for process in alive:
            with contextlib.suppress(psutil.Error):
                process.kill()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


class Terminated(KeyboardInterrupt):
    """Raised for SIGTERM and SIGHUP, so that they get the same clean-up as Ctrl-C."""


@contextlib.contextmanager
def termination_raises() -> Iterator[None]:
    """Inside this context, SIGTERM and SIGHUP raise `Terminated`."""

    def raise_terminated(*_: object) -> None:
        raise Terminated

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    on_main_thread = threading.current_thread() is threading.main_thread()
    # Under nohup SIGHUP is ignored, and must stay so.
    taken = [number for number in numbers if on_main_thread and signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, raise_terminated)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
