"""Which files get a block, where it goes, and what later runs do to it."""

import ast
import json
import re
import subprocess
import sys

import pytest
from migrating import ROOT, command, migrate, migrate_project, write_project
from staging_blocks import KERNEL, steps_in

from npumigrate.staging.block import BEGIN, END, checksum, end_marker

SCRIPT = """\
import numpy as np
import tensorflow as tf

table = np.loadtxt("dataset/table.txt")
tf.train.Saver().save(tf.Session(), "model/weights")
"""
URLS = {"obs_data": ("obs://b/in",), "obs_output": ("obs://b/out",)}


def urls_in(migrated):
    return re.findall(r"obs://[^']+", " ".join(steps_in(migrated.code)))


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
    assert steps_in(moved.code) == [
        "download('dataset', 'obs://b/in')",
        "download(folder=os.path.expanduser('~/glove'), url='obs://b/k=v')",
        "upload(folder='logs', url='obs://b/new')",
    ]


def test_the_block_follows_the_scripts_paths(tmp_path):
    code = migrate(tmp_path, SCRIPT, **URLS).code
    assert 'download("samples", "obs://b/in")' in migrate(tmp_path, code.replace("dataset/table", "samples/table")).code
    lost = migrate(tmp_path, code.replace('"dataset/table.txt"', "input()"))
    assert not lost.changed
    assert lost.of("obs-staging", "manual")[0].blocking


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("obs://b/in", "obs://b/mine"),
        ("real_exit(1)", "pass"),
        ("import gc", "import mine as gc"),
        (END, "#"),
        ("format 2", "format 3"),
    ],
)
def test_an_edited_block_is_left_alone(tmp_path, old, new):
    edited = migrate(tmp_path, SCRIPT, **URLS).code.replace(old, new)
    quiet = migrate(tmp_path, edited)
    assert (quiet.changed, quiet.of("obs-staging")) == (False, [])
    assert not migrate(tmp_path, edited, no_obs=True).changed
    asked = migrate(tmp_path, edited, obs_data=("obs://b/new",))
    assert not asked.changed
    assert "was edited" in asked.of("obs-staging", "manual")[0].message


@pytest.mark.parametrize("form", [(), ("--shared-helpers",)])
def test_a_formatted_block_is_not_an_edited_one(tmp_path, form):
    write_project(tmp_path, {"main.py": SCRIPT})
    command("main.py", "--inplace", "--obs-data=obs://b/in", "--obs-output=obs://b/out", *form, cwd=tmp_path)
    style = ["--config=format.quote-style='single'", "--config=format.indent-style='tab'", "--line-length=60"]
    for action in (["check", "--select=I,E401", "--fix"], ["format", *style]):
        subprocess.run(
            [sys.executable, "-m", "ruff", *action, "--isolated", "-qn", "main.py"], cwd=tmp_path, check=True
        )
    assert command("main.py", "--check", cwd=tmp_path).status == 0
    command("main.py", "--inplace", "--obs-data=obs://b/new", cwd=tmp_path)
    assert steps_in((tmp_path / "main.py").read_text())[0] == "download('dataset', 'obs://b/new')"


def test_the_fingerprint_never_changes():
    """Released blocks carry it."""
    code = (
        'def f():\n    import a.b as c\n    def g(a=None):\n        "Doc."\n        return a.b("数", k=1) if a else -1'
    )
    assert end_marker(checksum(ast.parse(code).body)) == f"{END} (format 2, b11e3a17)"


def test_a_script_keeps_its_form_and_the_flag_makes_it_shared(tmp_path):
    inline = migrate(tmp_path, SCRIPT, **URLS).code
    command("main.py", "--inplace", "--shared-helpers", cwd=tmp_path)
    command("main.py", "--inplace", "--obs-sync=30", cwd=tmp_path)
    shared = (tmp_path / "main.py").read_text()
    assert "def stage_obs" not in shared
    assert steps_in(shared) == [*steps_in(inline), "sync_every(30)"]


@pytest.mark.parametrize("flags", [(), ("--obs-data=obs://bucket/MNIST_data/", "--obs-output=obs://bucket/ckpt/")])
def test_the_tutorial_grows_by_16_lines_at_most(tmp_path, flags):
    files = {path.name: path.read_bytes() for path in (ROOT / "fixtures/lenet").glob("*.py")}
    write_project(tmp_path, files)
    command("Train.py", "--inplace", "--shared-helpers", *flags, cwd=tmp_path)
    code = (tmp_path / "Train.py").read_text()
    assert len(steps_in(code)) == 2
    assert code.count("\n") - files["Train.py"].count(b"\n") <= 16


