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
from typing import Protocol

import psutil

_SCAN_SECONDS = 0.5
_KILL_SECONDS = 5


class Child(Protocol):
    pid: int

    def poll(self) -> int | None: ...


def spawn(command: Sequence[str], cwd: Path, env: Mapping[str, str], output: tuple[Path, Path] | None) -> Child:
    """Start a process group. `output` names files for stdout and stderr; None shares our terminal."""
    with contextlib.ExitStack() as files:
        stdout, stderr = (files.enter_context(path.open("ab")) for path in output) if output else (None, None)
        stdin = subprocess.DEVNULL if output else None
        return subprocess.Popen(
            command, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
        )


class Family:
    """A child and its descendants, also those that leave its process group or lose their parent."""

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
                if member.pid == self.child.pid or member.parent() not in self._members:
                    self._members.update(member.children(recursive=True))

    def interrupt(self, number: int) -> None:
        """Pass a signal on. A Windows console gives Ctrl-C to every process by itself."""
        self._scan()
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self.child.pid, number)

    def kill(self) -> int:
        """End whatever is left, and return the child's status."""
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


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP, raised so that the clean-up after Ctrl-C serves them too."""


@contextlib.contextmanager
def termination_raises() -> Iterator[None]:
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
