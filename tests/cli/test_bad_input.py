import errno
import os
import subprocess
import sys

import pytest
from migrating import command, write_project

from npumigrate.engine import batch, saving
from npumigrate.source import document

SCRIPT = "import tensorflow as tf\n\nsess = tf.Session()\n"


def test_one_bad_file_does_not_stop_the_rest(tmp_path):
    bad = {"broken.py": b"x = 1\ndef (\n", "binary.py": b"\0\1\2", "locked.py": SCRIPT.encode(), "no.ipynb": b"{"}
    write_project(tmp_path, bad | {"good.py": SCRIPT})
    (tmp_path / "locked.py").chmod(0o444)
    printed = command(*bad, "gone.py", "good.py", "--inplace", cwd=tmp_path)
    assert printed.status == 2
    for cause in (
        "broken.py: syntax error at line 2",
        "binary.py: holds NUL bytes",
        "locked.py: is read-only",
        "no.ipynb: not a notebook",
        "gone.py: cannot be read",
    ):
        assert cause in printed.errors
    assert {name: (tmp_path / name).read_bytes() for name in bad} == bad
    assert "NpuOptimizer" in (tmp_path / "good.py").read_text()


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["--select", "sesion"], "", "Did you mean session?"),
        (["--check"], "", "cannot be used together"),
        (["-i"], "", "No such option"),
        (["--jobs", "0"], "", "--jobs"),
        (["--obs-data", "http://bucket/data"], "", "http://bucket/data"),
        ([], "[tool.npumigrate]\nexlude = []", "Did you mean exclude?"),
        ([], "[tool.npumigrate]\nstrict = 'yes'", "must be true or false"),
        ([], "[tool.npumigrate]\nformat = 'xml'", "pyproject.toml: setting format"),
        ([], "[tool.npumigrate]\nignore = ['nothing']", "no rule 'nothing'"),
        ([], "[tool.npumigrate\n", "not valid TOML"),
    ],
)
def test_bad_usage_is_refused_before_writing(tmp_path, arguments, settings, cause):
    write_project(tmp_path, {"a.py": SCRIPT, "pyproject.toml": settings})
    printed = command("a.py", "--inplace", *arguments, cwd=tmp_path)
    assert (printed.status, cause in printed.errors) == (2, True), printed.errors
    assert (tmp_path / "a.py").read_text() == SCRIPT


def test_output_never_overwrites_an_input(tmp_path):
    write_project(tmp_path, {"a.py": SCRIPT})
    assert command(".", "--output", ".", cwd=tmp_path).status == 2
    assert "takes a folder" in command("a.py", "--output", "new.py", cwd=tmp_path).errors
    assert (tmp_path / "a.py").read_text() == SCRIPT


def test_mode_and_links_survive_and_clean_files_are_not_written(tmp_path):
    write_project(tmp_path, {"real/a.py": SCRIPT, "clean.py": "x = 1\n"})
    (tmp_path / "real/a.py").chmod(0o751)
    (tmp_path / "link.py").symlink_to("real/a.py")
    inode = (tmp_path / "clean.py").stat().st_ino
    assert command("link.py", "clean.py", "--inplace", cwd=tmp_path).status == 0
    assert (tmp_path / "link.py").is_symlink() and "NpuOptimizer" in (tmp_path / "real/a.py").read_text()
    assert (tmp_path / "real/a.py").stat().st_mode & 0o777 == 0o751
    assert (tmp_path / "clean.py").stat().st_ino == inode


def test_link_loops_and_import_cycles_end(tmp_path):
    files = {"a.py": "from b import *\nsess = tf.Session()\n", "b.py": "from a import *\nimport tensorflow as tf\n"}
    write_project(tmp_path, files)
    (tmp_path / "round").symlink_to(".")
    (tmp_path / "self.py").symlink_to("self.py")
    printed = command(".", "--inplace", cwd=tmp_path)
    assert "self.py: cannot be read" in printed.errors
    assert "config=" in (tmp_path / "a.py").read_text()


