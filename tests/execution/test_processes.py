"""No process outlives a run, and its output takes little disk."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from npumigrate.execution import processes

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")

# The shell ends at once, so the sleeper has no parent, a session of its own and an empty environment.
ESCAPE = "import os; os.system('setsid env -i sleep 600 >/dev/null 2>&1 & echo $! >new; mv new pid')"
WAIT = "; import time; time.sleep(600)"
OWNER = """\
import os, sys, time
from npumigrate.execution import processes
processes.spawn([sys.executable, "-c", sys.argv[1]], ".", os.environ, None)
time.sleep(600)
"""


def start(source, folder):
    output = (folder / "stdout", folder / "stderr")
    for file in output:
        file.touch()
    return processes.ProcessTree(processes.spawn([sys.executable, "-c", source], folder, os.environ, output))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(folder):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(int((folder / "pid").read_text())).status() == psutil.STATUS_ZOMBIE
    return True


@on_linux
def test_an_escaped_process_ends_with_the_script(tmp_path):
    tree = start(ESCAPE, tmp_path)
    wait_until(lambda: tree.poll() is not None)

    assert has_ended(tmp_path)


@on_linux
def test_an_escaped_process_ends_at_a_timeout(tmp_path):
    tree = start(ESCAPE + WAIT, tmp_path)
    wait_until((tmp_path / "pid").exists)
    assert not has_ended(tmp_path)

    assert tree.kill() == -signal.SIGKILL
    assert has_ended(tmp_path)


@on_linux
def test_an_escaped_process_ends_when_npumigrate_is_killed(tmp_path):
    with subprocess.Popen([sys.executable, "-c", OWNER, ESCAPE + WAIT], cwd=tmp_path) as owner:
        wait_until((tmp_path / "pid").exists)
        owner.kill()
        wait_until(lambda: has_ended(tmp_path))


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(("source", "status"), [("exit(7)", 7), ("import os; os.kill(os.getpid(), 15)", -15)])
def test_the_status_is_the_scripts_own(tmp_path, source, status):
    Path(tmp_path, "psutil.py").write_text("raise SystemExit('The guard imported a file of the user')")
    tree = start(source, tmp_path)
    wait_until(lambda: tree.poll() is not None)

    assert tree.kill() == status


def test_only_the_end_of_a_long_output_is_kept(tmp_path):
    tree = start("for number in range(3000): print('x' * 10000, number)", tmp_path)
    wait_until(lambda: tree.poll() is not None)

    kept = (tmp_path / "stdout").read_text()
    assert processes.OUTPUT_BYTES * 0.99 < len(kept) <= 2 * processes.OUTPUT_BYTES
    numbers = [int(line.split()[-1]) for line in kept.splitlines()[1:]]
    assert numbers == list(range(numbers[0], 3000))
