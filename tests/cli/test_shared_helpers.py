"""--shared-helpers: which files are written, and that the scripts still run."""

import json
import os
import re
import subprocess

import pytest
from migrating import ROOT, command, write_project
from running import run_ranks, run_script

from npumigrate import migrate_source
from npumigrate.engine import helper_text, saving
from npumigrate.engine.helper_text import helper_bytes
from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.helper_files import HELPERS

FLAG = "--shared-helpers"
HELPER = "npumigrate_hccl.py"
CURRENT = helper_bytes("npumigrate_hccl")
SCRIPT = """\
import tensorflow as tf
import horovod.tensorflow as hvd

hvd.init()
with tf.Session() as sess:
    print(sess.run(hvd.allreduce(tf.constant(1.0 + hvd.rank()))))
"""


def migrated(folder, files=None, *options):
    write_project(folder, files or {"a.py": SCRIPT})
    printed = command(".", "--inplace", FLAG, *options, cwd=folder)
    assert printed.status == 0, printed.errors
    assert command(".", "--check", *options, cwd=folder).status == 0
    return printed


def report(folder, *arguments):
    return {file["path"]: file for file in json.loads(command(*arguments, "--format=json", cwd=folder).output)["files"]}


def advice(file):
    return [note["message"] for note in file["findings"] if note["fix"] == "manual"]


def python_files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.py")}


def test_scripts_share_one_file_a_folder_however_they_are_named(tmp_path):
    files = {"a.py": SCRIPT, "b.py": SCRIPT, "sub/c.py": SCRIPT, "plain/d.py": "import tensorflow as tf\n"}
    migrated(tmp_path / "all", files, "--jobs=2")
    expected = python_files(tmp_path / "all")
    assert sorted(expected) == sorted([*files, HELPER, f"sub/{HELPER}"])
    assert b"def init_hccl" not in expected["a.py"]
    write_project(tmp_path / "each", files)
    for name in files:
        assert command(name, "--inplace", FLAG, cwd=tmp_path / "each").status == 0
    assert python_files(tmp_path / "each") == expected


def test_the_patch_creates_the_helper(tmp_path):
    write_project(tmp_path, {"sub/a.py": SCRIPT})
    checked = command(".", "--check", FLAG, cwd=tmp_path)
    assert checked.status == 1 and list(python_files(tmp_path)) == ["sub/a.py"]
    subprocess.run(["git", "apply"], input=checked.output, cwd=tmp_path, check=True)
    assert (tmp_path / "sub" / HELPER).read_bytes() == CURRENT
    assert command(".", "--check", cwd=tmp_path).status == 0


def test_reports_for_programs_name_the_helper(tmp_path):
    write_project(tmp_path, {"a.py": SCRIPT, "pyproject.toml": "[tool.npumigrate]\nshared-helpers = true\n"})
    files = report(tmp_path, "a.py")
    assert files["a.py"]["helpers"] == [HELPER] and not files["a.py"]["created"]
    assert files[HELPER]["created"] and files[HELPER]["status"] == "changed"
    assert HELPER in command("a.py", "--format=sarif", cwd=tmp_path).text


def test_a_missing_helper_is_written_without_the_flag(tmp_path):
    migrated(tmp_path)
    (tmp_path / HELPER).unlink()
    assert command("a.py", "--check", cwd=tmp_path).status == 1
    assert command("a.py", "--inplace", cwd=tmp_path).status == 0
    assert (tmp_path / HELPER).read_bytes() == CURRENT


def test_an_unedited_helper_of_another_release_is_upgraded(tmp_path):
    migrated(tmp_path)
    older = CURRENT.decode().replace("def hccl_host_id", "def host_id")
    older = re.sub(r"\(\w+\)", f"({helper_text._checksum(older)})", older, count=1)
    (tmp_path / HELPER).write_bytes(older.replace("\n", "\r\n").encode())
    assert command(".", "--inplace", cwd=tmp_path).status == 0
    assert (tmp_path / HELPER).read_bytes() == CURRENT.replace(b"\n", b"\r\n")


def test_formatting_is_not_an_edit(tmp_path):
    migrated(tmp_path)
    formatted = CURRENT.replace(b'"JOB_ID"', b"\n  'JOB_ID'").replace(b"\n", b"\r\n")
    (tmp_path / HELPER).write_bytes(formatted)
    files = report(tmp_path, ".")
    assert files[HELPER]["status"] == "unchanged" and advice(files["a.py"]) == []