@pytest.mark.parametrize(("failure", "status"), [(OSError(errno.ENOSPC, "No space left"), 2), (KeyboardInterrupt, 130)])
def test_a_write_that_stops_leaves_the_old_file(tmp_path, monkeypatch, failure, status):
    def fail(descriptor):
        raise failure

    write_project(tmp_path, {"a.py": SCRIPT})
    monkeypatch.setattr(os, "fsync", fail)
    assert command("a.py", "--inplace", cwd=tmp_path).status == status
    assert (tmp_path / "a.py").read_text() == SCRIPT
    assert sorted(os.listdir(tmp_path)) == [".hg", "a.py"]


def test_an_edit_made_during_the_run_is_kept(tmp_path, monkeypatch):
    save = saving.save_in_place

    def edit_then_save(results):
        results[0].path.write_text("newer = 1\n")
        return save(results)

    write_project(tmp_path, {"a.py": SCRIPT})
    monkeypatch.setattr(saving, "save_in_place", edit_then_save)
    assert command("a.py", "--inplace", cwd=tmp_path).status == 2
    assert (tmp_path / "a.py").read_text() == "newer = 1\n"


def test_a_killed_worker_writes_nothing(tmp_path, monkeypatch):
    write_project(tmp_path, {"a.py": SCRIPT, "b.py": SCRIPT})
    monkeypatch.setattr(batch, "_migrate", os._exit)
    monkeypatch.setattr("npumigrate.cli.migrate.discover", lambda *_, **__: [ExitCode(), ExitCode()])
    printed = command(".", "--inplace", "--jobs=2", cwd=tmp_path)
    assert (printed.status, "worker process was killed" in printed.errors) == (2, True)
    assert (tmp_path / "a.py").read_text() == SCRIPT


class ExitCode:
    """Stands for a file here, and arrives in the worker as the argument of os._exit."""

    path = "a.py"

    def __reduce__(self):
        return int, (9,)


@pytest.mark.parametrize(
    ("name", "limit"), [("a.py", document.SOURCE_LIMIT_MB), ("a.ipynb", document.NOTEBOOK_LIMIT_MB)]
)
def test_size_limits(tmp_path, name, limit):
    with open(tmp_path / name, "wb") as file:
        file.truncate(limit * 2**20 + 1)
    printed = command(name, cwd=tmp_path)
    assert (printed.status, f"{name}: is too large" in printed.errors) == (2, True)


DEEP = {
    "sum.py": "x = tf.Session(config=" + " + ".join(["a"] * 900) + ")",
    "chain.py": "x = tf.Session()" + ".f()" * 450,
    "elif.py": "if a:\n    pass\n" + "elif tf.Session():\n    pass\n" * 300,
    "aliases.py": "a0 = tf\n" + "".join(f"a{n + 1} = a{n}\n" for n in range(3000)) + "a3000.Session()",
    "long_sum.py": "x = tf.Session(config=" + " + ".join(["a"] * 300_000) + ")",
    "long_chain.py": "x = tf.Session()" + ".f()" * 100_000,
    "brackets.py": "x = " + "(" * 5000 + ")" * 5000,
}


def test_deep_code_is_migrated_or_refused_and_never_crashes(tmp_path):
    write_project(tmp_path, {name: f"import tensorflow as tf\n{code}\n" for name, code in DEEP.items()})
    done = subprocess.run(
        [sys.executable, "-m", "npumigrate", ".", "--inplace"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 2 and "Traceback" not in done.stderr
    for name in ("sum.py", "chain.py", "elif.py"):
        assert "npu_config_proto" in (tmp_path / name).read_text()
    assert sum("nested too deeply to parse" in line for line in done.stderr.splitlines()) == 3


def test_names_print_as_text_on_any_console(tmp_path):
    name = "[red]训练\x1b[2J.py"
    write_project(tmp_path, {name: "def (", "图.py": "# 😀\n" + SCRIPT})
    for encoding in ("ascii", "gbk"):
        environment = {**os.environ, "PYTHONIOENCODING": encoding}
        done = subprocess.run(
            [sys.executable, "-m", "npumigrate", "."], cwd=tmp_path, env=environment, capture_output=True
        )
        assert done.returncode == 2
        assert b"[red]" in done.stderr and b"\\x1b[2J.py: syntax error" in done.stderr
        assert "😀".encode() in done.stdout
