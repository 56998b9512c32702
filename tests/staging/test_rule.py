"""Which files get a block, where it goes, and what later runs do to it."""

import ast
import json
import re

import pytest
from migrating import command, migrate, migrate_project, write_project

from npumigrate.staging.block import BEGIN, END
from npumigrate.staging.first_format import fingerprint

SCRIPT = """\
import numpy as np
import tensorflow as tf

table = np.loadtxt("dataset/table.txt")
tf.train.Saver().save(tf.Session(), "model/weights")
"""
URLS = {"obs_data": ("obs://b/in",), "obs_output": ("obs://b/out",)}


def urls_in(migrated):
    return re.findall(r'obs://[^"]+', migrated.code)


def test_later_runs_update_or_keep_the_urls(tmp_path):
    first = migrate(tmp_path, SCRIPT, **URLS)
    assert not migrate(tmp_path, first.code).changed
    second = migrate(tmp_path, first.code, obs_data=("/other/set",))
    assert urls_in(second) == ["obs://other/set", "obs://b/out"]
    assert migrate(tmp_path, migrate(tmp_path, SCRIPT).code, **URLS).code == first.code
    assert migrate(tmp_path, first.code, obs_data=("job",), obs_output=("job",)).code == migrate(tmp_path, SCRIPT).code


def test_named_folders_are_kept(tmp_path):
    named = migrate(tmp_path, SCRIPT, obs_data=("obs://b/in", "~/glove=obs://b/k=v"), obs_output=("logs=obs://b/out",))
    assert not migrate(tmp_path, named.code).changed
    moved = migrate(tmp_path, named.code, obs_output=("obs://b/new",))
    assert '(os.path.abspath("logs"), "obs://b/new")' in moved.code
    assert '(os.path.expanduser("~/glove"), "obs://b/k=v")' in moved.code


def test_the_block_follows_the_scripts_paths(tmp_path):
    code = migrate(tmp_path, SCRIPT, **URLS).code
    assert '("samples", data_url)' in migrate(tmp_path, code.replace("dataset/table", "samples/table")).code
    lost = migrate(tmp_path, code.replace('"dataset/table.txt"', "input()"))
    assert not lost.changed
    assert lost.of("obs-staging", "manual")[0].blocking


@pytest.mark.parametrize(("old", "new"), [("obs://b/in", "obs://b/mine"), ("os._exit(1)", "pass"), (END, "#")])
def test_an_edited_block_is_left_alone(tmp_path, old, new):
    edited = migrate(tmp_path, SCRIPT, **URLS).code.replace(old, new)
    quiet = migrate(tmp_path, edited)
    assert (quiet.changed, quiet.of("obs-staging")) == (False, [])
    assert not migrate(tmp_path, edited, no_obs=True).changed
    asked = migrate(tmp_path, edited, obs_data=("obs://b/new",))
    assert not asked.changed
    assert "was edited" in asked.of("obs-staging", "manual")[0].message


def test_a_formatted_block_is_not_an_edited_one(tmp_path):
    code = migrate(tmp_path, SCRIPT, **URLS).code.replace('"RANK_ID", ', "\n'RANK_ID',\n")
    code = code.replace("import atexit, ", "import atexit\n    import ")
    assert not migrate(tmp_path, code).changed
    assert urls_in(migrate(tmp_path, code, obs_data=("obs://b/new",))) == ["obs://b/new", "obs://b/out"]


def test_the_fingerprint_never_changes():
    """Released blocks carry it."""
    assert fingerprint(ast.parse('def f(a=None):\n    return a.b("数") + [1][0] if a else -1').body) == "498d5d0f"


def test_no_obs_adds_none_and_removes_ours(tmp_path):
    plain = migrate(tmp_path, SCRIPT, no_obs=True).code
    assert BEGIN not in plain
    removed = migrate(tmp_path, migrate(tmp_path, SCRIPT).code, no_obs=True).code
    assert removed.replace("\n\n\n", "\n\n") == plain


