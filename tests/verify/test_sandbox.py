"""A script sees its own writes, and the user's files stay as they are."""

import ctypes
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from running import real_runtime, warm_starts

from npumigrate import simulator
from npumigrate.execution.invocation import find_invocation
from npumigrate.execution.launch import launch, scratch_folder
from npumigrate.execution.workspace import Workspace

pytestmark = pytest.mark.tensorflow

SMALL = (
    "log.txt",
    "notes.txt",
    "moved.txt",
    "copy.txt",
    "gfile.txt",
    "checkpoints/model.index",
    "checkpoints/checkpoint",
)
BIG = ("big.npy", "big.h5", "dataset/big.bin", "python_tree/a/big", "tf_tree/a/big", "shell_tree/a/big")
LANDLOCK_VERSION = ctypes.CDLL(None).syscall(444, None, 0, 1) if sys.platform == "linux" else 0


def fill(folder):
    for name in SMALL + BIG:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"old" * (400_000 if name in BIG else 1))
    (folder / "alias.txt").symlink_to("log.txt")


def run_sandboxed(script, *args, confine):
    program = find_invocation([str(script), *map(str, args)], None, None)
    with scratch_folder() as scratch, warm_starts():
        workspace = Workspace(scratch, program, {program.script: script.read_bytes()}, None)
        return launch(real_runtime(), workspace.launch(replace(program.launch(), timeout=120), program.args, confine))


@pytest.mark.parametrize("confine", [False, True])
def test_writes_by_relative_and_absolute_paths_reach_only_the_overlay(project, tmp_path, confine):
    places = [project.folder, tmp_path / "absolute", tmp_path / "above"]
    for folder in places:
        fill(folder)
    script = project.add("writes_everywhere.py")
    before = project.contents()

    outcome = run_sandboxed(script, ".", places[1], "../above", confine=confine)

    datasets = [f"dataset inode {(folder / 'dataset/big.bin').stat().st_ino}" for folder in places]
    assert outcome.stdout.splitlines() == [*datasets, "done"], outcome.stderr[-2000:]
    assert project.contents() == before


def test_a_checkpoint_above_the_working_folder_is_found_again(project):
    script = project.folder / "saves_above.py"
    script.write_text(
        "import tensorflow as tf\n"
        "tf.Variable(1.0)\n"
        "session = tf.Session()\n"
        "session.run(tf.global_variables_initializer())\n"
        "tf.gfile.MakeDirs('../models')\n"
        "tf.train.Saver(save_relative_paths=True).save(session, '../models/net')\n"
        "print(tf.train.latest_checkpoint('../models'))\n"
    )

    assert run_sandboxed(script, confine=True).stdout.strip() == "../models/net"
    assert not (project.folder.parent / "models").exists()


def test_a_path_that_goes_up_from_a_linked_folder_stays_in_the_overlay(project):
    fill(project.folder)
    script = project.folder / "goes_up.py"
    script.write_text("open('../" + project.folder.name + "/dataset/../log.txt', 'w').write('new')\n")
    before = project.contents()

    assert run_sandboxed(script, confine=False).status == 0
    assert project.contents() == before


def test_linux_refuses_a_native_write_that_the_overlay_cannot_see(project, tmp_path):
    (kept := tmp_path / "kept").write_text("old")
    script = project.folder / "native.py"
    script.write_text("import ctypes, sys\nctypes.CDLL(None).unlink(sys.argv[1].encode())\n")

    assert run_sandboxed(script, kept, confine=True).status == 0
    assert kept.exists() == (LANDLOCK_VERSION >= 2)


def test_the_simulator_is_not_taken_for_the_users_code_where_it_lies_in_the_project(project):
    project.add("original.py", None, ("sess.run(train_op,", "sess.run([train_op, loss][: 1 + start // 20],"))
    around = ("--cwd", Path(simulator.__file__).parent)

    report = project.verify("original.py", "--steps", 2, *around)

    assert report.finding("varying-fetches")["file"] == "original.py"


def test_a_project_folder_named_in_full_gives_the_migrated_modules(project):
    project.add("original.py", "lib/model.py")
    (project.folder / "train.py").write_text(
        f"import sys\nsys.path.insert(0, {str(project.folder)!r})\nimport lib.model\n", encoding="utf-8"
    )

    assert project.verify("train.py", "--backend", "cpu", "--steps", 2)["verdict"] == "pass"


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="needs /dev/shm")
def test_files_in_shared_memory_are_kept_and_multiprocessing_works(project):
    script = project.folder / "train.py"
    script.write_text(
        "import multiprocessing, os, shutil, sys\n"
        "shutil.rmtree(sys.argv[1])\n"
        "shared = multiprocessing.Array('i', [-1, -2])\n"
        "open(os.devnull, 'w').write('text')\n"
        "print(os.path.exists(sys.argv[1]), multiprocessing.Pool(2).map(abs, shared[:]))\n"
    )
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        Path(folder, "weights").write_text("old")

        outcome = run_sandboxed(script, folder, confine=True)

        assert outcome.stdout == "False [1, 2]\n", outcome.stderr
        assert Path(folder, "weights").read_text() == "old"