@pytest.mark.parametrize("form", [(), ("--shared-helpers",)])
def test_other_rules_do_not_react_to_the_block(tmp_path, form):
    def later_report(folder, *flags):
        write_project(folder, {"main.py": SCRIPT + "tf.train.AdamOptimizer().minimize(table)\n"})
        command("main.py", "--inplace", *flags, cwd=folder)
        [file] = json.loads(command("main.py", "--format=json", cwd=folder).text)["files"]
        return file["status"], [finding["rule"] for finding in file["findings"]]

    assert later_report(tmp_path / "staged", "--obs-sync=5", *form) == later_report(tmp_path / "plain", "--no-obs")


def test_sync_is_kept_until_it_is_turned_off(tmp_path):
    synced = migrate(tmp_path, SCRIPT, obs_sync="0.5").code
    assert steps_in(migrate(tmp_path, synced, **URLS).code)[-1] == "sync_every(0.5)"
    assert migrate(tmp_path, synced, obs_sync="off").code == migrate(tmp_path, SCRIPT).code
    [finding] = migrate(tmp_path, "import moxing\n" + SCRIPT, obs_sync="5").of("obs-staging")
    assert "--obs-sync does nothing" in finding.message


def test_a_script_that_trains_uploads_though_no_output_was_found(tmp_path):
    code = "import tensorflow as tf\ntf.Session().run(tf.train.AdamOptimizer().minimize(loss))\n"
    assert steps_in(migrate(tmp_path, code).code) == ["upload('.', '--train_url')"]


def test_only_folders_that_may_be_outside_the_code_are_listed(tmp_path):
    code = """
import os
tf.summary.FileWriter("logs"); tf.summary.FileWriter("/cache/logs"); open("../scores/a.txt", "w")
np.save(os.getenv("SAMPLES", "samples") + "/a.npy"); open("/tmp/scratch.txt", "w")
"""
    assert steps_in(migrate(tmp_path, SCRIPT + code).code)[2:] == [
        "also_upload('/cache/logs')",
        "also_upload('../scores')",
        "also_upload(os.getenv('SAMPLES', 'samples'))",
    ]


def test_pretrained_weights_are_reported_until_they_are_staged(tmp_path):
    code = SCRIPT + 'tf.train.init_from_checkpoint("bert/model.ckpt", {})\n'
    [finding] = migrate(tmp_path, code).of("obs-staging", "manual")
    assert "--obs-data job --obs-data bert=URL" in finding.message
    staged = migrate(tmp_path, code, obs_data=("job", "bert=obs://b/bert"))
    assert not staged.of("obs-staging", "manual")
    assert steps_in(staged.code) == [
        "download('dataset', '--data_url')",
        "download(folder='bert', url='obs://b/bert')",
        "upload('model', '--train_url')",
    ]
    assert not migrate(tmp_path, staged.code).changed


@pytest.mark.parametrize(
    ("declaration", "use", "is_supplied"),
    [
        ("required=True", "if args.out_dir: SAVE", True),
        ("default=None", "SAVE", True),
        ("default=''", "if not args.out_dir: raise ValueError\nSAVE", True),
        ("default=''", "assert args.out_dir\nSAVE", True),
        ("default=None", "tf.estimator.Estimator(None, args.out_dir)", True),
        ("default=''", "tf.train.Saver().save(None, args.out_dir + 'weights/w')", False),
        ("default=''", "if args.out_dir != '': SAVE", False),
        ("default=None", "if args.out_dir: SAVE", False),
        ("default=None", "if args.out_dir is not None and step: SAVE", False),
        ("default=None", "def keep(path):\n    if path: SAVE\nkeep(args.out_dir)", False),
        ("default=None", "tf.train.MonitoredTrainingSession(checkpoint_dir=args.out_dir)", False),
    ],
)
def test_only_a_required_option_is_supplied(tmp_path, declaration, use, is_supplied):
    code = (
        "import argparse, os\nimport tensorflow as tf\nparser = argparse.ArgumentParser()\n"
        f"parser.add_argument('--out_dir', {declaration})\nargs = parser.parse_args()\n"
        "tf.train.AdamOptimizer().minimize(loss)\n"
    ) + use.replace("SAVE", "tf.train.Saver().save(None, os.path.join(args.out_dir, 'w'))")
    steps = steps_in(migrate(tmp_path, code).code)
    assert ("supply_option('--out_dir', 'output/')" in steps) == is_supplied
    assert f"option('--out_dir', '{'output/' if is_supplied else ''}')" in steps[0]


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
    assert steps_in(half.code) == ["download('dataset', 'obs://b/in')"]
    assert not migrate(tmp_path, half.code).changed


