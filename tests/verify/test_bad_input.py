"""Scripts that crash, hang, never train or never repeat themselves."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from running import real_runtime

BEFORE_TRAINING = "for epoch in range(4):"
HANG = """\
import subprocess, sys, time
subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)", {marker!r}], start_new_session=True)
time.sleep(600)
"""


def before_training(code):
    return BEFORE_TRAINING, f"{code}\n{BEFORE_TRAINING}"


def processes_with(marker):
    return [process for process in psutil.process_iter(["cmdline"]) if marker in (process.info["cmdline"] or ())]


@pytest.mark.tensorflow
def test_a_crash_of_the_migrated_script_fails_with_its_own_error(project):
    project.add("original.py")
    lines = project.add_migrated(before_training("{}['键']")).read_text().splitlines()

    report = project.compare("--steps", 2)

    crash = report.finding("crash")
    assert (report["verdict"], crash["output"], lines[crash["line"] - 1]) == ("fail", "KeyError: '键'", "{}['键']")
    assert crash["message"] == "The migrated script crashed before its first training step."


@pytest.mark.tensorflow
def test_a_crash_of_the_original_is_inconclusive(project):
    project.add("original.py", None, before_training("raise SystemExit('no licence file')"))
    project.add_migrated()

    report = project.compare("--steps", 2)

    assert report["verdict"] == "inconclusive"
    assert report.finding("crash")["message"].startswith("The original exited with status 1")
    assert report.finding("crash")["output"].endswith("no licence file")


@pytest.mark.tensorflow
def test_a_killed_run_is_explained_without_tensorflows_notices(project):
    dying = "import sys; print('loading', file=sys.stderr); tf.to_float(1); tf.get_seed(1); os.kill(os.getpid(), 9)"
    project.add("original.py", None, before_training(dying))

    crash = project.verify("original.py", "--steps", 2, "--backend", "cpu").finding("crash")

    assert "memory" in crash["remedy"]
    assert crash["output"].endswith("loading")


@pytest.mark.tensorflow
def test_a_missing_argument_of_the_script_gets_advice(project):
    parser = "import argparse; own = argparse.ArgumentParser(); own.add_argument('--mode', required=True)"
    project.add("original.py", None, ("import os", f"import os; {parser}; own.parse_args()"))

    report = project.verify("original.py", "--steps", 2)

    assert report["verdict"] == "inconclusive"
    assert report.finding("crash")["remedy"].endswith("after --.")


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    "download",
    [
        "import urllib.request; urllib.request.urlretrieve(URL, 'data/words.txt')",
        "tf.keras.utils.get_file('words.txt', URL, cache_dir='.', cache_subdir='data')",
    ],
    ids=["urllib", "keras"],
)
def test_a_failed_download_names_its_url_and_where_to_save_it(project, download):
    url = (project.folder / "gone" / "words.txt").as_uri()
    project.add("original.py", None, before_training(download.replace("URL", repr(url))))

    remedy = project.verify("original.py", "--steps", 2, "--backend", "cpu").finding("crash")["remedy"]

    assert f"could not download {url}." in remedy
    assert f"save it as {project.folder / 'data' / 'words.txt'}." in remedy


@pytest.mark.tensorflow
def test_quoted_output_has_the_line_numbers_of_the_users_file(project):
    ending = "if 'NpuOptimizer' in str(sess._config): import warnings; warnings.warn('odd'); raise SystemExit(3)"
    lines = project.add("original.py", None, before_training(ending)).read_text().splitlines()

    crash = project.verify("original.py", "--steps", 2, "--backend", "cpu").finding("crash")

    assert f"original.py:{lines.index(ending) + 1}: UserWarning: odd" in crash["output"]


@pytest.mark.tensorflow
def test_a_missing_package_gets_advice_without_a_guessed_name(project):
    project.add("original.py", None, ("import os", "import os, absent_module"))

    report = project.verify("original.py")

    assert (report["verdict"], report.rules()) == ("inconclusive", ["missing-package"])
    assert report.finding("missing-package")["remedy"].endswith("--with PACKAGE")


@pytest.mark.tensorflow
def test_zero_steps_is_never_a_pass(project):
    project.add("original.py")
    project.add_migrated(("range(4)", "range(0)"))
    project.add("original.py", "idle.py", ("range(4)", "range(0)"))

    both, one = project.verify("idle.py"), project.compare()

    assert (both["verdict"], both["steps"], both.rules()) == ("inconclusive", 0, ["no-training"])
    assert (one["verdict"], one.rules()) == ("fail", ["no-training"])


@pytest.mark.tensorflow
def test_a_script_that_differs_from_itself_is_inconclusive(project):
    clock_seed = "import time\nfeatures += np.random.RandomState(time.time_ns() % 2**32).rand(8)"
    project.add("original.py", None, before_training(clock_seed))

    report = project.verify("original.py", "--no-obs", "--backend", "cpu", "--steps", 2)

    assert (report["verdict"], report.rules()) == ("inconclusive", ["not-reproducible"])


@pytest.mark.tensorflow
def test_a_loop_that_swallows_every_exception_is_still_stopped(project):
    loop = "while True:\n    try:\n        sess.run(train_op, {x: features, y: labels})\n    except:\n        pass"
    project.add("original.py", None, before_training(loop))

    report = project.verify("original.py", "--backend", "cpu", "--steps", 2)

    assert (report["verdict"], report["steps"]) == ("pass", 2)


@pytest.mark.tensorflow
def test_a_crash_that_the_early_stop_causes_in_both_runs_only_warns(project):
    loop = "try:\n    while True:\n        sess.run(train_op, {x: features, y: labels})\nfinally:\n    print(epoch)"
    project.add("original.py", None, before_training(loop))

    report = project.verify("original.py", "--no-obs", "--steps", 2)

    assert (report["verdict"], report["agreement"], report.rules()) == ("pass", "identical", ["crash-after-stop"])


@pytest.mark.tensorflow
def test_a_script_that_catches_the_stop_and_exits_has_not_crashed(project):
    last_words = "print(sess._config, file=sys.stderr, end='')"
    loop = "try:\n    while True:\n        sess.run(train_op, {x: features, y: labels})\n"
    project.add("original.py", None, before_training(f"import sys\n{loop}except:\n    {last_words}\n    exit(1)"))

    report = project.verify("original.py", "--no-obs", "--steps", 2)

    assert (report["verdict"], report["agreement"], report.rules()) == ("pass", "identical", [])


@pytest.mark.tensorflow
def test_a_hang_ends_at_the_timeout_and_leaves_nothing(project, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    (project.folder / "hang.py").write_text(HANG.format(marker=str(tmp_path)))

    report = project.verify("hang.py", "--timeout", 3)

    assert (report["verdict"], report.rules()) == ("inconclusive", ["timeout"])
    assert (processes_with(str(tmp_path)), list(scratch.iterdir())) == ([], [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.tensorflow
def test_an_interruption_leaves_nothing(project, tmp_path, number):
    (scratch := tmp_path / "scratch").mkdir()
    (project.folder / "hang.py").write_text(HANG.format(marker=str(tmp_path)))
    process = subprocess.Popen(
        [sys.executable, "-m", "npumigrate", "verify", "hang.py", "--runtime", real_runtime().kind, "--timeout", "120"],
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not processes_with(str(tmp_path)):
        assert process.poll() is None
        time.sleep(0.1)

    process.send_signal(number)

    assert process.communicate()[1].endswith("Interrupted.\n")
    assert (process.returncode, processes_with(str(tmp_path)), list(scratch.iterdir())) == (130, [], [])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "name a script"),
        (["absent.py"], "absent.py: No such file"),
        (["."], "is a folder"),
        (["broken.py"], "broken.py"),
        (["-m", "absent"], "no such module"),
        (["original.py", "--steps", 0], "--steps"),
        (["original.py", "--tolerance", "nan"], "--tolerance"),
        (["original.py", "--backend", "npu"], "needs --python"),
        (["original.py", "--original", "absent.py"], "absent.py"),
    ],
)
def test_misuse_is_refused_before_anything_runs(project, arguments, complaint):
    project.add("original.py")
    (project.folder / "broken.py").write_text("import tensorflow as tf\ntf.Session(\n")

    status, stdout, stderr = project.command(*arguments)

    assert (status, stdout) == (2, "")
    assert complaint in stderr
