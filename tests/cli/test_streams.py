"""Standard streams that are closed, full, or a pipe with no reader."""

import os
import shlex
import subprocess
import sys

import pytest
from migrating import ROOT, write_project

SCRIPT = "import tensorflow as tf\n\nsess = tf.Session()\n"
EXPORT = shlex.quote(str(ROOT / "fixtures/profiling/msprof/synthetic-910"))
needs_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
FULL_STDERR = pytest.param("2>/dev/full", marks=needs_full_device)


@pytest.fixture
def shell(tmp_path):
    write_project(tmp_path, {"a.py": SCRIPT, "b.py": "x = 1\n"})

    def run(arguments, stdout=subprocess.PIPE):
        line = f"exec {shlex.quote(sys.executable)} -m npumigrate {arguments}"
        done = subprocess.run(line, shell=True, cwd=tmp_path, stdout=stdout, stderr=subprocess.PIPE, text=True)
        assert "Traceback" not in done.stderr and "Exception ignored" not in done.stderr
        return done

    return run


@pytest.mark.parametrize("redirection", [">&-", FULL_STDERR, "<&- >&- 2>&-"])
def test_inplace_needs_no_stream(shell, tmp_path, redirection):
    assert shell(f". --inplace --jobs 2 {redirection}").returncode == 0
    assert "NpuOptimizer" in (tmp_path / "a.py").read_text()


@pytest.mark.parametrize("arguments", ["a.py", "- <b.py", "b.py --format json", "--help", f"profile {EXPORT}"])
def test_output_that_is_lost_is_an_error(shell, arguments):
    done = shell(f"{arguments} >&-")
    assert (done.returncode, "stdout cannot be written: it is closed" in done.stderr) == (2, True)


@needs_full_device
def test_a_full_stdout_stops_neither_the_writes_nor_the_message(shell, tmp_path):
    done = shell("a.py --inplace --format sarif >/dev/full")
    assert (done.returncode, "stdout cannot be written: No space left" in done.stderr) == (2, True)
    assert "NpuOptimizer" in (tmp_path / "a.py").read_text()


@pytest.mark.parametrize("redirection", ["2>&-", FULL_STDERR])
def test_without_stderr_the_diff_and_the_status_stay(shell, redirection):
    done = shell(f"a.py --check {redirection}")
    assert (done.returncode, "+sess = tf.Session(config=config)" in done.stdout) == (1, True)
    assert "to change" not in done.stdout


@pytest.mark.parametrize("arguments", ["a.py", "rules"])
def test_a_pipe_with_no_reader_gives_no_message(shell, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = shell(arguments, stdout=writer)
    os.close(writer)
    assert (done.returncode, "error" in done.stderr) == (2, False)


@pytest.mark.parametrize("redirection", ["<&-", "0>/dev/null"])
def test_stdin_that_cannot_be_read_is_not_an_empty_script(shell, redirection):
    done = shell(f"- {redirection}")
    assert (done.returncode, "stdin cannot be read" in done.stderr) == (2, True)


@pytest.mark.tensorflow
def test_a_script_runs_with_every_stream_closed(shell, tmp_path, runtime):
    script = "import os\nwith open('out', 'w') as f:\n    os.write(2, b'log')\n    f.write('data')\n"
    (tmp_path / "s.py").write_text(script)
    assert shell(f"run s.py --runtime {runtime.kind} <&- >&- 2>&-").returncode == 0
    assert (tmp_path / "out").read_text() == "data"