@pytest.mark.parametrize("addition", [b"# mine\n", b"import json\n", b"sess = tf.Session()\n", b"def (\n"])
def test_an_edited_helper_is_left_with_a_finding(tmp_path, addition):
    migrated(tmp_path)
    (tmp_path / HELPER).write_bytes(CURRENT + addition)
    (message,) = advice(report(tmp_path, ".", "--inplace", FLAG)["a.py"])
    assert f"{HELPER} was edited" in message
    assert (tmp_path / HELPER).read_bytes() == CURRENT + addition


@pytest.mark.parametrize("name", [HELPER, "npumigrate_hccl/__init__.py"])
def test_a_users_file_is_never_replaced(tmp_path, name):
    migrated(tmp_path, {"a.py": SCRIPT, name: "mine = 1\n"})
    assert python_files(tmp_path) == {"a.py": migrate_source(SCRIPT).code.encode(), name: b"mine = 1\n"}
    (message,) = advice(report(tmp_path, "a.py", FLAG)["a.py"])
    assert "is taken by a file of yours" in message


def test_a_script_is_not_written_without_its_helper(tmp_path, monkeypatch):
    write = saving.write_atomically

    def refuse_the_helper(path, data, mode_from=None):
        if path.name == HELPER:
            raise NpumigrateError("cannot be written: No space left on device")
        write(path, data, mode_from)

    monkeypatch.setattr(saving, "write_atomically", refuse_the_helper)
    write_project(tmp_path, {"a.py": SCRIPT})
    for mode in ("--inplace", "--output=out"):
        printed = command("a.py", mode, FLAG, cwd=tmp_path)
        assert printed.status == 2 and f"needs {HELPER}" in printed.errors
        assert python_files(tmp_path) == {"a.py": SCRIPT.encode()}


def test_the_output_folder_gets_the_helper(tmp_path):
    write_project(tmp_path, {"src/a.py": SCRIPT})
    for _ in range(2):
        assert command("src", "--output=new", FLAG, cwd=tmp_path).status == 0
    assert sorted(python_files(tmp_path)) == ["new/a.py", f"new/{HELPER}", "src/a.py"]
    edited = CURRENT + b"# mine\n"
    (tmp_path / "new" / HELPER).write_bytes(edited)
    assert command("src", "--output=new", FLAG, cwd=tmp_path).status == 2
    assert command("new/a.py", "--output=copy", cwd=tmp_path).status == 0
    assert (tmp_path / "copy" / HELPER).read_bytes() == (tmp_path / "new" / HELPER).read_bytes() == edited


def test_a_linked_script_has_its_helper_beside_the_real_file(tmp_path):
    write_project(tmp_path, {"real/a.py": SCRIPT})
    os.symlink("real/a.py", tmp_path / "link.py")
    assert command("link.py", "--output=out", FLAG, cwd=tmp_path).status == 0
    assert command("link.py", "--inplace", FLAG, cwd=tmp_path).status == 0
    assert sorted(name for name in python_files(tmp_path) if HELPER in name) == [f"out/{HELPER}", f"real/{HELPER}"]


def test_stdin_notebooks_and_the_api_stay_inline(tmp_path):
    inline = migrate_source(SCRIPT).code
    assert command("-", FLAG, cwd=tmp_path, stdin=SCRIPT.encode()).text == inline
    assert migrate_source(SCRIPT, shared_helpers=True, path=tmp_path / "a.py").code == inline
    migrated(tmp_path, {"a.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": [SCRIPT]}]})})
    assert "def init_hccl" in (tmp_path / "a.ipynb").read_text() and python_files(tmp_path) == {}


def test_stdin_and_the_api_keep_the_shared_form(tmp_path):
    migrated(tmp_path)
    shared = (tmp_path / "a.py").read_text()
    assert command("-", cwd=tmp_path, stdin=shared.encode()).text == migrate_source(shared).code == shared


def test_the_flag_is_suggested_for_several_copies(tmp_path):
    write_project(tmp_path, {"a.py": SCRIPT, "b.py": SCRIPT})
    assert "2 scripts get the same helper code. With --shared-helpers" in command(".", cwd=tmp_path).errors
    assert FLAG not in command("a.py", cwd=tmp_path).errors + command(".", FLAG, cwd=tmp_path).errors