def test_modules_migrated_earlier_change_nothing(tmp_path):
    files = {
        "main.py": "import net\nnet.train()\n",
        "net.py": "import tensorflow as tf\ndef train():\n    tf.train.Saver().save(tf.Session(), 'model/w')\n",
    }
    together = migrate_project(tmp_path / "a", files)
    assert BEGIN in together["main.py"].code
    assert BEGIN not in together["net.py"].code
    assert (
        'also_upload("/cache/prof")' in migrate_project(tmp_path / "c", files, profiling="/cache/prof")["main.py"].code
    )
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
    assert steps_in(migrated["predict.py"].code) == ["resume_and_upload('model', 'obs://b/out')"]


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
    write_project(tmp_path, {"main.py": SCRIPT.replace('"dataset/table.txt"', "input()")})
    assert command("main.py", "--strict", "--obs-data=obs://b/in", cwd=tmp_path).status == 1


def test_reports_windows_separators(tmp_path):
    migrated = migrate(tmp_path, SCRIPT.replace("dataset/table", "dataset\\\\table"))
    assert 'download("dataset", "--data_url")' in migrated.code
    assert "forward slashes" in migrated.of("obs-staging", "manual")[0].message


def test_the_profilers_folder_is_staged_on_a_later_run_too(tmp_path):
    staged = migrate(tmp_path, SCRIPT, **URLS).code
    profiled = migrate(tmp_path, staged, profiling="/cache/prof").code
    assert steps_in(profiled) == [*steps_in(staged), "also_upload('/cache/prof')"]
    assert not migrate(tmp_path, profiled).changed
    for value in ("off", "inside"):
        assert steps_in(migrate(tmp_path, profiled, profiling=value).code) == steps_in(staged)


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
        ["--obs-data", "job", "--obs-data", "glove=job"],
        *(["--obs-sync", value] for value in ("soon", "-0.5", "nan", "inf", "")),
        ["--obs-sync", "5", "--no-obs"],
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
        ("saver.save(sess, input())", "only if they are in the code folder"),
        ("saver.restore(sess, tf.train.latest_checkpoint(input()))", "fetched into the working folder"),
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
    assert steps_in(code) == ["download('dataset', 'obs://b/in/')"]


def test_a_marker_in_a_string_is_not_a_block(tmp_path):
    code = f'{SCRIPT}text = """\n{BEGIN}\n"""\n'
    assert len(steps_in(migrate(tmp_path, code).code)) == 2


def messages(folder, code):
    return " ".join(note.message for note in migrate(folder, code).of("obs-staging"))


def test_a_second_input_folder_is_reported_with_flags_that_keep_the_first(tmp_path):
    said = messages(tmp_path, SCRIPT + 'open("prepared/vocab.tsv")\n')
    assert "--obs-data job --obs-data prepared=URL" in said


@pytest.mark.parametrize("code", ['open("runs/settings.json")', 'open("cache/a.pkl", "wb"), open("cache/a.pkl")'])
def test_settings_and_the_scripts_own_files_are_no_second_input(tmp_path, code):
    assert "not staged" not in messages(tmp_path, f"{SCRIPT}{code}\n")


RESTORING = """\
import argparse
import tensorflow as tf

parser = argparse.ArgumentParser()
parser.add_argument("--init_from")
args = parser.parse_args()
tf.train.Saver().restore(tf.Session(), tf.train.latest_checkpoint(args.init_from))
"""


def test_the_option_that_a_resume_needs_is_named(tmp_path):
    said = messages(tmp_path, RESTORING + 'tf.train.Saver().save(tf.Session(), "model/weights")\n')
    assert "only if --init_from names a path in model" in said


def test_a_checkpoint_that_a_job_would_lack_is_reported(tmp_path):
    assert "--obs-output checkpoints=job" in messages(tmp_path, RESTORING)
