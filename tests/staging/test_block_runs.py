"""What the blocks that the rule writes do when the script runs."""

import pytest
from migrating import command, write_project

URLS = ("--data_url=obs://b/in/", "--train_url", "obs://b/out/")
WRITTEN_IN = {"obs_data": ("obs://b/in/",), "obs_output": ("/b/out",)}
CHECKPOINT = ["checkpoint", "weights.data-00000-of-00001", "weights.index"]
TRAIN = """
print(open("dataset/table.txt").read())
tf.train.Saver().save(tf.Session(), "model/weights")
"""
WITH_OPTIONS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("-d", "--data_dir", default="dataset")
parser.add_argument("--save_dir", default="model")
parser.add_argument("--train", action="store_true")
parser.add_argument("--job_name", default="mine")
args = parser.parse_args()
print(open(os.path.join(args.data_dir, "table.txt")).read() + " %s %s" % (args.train, args.job_name))
tf.train.Saver().save(tf.Session(), args.save_dir + "/weights")
"""

both_ways = pytest.mark.parametrize(("options", "args"), [({}, URLS), (WRITTEN_IN, ())], ids=["job", "written-in"])


both_forms = pytest.mark.parametrize("form", [(), ("--shared-helpers",)], ids=["inline", "shared"])
HEADER = "import os, sys\nimport tensorflow as tf\n"


@both_ways
def test_uploads_after_an_error(job, options, args):
    job.migrate(TRAIN + "1 / 0", **options)
    assert job.run(*args, status=1).stdout == "1 2 3\n"
    assert job.uploaded() == CHECKPOINT


def test_the_scripts_names_do_not_hide_builtins_from_the_block(job):
    lab = "import builtins\nglobals().update(dict.fromkeys(set(dir(builtins)) - {'open', 'print'}))"
    code = HEADER + "from lab import *\n" + TRAIN + "open = None\nos.chdir(os.getenv('HOME'))"
    job.migrate_with({"main.py": code, "lab.py": lab}, "--obs-sync=60")
    job.run(*URLS)
    assert job.uploaded() == CHECKPOINT


@both_forms
def test_runs_on_python_2(job, form, python27):
    job.python = python27
    job.migrate_with({"main.py": HEADER + WITH_OPTIONS + "open = any = None"}, "--obs-sync=60", *form)
    job.run(*URLS, "--num_gpus=1")
    assert job.uploaded() == CHECKPOINT


@both_forms
@pytest.mark.parametrize("start", [".", "src"])
def test_a_job_starts_where_the_scripts_paths_expect(job, form, start):
    code = HEADER + "open('settings.json')" + TRAIN
    job.migrate_with({"src/main.py": code, f"{start}/settings.json": "{}"}, *form)
    job.script, job.start_folder = "code/src/main.py", job.folder.parent
    job.run(*URLS)
    assert (job.folder / start / "model/checkpoint").exists()
    assert job.uploaded() == CHECKPOINT


@pytest.mark.parametrize(
    ("files", "moves_up"),
    [(["dataset/table.txt"], True), (["dataset/other.txt", "README.md"], True), (["dataset/other.txt"], False)],
)
def test_the_start_folder_of_a_project_without_git(tmp_path, files, moves_up):
    write_project(tmp_path, {"src/main.py": HEADER + TRAIN, **dict.fromkeys(files, "")})
    (tmp_path / ".hg").rmdir()

    assert ('start_in=".."' in command("src", cwd=tmp_path).text) == moves_up


def test_the_start_folder_is_kept_when_the_data_has_moved_to_obs(job):
    job.migrate_with({"src/main.py": HEADER + TRAIN, "dataset/table.txt": ""})
    before = (job.folder / "src/main.py").read_text()
    assert 'code_folder("..", start_in="..")' in before
    (job.folder / "dataset").rename(job.temporary / "moved")
    job.migrate_with({})
    assert (job.folder / "src/main.py").read_text() == before


@both_forms
@pytest.mark.parametrize("default", ['default="mine"', 'default="obs://their/bucket"', "required=True"])
def test_a_scripts_own_urls_may_be_its_paths(job, form, default):
    code = WITH_OPTIONS.replace("data_dir", "data_url").replace("save_dir", "train_url")
    job.migrate_with({"main.py": HEADER + code.replace('default="dataset"', default)}, *form)
    assert job.run(*URLS).stdout == "1 2 3 False mine\n"
    assert job.uploaded() == CHECKPOINT


def test_a_scripts_own_urls_may_be_unused(job):
    declared = 'parser.add_argument("--data_url", required=True)\nparser.add_argument("--train_url")\nargs = '
    assert not job.migrate(WITH_OPTIONS.replace("args = ", declared)).of("obs-staging", "manual")
    assert job.run(*URLS).stdout == "1 2 3 False mine\n"
    assert job.uploaded() == CHECKPOINT


def test_an_option_with_a_computed_name_is_not_taken_away(job):
    declared = 'for name in ["num_gpus", "epochs"][:int(1)]:\n    parser.add_argument("--%s" % name.lower())\nargs = '
    job.migrate(WITH_OPTIONS.replace("args = ", declared) + "print(args.num_gpus)")
    assert job.run(*URLS, "--num_gpus", "4", "--task_index=0").stdout.endswith("\n4\n")


def test_a_checkpoint_in_a_shared_folder_goes_alone(job):
    job.migrate(
        TRAIN.replace('"model/weights"', 'os.path.expanduser("~/weights")') + 'open(os.path.expanduser("~/x"), "w")'
    )
    job.run(*URLS)
    assert job.uploaded() == CHECKPOINT


def test_does_nothing_without_the_jobs_arguments(job):
    job.migrate(TRAIN + "import signal\nprint(['moxing' in sys.modules, sys.argv[1:], int(signal.getsignal(15))])")
    job.run("--data_url=obs://b/in")
    assert job.run("--num_gpus=1").stdout == "1 2 3\n[False, ['--num_gpus=1'], 0]\n"


@pytest.mark.parametrize("options", [{}, WRITTEN_IN])
@pytest.mark.parametrize("own", [("--data_dir=elsewhere",), ("-d", "elsewhere")])
def test_a_strict_parser_sees_only_its_own_options(job, options, own):
    job.migrate(WITH_OPTIONS, **options)
    added = ("--init_method=tcp://host:6666", "--num_gpus", "8", "--task_index=0", "--job_name=worker")
    assert job.run(*URLS, *added, "--train", *own, "--save_dir", "kept").stdout == "1 2 3 True worker\n"
    assert sorted(path.name for path in job.folder.iterdir()) == [".hg", "elsewhere", "kept", "main.py"]
    assert job.uploaded() == CHECKPOINT


def test_options_without_defaults_get_a_folder(job):
    job.migrate(WITH_OPTIONS.replace('default="dataset"', "required=True").replace(', default="model"', ""))
    assert job.run(*URLS).stdout == "1 2 3 False mine\n"
    assert job.uploaded() == CHECKPOINT


@pytest.mark.parametrize(("own", "below"), [((), "7/"), (("--save_dir=mine",), "")])
def test_an_option_that_replaces_a_time_stamped_folder(job, own, below):
    code = WITH_OPTIONS.replace(', default="model"', "")
    job.migrate(code.replace('args.save_dir + "/weights"', '(args.save_dir or "runs/%d" % 7) + "/weights"'))
    job.run(*URLS, *own)
    assert job.uploaded() == [below + name for name in CHECKPOINT]


def test_a_scripts_own_data_url_keeps_its_meaning(job):
    code = WITH_OPTIONS.replace("--job_name", "--data_url").replace("args.job_name", "args.data_url")
    assert "its own --data_url" in job.migrate(code).of("obs-staging", "manual")[0].message
    job.migrate(code, obs_data=("obs://b/in",))
    assert job.run("--data_url=download-page", "--train_url=obs://b/out").stdout == "1 2 3 False download-page\n"
    assert job.uploaded() == CHECKPOINT


@both_ways
def test_earlier_checkpoints_come_first(job, options, args):
    restore = 'if os.path.exists("model/checkpoint"):\n    tf.train.Saver().restore(tf.Session(), "model/weights")'
    job.migrate(restore + TRAIN, **options)
    assert job.run(*args).stdout == "1 2 3\n"
    (job.folder / "model").rename(job.temporary / "wiped")
    assert job.run(*args).stdout == "restored rank -\n1 2 3\n"


@both_ways
def test_a_checkpoint_beside_the_code_goes_alone(job, options, args):
    job.migrate(TRAIN.replace("model/weights", "./weights"), **options)
    (job.folder / "weights.py").write_text("")
    job.run(*args)
    assert job.uploaded() == CHECKPOINT


@both_ways
def test_other_outputs_go_below_the_checkpoints(job, options, args):
    job.migrate(TRAIN + 'os.makedirs("samples/a")\nopen("samples/a/1.png", "w").close()', **options)
    job.run(*args)
    assert job.uploaded() == sorted([*CHECKPOINT, "samples/a/1.png"])


def test_moxing_does_not_silence_the_scripts_logging(job):
    job.migrate("import logging\nlogging.basicConfig(level=logging.INFO)\nlogging.info('heard')" + TRAIN)
    assert "heard" in job.run(*URLS).stderr


def test_odd_characters_stay_text(job):
    odd = "数据 \"a\" 'b' \\n $x {y} %s #? z"
    job.put(f"b/{odd}/table.txt", "4 5 6")
    code = f"print(open({odd + '/table.txt'!r}).read())\ntf.train.Saver().save(tf.Session(), {odd + '2/weights'!r})"
    migrated = job.migrate(code, obs_data=(f"obs://b/{odd}",), obs_output=(f"{odd}2=obs://b/out/{odd}",))
    migrated.path.write_text("# coding: utf-8\n" + migrated.code, encoding="utf-8")
    assert job.run().stdout == "4 5 6\n"
    assert job.uploaded(f"b/out/{odd}") == CHECKPOINT


def test_values_may_hold_an_equals_sign(job):
    job.migrate(WITH_OPTIONS)
    job.run("--data_url", "obs://b/in/", "--train_url", "obs://b/lr=0.1", "--save_dir", "lr=0.1")
    assert job.uploaded("b/lr=0.1") == CHECKPOINT


@both_ways
def test_checkpoints_beside_the_code_do_not_replace_it(job, options, args):
    for name in ("settings.py", "dataset/table.txt", "checkpoint"):
        job.put(f"b/out/{name}", "theirs")
    restore = 'if os.getenv("RESUME"):\n    tf.train.latest_checkpoint(".")\nprint(open("checkpoint").read())\n'
    job.migrate(restore + TRAIN.replace("model/weights", "./weights"), **options)
    (job.folder / "settings.py").write_text("mine")
    assert job.run(*args).stdout == "theirs\n1 2 3\n"
    assert (job.folder / "settings.py").read_text() == "mine"


def test_results_arrive_though_an_option_moves_them_from_the_named_folder(job):
    job.migrate(WITH_OPTIONS, obs_data=("obs://b/in/",), obs_output=("model=obs://b/out",))
    job.run("--save_dir", job.temporary / "moved")
    assert job.uploaded() == [f"moved/{name}" for name in CHECKPOINT]