@pytest.mark.parametrize("line", ["import npu_bridge\n", "import moxing\n", "import copies\n"])
def test_migrated_scripts_are_staged_only_on_request(tmp_path, line):
    files = {"main.py": line + SCRIPT, "copies.py": "import moxing"}
    assert BEGIN not in migrate_project(tmp_path, files)["main.py"].code
    half = migrate_project(tmp_path, files, obs_data=("obs://b/in",))["main.py"]
    assert "upload" not in half.code
    assert not migrate(tmp_path, half.code).changed


def test_modules_migrated_earlier_change_nothing(tmp_path):
    files = {
        "main.py": "import net\nnet.train()\n",
        "net.py": "import tensorflow as tf\ndef train():\n    tf.train.Saver().save(tf.Session(), 'model/w')\n",
    }
    together = migrate_project(tmp_path / "a", files)
    assert BEGIN in together["main.py"].code
    assert BEGIN not in together["net.py"].code
    assert 'abspath("prof")' in migrate_project(tmp_path / "c", files, profiling="prof")["main.py"].code
    later = migrate_project(tmp_path / "b", {**files, "net.py": together["net.py"].code})
    assert later["main.py"].code == together["main.py"].code


def test_each_script_of_a_folder_gets_what_it_needs(tmp_path):
    start = "import tensorflow as tf\nsess = tf.Session()\n"
    files = {
        "train.py": SCRIPT,
        "predict.py": start + "tf.train.Saver().restore(sess, 'model/weights')\nopen('demo/cat.png')",
        "convert.py": start + "open('raw_data/a.txt')\ntf.python_io.TFRecordWriter('dataset/a.rec')",
        "plot.py": "import numpy as np\nnp.loadtxt('dataset/table.txt')",
        "net_test.py": SCRIPT + "tf.test.main()",
        "hello.py": start,
    }
    migrated = migrate_project(tmp_path, files, **URLS)
    staged = {name: urls_in(file) for name, file in migrated.items() if BEGIN in file.code}
    assert staged == {"train.py": ["obs://b/in", "obs://b/out"], "predict.py": ["obs://b/out"]}
    assert "upload" not in migrated["predict.py"].code


def test_goes_before_an_import_that_parses_or_reads(tmp_path):
    files = {
        "main.py": '"""Doc."""\nfrom __future__ import division\nimport options\n' + SCRIPT,
        "options.py": "import argparse\nargs = argparse.ArgumentParser().parse_args()",
    }
    code = migrate_project(tmp_path, files)["main.py"].code
    assert code.index("__future__") < code.index(BEGIN) < code.index("import options")


def test_keeps_the_files_habits(tmp_path):
    code = "stage_obs = 1; " + SCRIPT + "if table:\n\tprint 'done'"
    migrated = migrate(tmp_path, code.replace("\n", "\r\n").encode(), select=("obs-staging",))
    assert "def stage_obs_2():\r\n\timport" in migrated.code
    assert "\n" not in migrated.code.replace("\r\n", "")


def test_reports_what_was_picked_and_what_was_not(tmp_path):
    write_project(tmp_path, {"main.py": SCRIPT.replace('"model/weights"', "input()")})
    report = command("main.py", cwd=tmp_path).errors
    assert "--data_url is copied into dataset (read by loadtxt)" in report
    assert "--obs-output LOCAL=URL" in report
    assert command("main.py", "--strict", "--obs-output=obs://b/out", cwd=tmp_path).status == 1


def test_reports_windows_separators(tmp_path):
    migrated = migrate(tmp_path, SCRIPT.replace("dataset/table", "dataset\\\\table"))
    assert '("dataset", data_url)' in migrated.code
    assert "forward slashes" in migrated.of("obs-staging", "manual")[0].message


