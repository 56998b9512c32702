"""--output replaces its own earlier output, and never a user's file."""

import os
import shutil

import pytest
from migrating import command, write_project

SCRIPT = "import tensorflow as tf\n\nsess = tf.Session()\n"
PRECIOUS = "precious = 1\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ". --output lib",
        ". --output lib --exclude lib",
        ". --output link",
        ". --output missing/../lib",
        "a.py utils.py --output lib",
        ". --output linked_files",
    ],
)
@pytest.mark.parametrize("users_code", [PRECIOUS, SCRIPT])
def test_a_source_file_is_not_replaced(tmp_path, arguments, users_code):
    write_project(tmp_path, {"a.py": SCRIPT, "utils.py": SCRIPT, "lib/utils.py": users_code, ".gitignore": "lib/\n"})
    (tmp_path / "link").symlink_to("lib")
    if "linked_files" in arguments:
        (tmp_path / "linked_files").mkdir()
        (tmp_path / "linked_files/utils.py").symlink_to("../lib/utils.py")
    printed = command(*arguments.split(), cwd=tmp_path)
    assert (printed.status, "utils.py. Nothing was written" in printed.errors) == (2, True)
    assert (tmp_path / "lib/utils.py").read_text() == users_code
    assert os.listdir(tmp_path / "lib") == ["utils.py"]


def test_a_source_folder_beside_the_input_is_not_replaced(tmp_path):
    write_project(tmp_path, {"src/utils.py": SCRIPT, "lib/utils.py": PRECIOUS})
    assert command("src", "--output", "lib", cwd=tmp_path).status == 2
    assert (tmp_path / "lib/utils.py").read_text() == PRECIOUS


@pytest.mark.parametrize("out", ["out", "src/out"])
def test_earlier_output_is_replaced_until_someone_edits_it(tmp_path, out):
    def run(*options):
        return command("src", "--output", out, *options, cwd=tmp_path).status

    write_project(tmp_path, {"src/a.py": SCRIPT, "src/b.py": "x = 1\n"})
    assert (run(), run()) == (0, 0)
    (tmp_path / "src/b.py").write_text("y = 2\n")
    assert run("--precision", "allow_mix_precision") == 0
    assert "allow_mix_precision" in (tmp_path / out / "a.py").read_text()
    assert (tmp_path / out / "b.py").read_text() == "y = 2\n"
    assert sorted(os.listdir(tmp_path / out)) == ["a.py", "b.py"]
    (tmp_path / out / "a.py").write_text(PRECIOUS)
    assert run() == 2
    assert (tmp_path / out / "a.py").read_text() == PRECIOUS


def test_output_named_through_a_link_is_not_read_again(tmp_path):
    write_project(tmp_path, {"a.py": SCRIPT})
    (tmp_path / "out").mkdir()
    (tmp_path / "link").symlink_to("out")
    assert [command(".", "--output", "link", cwd=tmp_path).status for _ in range(2)] == [0, 0]
    assert os.listdir(tmp_path / "out") == ["a.py"]


def test_a_copy_of_the_project_is_migrated(tmp_path):
    write_project(tmp_path, {"src/a.py": SCRIPT, "src/data.csv": "1\n"})
    shutil.copytree(tmp_path / "src", tmp_path / "copy")
    assert command("src", "--output", "copy", cwd=tmp_path).status == 0
    assert "NpuOptimizer" in (tmp_path / "copy/a.py").read_text()


def test_a_users_file_that_equals_the_output_stays_the_users(tmp_path):
    write_project(tmp_path, {"a.py": PRECIOUS, "lib/a.py": PRECIOUS})
    assert command(".", "--output", "lib", cwd=tmp_path).status == 0
    (tmp_path / "a.py").write_text(SCRIPT)
    assert command(".", "--output", "lib", cwd=tmp_path).status == 2
    assert (tmp_path / "lib/a.py").read_text() == PRECIOUS


def test_output_that_was_checked_out_again_is_replaced(tmp_path):
    write_project(tmp_path, {"src/a.py": SCRIPT})
    assert command("src", "--output", "out", cwd=tmp_path).status == 0
    os.utime(tmp_path / "out/a.py", (0, 0))
    assert command("src", "--output", "out", "--precision", "force_fp32", cwd=tmp_path).status == 0
    assert "force_fp32" in (tmp_path / "out/a.py").read_text()
