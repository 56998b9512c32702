import json
import subprocess
import sys

import pytest
from migrating import ROOT, command, write_project

from npumigrate import __version__
from npumigrate.engine.registry import rules

SCRIPT = "import tensorflow as tf\n\nsess = tf.Session()\n"
MANUAL = "import functools\nimport tensorflow as tf\n\nmake = functools.partial(tf.Session)\n"


def statuses(printed):
    return {file["path"].replace("\\", "/"): file["status"] for file in json.loads(printed.output)["files"]}


def tree(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_preview_writes_nothing_and_names_the_rules(tmp_path):
    write_project(tmp_path, {"a.py": SCRIPT})
    printed = command("a.py", cwd=tmp_path)
    assert printed.status == 0
    assert printed.text.startswith("--- a/a.py\n+++ b/a.py\n@@ -1,3 +1,9 @@ npu-import, session\n")
    assert "\x1b" not in printed.text + printed.errors
    assert "1 file to change" in printed.errors
    assert (tmp_path / "a.py").read_text() == SCRIPT


def test_git_apply_gives_the_bytes_that_inplace_writes(tmp_path):
    cell = {"cell_type": "code", "source": ["import tensorflow as tf\n", "sess = tf.Session()"], "outputs": []}
    files = {
        "plain.py": SCRIPT + "x = 1\n" * 20 + "other = tf.Session()\n",
        "训练 [1]/with space.py": SCRIPT.replace("\n", "\r\n").encode(),
        "gbk.py": f"# 训练\n{SCRIPT}".strip().encode("gbk"),
        "bom.py": b"\xef\xbb\xbfimport tensorflow.compat.v1 as tf\ntf.Session()",
        "cr.py": SCRIPT.replace("\n", "\r").encode(),
        "book.ipynb": json.dumps({"cells": [cell]}, indent=1),
    }
    for name in ("patched", "written"):
        write_project(tmp_path / name, files)
    diff = command(".", cwd=tmp_path / "patched").output
    assert b"book.ipynb, cell 1:\n import tensorflow as tf\n-sess = tf.Session()\n+from npu_bridge" in diff
    subprocess.run(["git", "-c", "core.autocrlf=false", "apply"], input=diff, cwd=tmp_path / "patched", check=True)
    command(".", "--inplace", cwd=tmp_path / "written")
    assert tree(tmp_path / "patched") == tree(tmp_path / "written")
    assert all(b"NpuOptimizer" in data for data in tree(tmp_path / "written").values())


def test_check_fails_until_the_file_is_migrated(tmp_path):
    write_project(tmp_path, {"a.py": SCRIPT})
    printed = command("a.py", "--check", cwd=tmp_path)
    assert (printed.status, "+custom_op" in printed.text) == (1, True)
    assert command("a.py", "--inplace", cwd=tmp_path)[:2] == (0, b"")
    assert command("a.py", "--check", cwd=tmp_path)[:2] == (0, b"")


def test_strict_fails_on_manual_work(tmp_path):
    write_project(tmp_path, {"a.py": MANUAL, "b.py": SCRIPT})
    printed = command("a.py", cwd=tmp_path)
    assert printed.status == 0
    assert "a.py:4 [session]" in printed.errors and "Not ready: session." in printed.errors
    assert command("a.py", "--strict", cwd=tmp_path).status == 1
    assert command("b.py", "--strict", cwd=tmp_path).status == 0


def test_lines_follow_the_file_once_it_is_written(tmp_path):
    write_project(tmp_path, {"a.py": MANUAL.replace("make =", "sess = tf.Session()\nmake =")})
    assert "a.py:5 [session]" in command("a.py", cwd=tmp_path).errors
    assert "a.py:11 [session]" in command("a.py", "--inplace", cwd=tmp_path).errors
    assert "partial" in (tmp_path / "a.py").read_text().split("\n")[10]


def test_output_holds_every_source_file_and_spares_the_originals(tmp_path):
    write_project(tmp_path, {"src/a.py": SCRIPT, "src/lib/b.py": "x = 1\n", "src/bad.py": "def (\n"})
    (tmp_path / "src/a.py").chmod(0o755)
    before = tree(tmp_path / "src")
    assert command("src", "--output", "out", cwd=tmp_path).status == 2
    after = tree(tmp_path / "out")
    assert tree(tmp_path / "src") == before
    assert b"NpuOptimizer" in after.pop("a.py")
    assert after == {"lib/b.py": b"x = 1\n", "bad.py": b"def (\n"}
    assert (tmp_path / "out/a.py").stat().st_mode == (tmp_path / "src/a.py").stat().st_mode


def test_output_inside_the_input_is_not_read_again(tmp_path):
    write_project(tmp_path, {"a.py": SCRIPT})
    for _ in range(2):
        assert statuses(command(".", "--output=out", "--format=json", cwd=tmp_path)) == {"a.py": "changed"}


def test_stdin_to_stdout(tmp_path):
    printed = command("-", cwd=tmp_path, stdin=f"# 训练\r\n{SCRIPT}".encode("gbk"))
    assert printed.output.startswith("# 训练\r\nimport tensorflow as tf\nfrom npu_bridge".encode("gbk"))
    assert command("-", cwd=tmp_path, stdin=printed.output).output == printed.output
    assert command("-", cwd=tmp_path, stdin=b"def (")[:2] == (2, b"def (")
    book = json.dumps({"cells": [{"cell_type": "code", "source": SCRIPT}]}).encode()
    assert "NpuOptimizer" in json.loads(command("-", cwd=tmp_path, stdin=book).output)["cells"][0]["source"]
    assert command("-", "--check", cwd=tmp_path, stdin=SCRIPT.encode()).status == 1


def test_folders_honour_gitignore_and_skip_environments(tmp_path):
    names = ["a.py", "build/b.py", "env/lib/c.py", "sub/d.py", "sub/e.py", "sub/keep.py", "old/f.py"]
    extras = {".gitignore": "build/\n", "sub/.gitignore": "*.py\n!keep.py\n", "env/pyvenv.cfg": ""}
    write_project(tmp_path, dict.fromkeys(names, SCRIPT) | extras)
    assert set(statuses(command(".", "--format=json", "--exclude=old", cwd=tmp_path))) == {"a.py", "sub/keep.py"}
    assert set(statuses(command("build/b.py", "--format=json", cwd=tmp_path))) == {"build/b.py"}
    assert statuses(command("old/f.py", "--format=json", "--exclude=old", cwd=tmp_path)) == {}


def test_select_and_ignore(tmp_path):
    write_project(tmp_path, {"a.py": "import cPickle\n" + SCRIPT})
    only = command("a.py", "--select", "deprecated-import", cwd=tmp_path).text
    rest = command("a.py", "--ignore", "slim,deprecated-import", cwd=tmp_path).text
    assert "+import pickle" in only and "NpuOptimizer" not in only
    assert "+import pickle" not in rest and "NpuOptimizer" in rest


def test_ignore_file_comment(tmp_path):
    files = {"a.py": "# npumigrate: ignore-file\n" + SCRIPT, "b.py": SCRIPT + "# npumigrate: ignore-file[slim]\n"}
    write_project(tmp_path, files)
    assert statuses(command(".", "--format=json", cwd=tmp_path)) == {"a.py": "unchanged", "b.py": "changed"}


def test_json(tmp_path):
    write_project(tmp_path, {"a.py": "import tensorflow as tf\n中 = tf.Session()\n"})
    report = json.loads(command("a.py", "gone.py", "--format=json", cwd=tmp_path).output)
    changed, failed = report["files"]
    session = next(finding for finding in changed["findings"] if finding["rule"] == "session")
    assert (session["line"], session["column"], session["fix"]) == (2, 5, "applied")
    assert (failed["status"], failed["findings"]) == ("failed", [])
    assert report["summary"]["ready"] is False


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
def test_settings_file(tmp_path, encoding):
    settings = '# 设置\r\n[tool.npumigrate]\r\nignore = ["session"]\r\nexclude = ["sub/旧"]\r\ncheck = true\r\n'
    files = {
        "pyproject.toml": settings.encode(encoding),
        "sub/a.py": "import cPickle\n" + SCRIPT,
        "sub/旧/b.py": SCRIPT,
    }
    write_project(tmp_path, files)
    printed = command(".", cwd=tmp_path / "sub")
    assert (printed.status, "NpuOptimizer" in printed.text, "b.py" in printed.text) == (1, False, False)
    assert command(".", "--inplace", "--ignore=slim", cwd=tmp_path / "sub").status == 0
    assert "NpuOptimizer" in (tmp_path / "sub/a.py").read_text()
    assert "NpuOptimizer" not in (tmp_path / "sub/旧/b.py").read_text()


def test_several_processes_give_the_same_output(tmp_path):
    files = {f"p{number}/{name}": code for number in range(6) for name, code in (("a.py", SCRIPT), ("b.py", MANUAL))}
    write_project(tmp_path, files | {"p3/bad.py": "def ("})

    def run(jobs):
        done = subprocess.run([sys.executable, "-m", "npumigrate", ".", jobs], cwd=tmp_path, capture_output=True)
        return done.returncode, done.stdout, done.stderr

    one = run("--jobs=1")
    assert one == run("--jobs=3")
    assert one[1].count(b"+++ b/") == 6


def test_a_file_with_nothing_to_migrate_loads_no_heavy_library(tmp_path):
    write_project(tmp_path, {"a.py": "import tensorflow as tf\n\nx = tf.constant(1)\n"})
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "npumigrate", "a.py"], cwd=tmp_path, capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"libcst", "rich", "tensorflow", "rattler", "multiprocessing"}


