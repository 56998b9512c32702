"""Records how the script's child processes fail. A script often goes on, and exits with 0, after one has crashed."""

from __future__ import annotations

import os
from typing import Any

from npumigrate.simulator import plan
from npumigrate.simulator.locations import Location, caller, record_error
from npumigrate.simulator.patching import after_import, resolve, wrap

# A shell reports a command that a signal ended as this number plus the signal.
_SHELL_SIGNAL_BASE = 128
_MOST_SIGNALS = 64

# The children that are still to be reported: each one's command, and the line that started it.
_running: dict[int, tuple[str, Location | None]] = {}


def install() -> None:
    after_import("multiprocessing.process", _watch_processes)
    for method in ("fork", "forkserver", "spawn_win32"):
        after_import(f"multiprocessing.popen_{method}", lambda module: _watch_ending(module.Popen, "poll", "wait"))
    after_import("subprocess", _watch_commands)
    wrap(os, "system", _system)
    wrap(os, "kill", _kill)


def _watch_processes(module: Any) -> None:
    wrap(module.BaseProcess, "start", _start_process)
    wrap(module.BaseProcess, "_bootstrap", _run_process)


def _start_process(original: Any, process: Any) -> None:
    original(process)
    _running[process.pid] = (process.name, caller())


def _run_process(original: Any, process: Any, *args: Any, **kwargs: Any) -> Any:
    """This runs in the child, where multiprocessing catches every exception before Python sees it."""

    def run(plain_run: Any) -> None:
        try:
            plain_run()
        except Exception as error:
            record_error(error)
            raise

    plan.record("start")
    wrap(process, "run", run)
    return original(process, *args, **kwargs)


def _watch_commands(module: Any) -> None:
    wrap(module.Popen, "__init__", _start_command)
    _watch_ending(module.Popen, "poll", "wait")


def _start_command(original: Any, process: Any, *args: Any, **kwargs: Any) -> None:
    original(process, *args, **kwargs)
    words = process.args if isinstance(process.args, (list, tuple)) else [process.args]
    _running[process.pid] = (" ".join(map(os.fsdecode, words)), caller())


def _watch_ending(popen: Any, *methods: str) -> None:
    for method in methods:
        wrap(popen, method, _check_status)
    # On Windows this does not call `os.kill`.
    if resolve(popen, "terminate"):
        wrap(popen, "terminate", _terminate)


def _check_status(original: Any, process: Any, *args: Any, **kwargs: Any) -> Any:
    status = original(process, *args, **kwargs)
    started = _running.pop(process.pid, None) if status is not None else None
    if started and status:
        command, where = started
        plan.record("child-failed", child=process.pid, command=command, status=status, where=where)
    return status


def _system(original: Any, command: Any) -> Any:
    result = original(command)
    status = result
    if os.name == "posix":
        status = -os.WTERMSIG(result) if os.WIFSIGNALED(result) else os.WEXITSTATUS(result)
        if _SHELL_SIGNAL_BASE < status <= _SHELL_SIGNAL_BASE + _MOST_SIGNALS:
            status = _SHELL_SIGNAL_BASE - status
    if status:
        plan.record("child-failed", child=None, command=os.fsdecode(command), status=status, where=caller())
    return result


def _kill(original: Any, pid: int, number: int) -> None:
    """A child that the script ends on purpose has not crashed."""
    if number:
        _running.pop(pid, None)
    original(pid, number)


def _terminate(original: Any, process: Any) -> None:
    process.poll()  # It may have crashed already.
    _running.pop(process.pid, None)
    original(process)
