"""The overlay's lock and limits. These need no TensorFlow."""

import errno
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from npumigrate.simulator.sandbox import overlay as overlay_module
from npumigrate.simulator.sandbox.overlay import Overlay

HOLD_THE_LOCK = """\
import sys
from npumigrate.simulator.sandbox.overlay import Overlay

with Overlay(sys.argv[1]).lock("unshare"):
    print("locked", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def overlay(tmp_path):
    (tmp_path / "scratch").mkdir()
    return Overlay(str(tmp_path / "scratch"))


def start_writer(overlay, file):
    writer = threading.Thread(target=lambda: Path(overlay.for_writing(str(file))).write_text("new"), daemon=True)
    writer.start()
    return writer


def test_a_write_waits_for_the_lock_until_its_holder_is_killed(overlay, tmp_path):
    file = tmp_path / "log.txt"
    file.write_text("old")
    command = [sys.executable, "-c", HOLD_THE_LOCK, overlay.folder]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "locked\n"
        writer = start_writer(overlay, file)
        writer.join(0.2)
        assert writer.is_alive()
        holder.kill()
    writer.join(20)

    assert not writer.is_alive()
    assert (file.read_text(), Path(overlay.view(str(file))).read_text()) == ("old", "new")


def test_the_lock_keeps_other_threads_out(overlay, tmp_path):
    with overlay.lock("unshare"):
        writer = start_writer(overlay, tmp_path / "log.txt")
        writer.join(0.2)
        assert writer.is_alive()
    writer.join(20)

    assert not writer.is_alive()


def test_writing_to_a_loop_of_links_fails_as_it_does_outside_the_sandbox(overlay, tmp_path):
    loop = tmp_path / "loop"
    loop.symlink_to("loop")

    with pytest.raises(OSError) as raised:
        overlay.for_writing(str(loop))

    assert (raised.value.errno, raised.value.filename) == (errno.ELOOP, str(loop))
    assert os.path.islink(overlay.for_reading(str(loop)))


def test_a_file_beyond_the_advance_copy_is_copied_when_written(overlay, tmp_path, monkeypatch):
    monkeypatch.setattr(overlay_module, "_TREE_BYTES", 0)
    file = tmp_path / "project" / "log.txt"
    file.parent.mkdir()
    file.write_text("old")

    overlay.copy_small_files(str(file.parent))
    assert os.path.islink(overlay.view(str(file)))
    Path(overlay.for_writing(str(file))).write_text("new")

    assert file.read_text() == "old"


def test_a_big_file_that_cannot_be_linked_is_named(tmp_path, monkeypatch, capsys):
    def refuse(source, target):
        raise OSError(errno.EXDEV, "another drive")

    monkeypatch.setattr(overlay_module, "_TREE_BYTES", 1)
    monkeypatch.setattr(os, "link", refuse)
    file = tmp_path / "big.bin"
    file.write_text("data")

    overlay_module._link_without_privilege(str(file), str(tmp_path / "view.bin"))

    assert f"leaves out {file}" in capsys.readouterr().err