def test_version():
    assert command("--version")[:2] == (0, f"npumigrate {__version__}\n".encode())


def test_rules_are_listed_and_explained():
    listed = [line.split()[0] for line in command("rules").text.splitlines() if not line.startswith(" ")]
    assert listed == [rule.name for rule in rules()]
    explained = command("rules", "session").text
    assert explained.index("Before") < explained.index("After") < explained.index("tf.Session(config=config)")
    assert command("rules", "sesion").status == 2


def test_rule_reference_is_current():
    assert (ROOT / "docs/rules.md").read_text("utf-8") == command("rules", "--markdown").text


def test_only_a_first_argument_names_a_subcommand(tmp_path):
    write_project(tmp_path, {"migrate/a.py": "x = 1\n", "run/a.py": "x = 1\n"})
    assert set(statuses(command("migrate", "run", "--format=json", cwd=tmp_path))) == {"migrate/a.py", "run/a.py"}
    assert set(statuses(command("--format=json", "--", "run", cwd=tmp_path))) == {"run/a.py"}


def test_help_names_the_command():
    assert command("-h").text.startswith("Usage: npumigrate [OPTIONS] PATH...\n")
    assert command("run", "-h").text.startswith("Usage: npumigrate run [OPTIONS] SCRIPT")
    assert command().status == 2