def test_a_rank_that_is_asked_for_too_early_is_still_reported(tmp_path):
    migrated(tmp_path, {"a.py": SCRIPT, "b.py": SCRIPT.replace("hvd.init()", "hvd.rank()\nhvd.init()")})
    files = report(tmp_path, ".")
    assert [note["rule"] for name in ("a.py", "b.py") for note in files[name]["findings"]] == ["early-rank"]


@pytest.mark.parametrize("name", HELPERS)
def test_helpers_compile_on_python_2(name, python27):
    check = "import sys; compile(sys.stdin.read(), 'helper', 'exec')"
    assert helper_bytes(name).isascii()
    subprocess.run([python27, "-c", check], input=helper_bytes(name), check=True)


@pytest.mark.tensorflow
@pytest.mark.parametrize("fixture", ["session", "keras"])
def test_two_ranks_train_as_with_horovod_and_get_the_options(tmp_path, fixture):
    source = (ROOT / "fixtures/rules/horovod" / f"{fixture}.before.py").read_bytes()
    write_project(tmp_path / "before", {"a.py": source})
    migrated(tmp_path / "after", {"a.py": source}, "--npu-option=op_debug_level=1")
    before = run_ranks(tmp_path / "before/a.py", horovod=True, seeded=True)
    after = run_ranks(tmp_path / "after/a.py", seeded=True)
    assert [rank.stdout for rank in after] == [rank.stdout for rank in before]
    for rank in after:
        assert len(rank.sessions) > 1
        assert all("op_debug_level" in session.options for session in rank.sessions)


@pytest.mark.tensorflow
def test_the_import_works_however_a_script_is_started(tmp_path):
    library = """
        import tensorflow as tf
        import horovod.tensorflow as hvd

        os = sys = "mine"

        def start():
            hvd.init()
            return hvd
    """
    script = """
        import tensorflow as tf
        from lib import ranks

        print(ranks.start().size(), ranks.os)
    """
    by_module = "import runpy\nrunpy.run_module('jobs.a', run_name='__main__')\n"
    migrated(tmp_path, {"lib/ranks.py": library, "main.py": script, "jobs/a.py": SCRIPT, "start.py": by_module})
    assert run_script(tmp_path / "main.py", cwd=tmp_path / "jobs").stdout == "1 mine\n"
    assert run_script(tmp_path / "jobs/a.py", cwd=tmp_path / "lib").stdout == "1.0\n"
    assert run_script(tmp_path / "start.py").stdout == "1.0\n"


@pytest.mark.tensorflow
def test_the_estimator_and_loss_scale_helpers_run(tmp_path):
    script = """
        import tensorflow as tf

        weight = tf.Variable(3.0)
        gradients = tf.gradients(weight * weight, [weight])
        step = tf.train.GradientDescentOptimizer(0.25).apply_gradients(zip(gradients, [weight]))
        with tf.Session() as sess:
            sess.run(tf.global_variables_initializer())
            sess.run(step)
            print(sess.run(weight))
    """
    migrated(tmp_path / "scale", {"a.py": script}, "--loss-scale=8")
    assert (tmp_path / "scale/npumigrate_loss_scale.py").exists()
    assert run_script(tmp_path / "scale/a.py").stdout == "1.5\n"
    migrated(tmp_path / "canned", {"a.py": (ROOT / "fixtures/rules/estimator/canned.before.py").read_bytes()})
    assert (tmp_path / "canned/npumigrate_estimator.py").exists()
    assert all(session.on_npu for session in run_script(tmp_path / "canned/a.py").sessions if session.ran)


def test_the_flag_replaces_inline_staging_blocks(tmp_path):
    script = "import tensorflow as tf\n\nsess = tf.Session()\n"
    write_project(tmp_path, {"a.py": script, "b.py": script})
    assert FLAG in command(".", "--inplace", "--obs-data=data=obs://bucket/data", cwd=tmp_path).errors
    assert command(".", "--inplace", FLAG, cwd=tmp_path).status == command(".", "--check", cwd=tmp_path).status == 0
    files = python_files(tmp_path)
    assert files["npumigrate_obs.py"] == helper_bytes("npumigrate_obs")
    assert b"obs://bucket/data" in files["a.py"] and b"def " not in files["a.py"]
