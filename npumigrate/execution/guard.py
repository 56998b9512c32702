"""The parent process of a script. It ends all that the script started when the script ends, or npumigrate does.

npumigrate cannot do this itself after it was killed. Its arguments are npumigrate's process id and the command.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence

import psutil

from npumigrate.execution.processes import ProcessTree, kill_descendants

_POLL_SECONDS = 0.02
_PR_SET_CHILD_SUBREAPER = 36


def main(arguments: Sequence[str]) -> None:
    owner, *command = arguments
    if sys.platform == "linux":
        # A process whose parent has ended becomes our child, so it can be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    # These are sent to the whole process group, and are meant for the script.
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    tree = ProcessTree(subprocess.Popen(command))
    with contextlib.suppress(psutil.NoSuchProcess):
        npumigrate = psutil.Process(int(owner))
        while tree.poll() is None and npumigrate.is_running() and npumigrate.status() != psutil.STATUS_ZOMBIE:
            _collect_orphans(tree.child.pid)
            time.sleep(_POLL_SECONDS)
    status = tree.kill()
    kill_descendants(psutil.Process())
    _exit_with(status)


def _collect_orphans(script: int) -> None:
    """Take the status of adopted processes that have ended, so that they leave the process table."""
    if sys.platform == "linux":
        while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and ended.si_pid != script:
            os.waitpid(ended.si_pid, 0)


def _exit_with(status: int) -> None:
    """End in the way that the script did."""
    if status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)
