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
    if output is None:
        return subprocess.Popen(command, cwd=cwd, env=env, start_new_session=True)
    stdout_file, stderr_file = output
    with stdout_file.open("ab") as stdout, stderr_file.open("ab") as stderr:
        return subprocess.Popen(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
        )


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