def test_the_profilers_folder_is_staged_on_a_later_run_too(tmp_path):
    staged = migrate(tmp_path, SCRIPT, **URLS).code
    profiled = migrate(tmp_path, staged, profiling="prof").code
    assert '(os.path.abspath("prof"), os.path.join(train_url, "prof"))' in profiled
    assert 'abspath("prof")' not in migrate(tmp_path, profiled, profiling="other").code


@pytest.mark.parametrize(
    "arguments",
    [
        ["--obs-data", "bucket/path"],
        ["--obs-data", "obs:/bucket/path"],
        ["--obs-data", "obs://"],
        ["--obs-data", "obs://My_Bucket/x"],
        ["--obs-data", "data=ftp://bucket/x"],
        ["--obs-data", "data="],
        ["--obs-data", "=obs://b/x"],
        ["--obs-data", "obs://b/x\nprint(1)"],
        ["--obs-data", "obs://b/../x"],
        ["--obs-data", "obs://b/x", "--obs-data", "obs://b/y"],
        ["--obs-data", "job", "--obs-data", "glove=obs://b/y"],
        ["--obs-data", "obs://b/x", "--no-obs"],
        ["--obs-output", "a=obs://b/x", "--obs-output", "b=obs://b/x/"],
        *(["--obs-output", f"{folder}=obs://b/x"] for folder in (".", "./", "a/..", "/", "~", "/home/me", "*", "~/*")),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(tmp_path, arguments):
    write_project(tmp_path, {"main.py": SCRIPT})
    printed = command("main.py", "--inplace", *arguments, cwd=tmp_path)
    assert printed.status == 2
    assert arguments[0] in printed.errors
    assert (tmp_path / "main.py").read_text() == SCRIPT


KERNEL = """
import json, os, sys, types
callbacks = []
events = types.SimpleNamespace(register=lambda event, function: callbacks.append(function))
sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: types.SimpleNamespace(events=events))
for cell in json.load(open("train.ipynb"))["cells"]:
    exec("".join(cell["source"]))
    for callback in callbacks:
        callback(None)
os._exit(0)
"""


@pytest.mark.parametrize("prefix", ["model/weights", "weights"])
def test_a_notebook_uploads_what_is_new_after_each_cell(job, prefix):
    sources = ["import tensorflow as tf", "open('dataset/table.txt')", f"tf.train.Saver().save(0, '{prefix}')", "1"]
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": [source]} for source in sources]})
    assert not migrate_project(job.folder, {"train.ipynb": notebook})["train.ipynb"].changed
    migrate_project(job.folder, {"train.ipynb": notebook}, **URLS)
    (job.folder / "main.py").write_text(KERNEL)
    job.run()
    assert job.uploaded() == ["checkpoint", "weights.data-00000-of-00001", "weights.index"]
    assert job.copies() == ["download -", *["upload -"] * 3]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ('saver.save(sess, "model/w")\nopen("words.pickle", "wb")', "not uploaded: words.pickle"),
        ("saver.restore(sess, tf.train.latest_checkpoint(input()))", "so nothing is fetched"),
    ],
)
def test_what_is_not_staged_is_said(tmp_path, code, said):
    start = 'import tensorflow as tf\nsess, saver = tf.Session(), tf.train.Saver()\nopen("data/x.txt")\n'
    notes = migrate(tmp_path, start + code, obs_output=("obs://b/out",)).of("obs-staging", "manual")
    assert [said in note.message for note in notes] == [True]


def test_a_notebook_that_only_reads_data_gets_a_block(tmp_path):
    source = ["import numpy as np, tensorflow as tf\n", 'tf.Session().run(np.loadtxt("dataset/table.txt"))']
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": source}
    notebook = tmp_path / "main.ipynb"
    notebook.write_text(json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 2}, indent=1))
    command(notebook, "--inplace", "--obs-data", "obs://b/in/")
    code = "".join(json.loads(notebook.read_text())["cells"][0]["source"])
    ast.parse(code)
    assert 'inputs = [("dataset", data_url)]' in code
