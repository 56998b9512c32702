"""The inputs that a job would lack, and the results that it would lose."""

import shlex

import pytest

pytestmark = pytest.mark.tensorflow

LAST_LINE = '        saver.save(sess, "checkpoints/model")\n'
UPLOAD = 'atexit.register(mox.file.copy_parallel, "checkpoints", "obs://bucket/output")'


def write(path, text="1 2\n3 4\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def by_hand(project):
    """Verify staged.py, which uses moxing itself, with more lines at its end."""
    write(project.folder / "data/rows.txt")

    def verify(ending, *changes, steps=20):
        project.add("staged.py", None, (LAST_LINE, LAST_LINE + ending), *changes)
        return project.verify("staged.py", "--backend", "cpu", "--steps", steps)

    return verify


def test_inputs_that_no_download_brings_are_listed(project, by_hand):
    outside = project.folder.parent / "shared/vectors.txt"
    for path in (
        outside,
        *(project.folder / name for name in ("bert/a/vocab.txt", "lists/x", "net.yaml", "unread.txt")),
    ):
        write(path)

    report = by_hand(f"open({str(outside)!r})\nopen('bert/a/vocab.txt')\nopen('net.yaml')\nos.system('cat lists/x')\n")

    assert {name.rpartition("/")[2] for name in report["unstaged_inputs"]} == {
        "vectors.txt",
        "vocab.txt",
        "net.yaml",
        "x",
    }
    assert "--obs-data" in report.finding("input-missing")["remedy"]
    carried = [found for found in report["findings"] if found["rule"] == "input-in-code-folder"]
    assert [found["severity"] for found in carried] == ["warning", "warning", "note"]
    assert carried[0]["remedy"].endswith("--obs-data bert/a=obs://BUCKET/a")


def test_results_of_subprocesses_and_native_code_are_seen(by_hand):
    report = by_hand("os.system('mkdir report; echo 0.9 > report/scores.txt')\nnp.ones(3).tofile('predictions.bin')\n")

    assert report["lost_results"] == ["predictions.bin", "report/scores.txt"]
    assert report.rules() == ["no-original", "result-lost", "result-lost"]


def test_a_result_that_is_uploaded_as_a_copy_is_not_lost(by_hand):
    report = by_hand("os.system('echo 0.9 > scores.txt; cp scores.txt checkpoints/final.txt')\n")

    assert (report["lost_results"], report.rules()) == ([], ["no-original"])


@pytest.mark.parametrize(("options", "verdict"), [((), "pass"), (("--", "--train_url=obs://mine/out"), "fail")])
def test_a_checkpoint_that_the_original_throws_away_fails_only_if_results_are_expected(project, options, verdict):
    project.add("original.py", None, ('"checkpoints/model"', '__import__("tempfile").mkdtemp() + "/model"'))

    report = project.verify("original.py", "--backend", "cpu", *options)

    assert report["verdict"] == verdict
    assert "temporary folder" in report.finding("missing-upload")["remedy"]


@pytest.mark.parametrize(("name", "severity"), [("events.out.tfevents.1", "warning"), ("scores.txt", "error")])
def test_a_job_that_keeps_nothing_fails_only_if_it_loses_more_than_logs(project, monkeypatch, name, severity):
    monkeypatch.setenv("RESULT", str(project.folder.parent / name))
    writing = "print(1, file=open(os.environ['RESULT'], 'w'), flush=True)"
    project.add("original.py", None, ('saver.save(sess, "checkpoints/model")', writing))

    report = project.verify("original.py", "--backend", "cpu")

    assert report.finding("result-lost")["severity"] == severity


def test_a_part_of_a_checkpoint_is_not_enough(by_hand):
    only_index = 'atexit.register(mox.file.copy, "checkpoints/model.index", "obs://bucket/output/model.index")'

    assert by_hand("", (UPLOAD, only_index)).rules("error") == ["missing-upload"]


@pytest.mark.parametrize("steps", [4, 20])
def test_os_exit_skips_an_exit_handler_even_if_the_step_limit_comes_first(by_hand, steps):
    assert by_hand("os._exit(0)\n", steps=steps).rules("error") == ["missing-upload"]


def test_a_job_whose_only_result_is_lost_fails(by_hand):
    report = by_hand("np.save('weights.npy', sess.run(weight))\n", ('saver.save(sess, "checkpoints/model")', "pass"))

    assert report.rules("error") == ["result-lost"]


@pytest.mark.parametrize("form", [(), ("--shared-helpers",)])
def test_the_advised_flags_stage_what_was_missing(project, form):
    logs = project.folder.parent / "elsewhere"
    write(project.folder / "vocabulary/words.txt")
    hidden = f"os.system('cat vocabulary/words.txt; mkdir ' + {str(logs)!r} + '; echo 1 > ' + {str(logs)!r} + '/log')"
    project.add("original.py", None, ("import os", f"import os\n{hidden}"))

    report = project.verify("original.py", "--backend", "cpu", *form)
    assert report.rules() == ["input-in-code-folder", "result-lost"]

    remedies = [found["remedy"].partition(": ")[2].replace("BUCKET", "bucket") for found in report["findings"]]
    report = project.verify("original.py", "--backend", "cpu", *form, *shlex.split(" ".join(remedies)))
    assert (report["unstaged_inputs"], report["lost_results"], report["verdict"]) == ([], [], "pass")


def test_a_script_that_stages_nothing_on_purpose_is_no_job(project):
    project.add("original.py")

    assert project.verify("original.py", "--backend", "cpu", "--no-obs").rules() == []


def test_the_original_gets_a_folder_where_the_script_reads_the_jobs_url_itself(project, tmp_path):
    write(tmp_path / "obs/bucket/data/rows.txt")
    options = (
        "import argparse, os\nparser = argparse.ArgumentParser()\nparser.add_argument('--data_url', default='data')\n"
        "parser.add_argument('--train_url', default='out')\nargs = parser.parse_args()\n"
        "open(os.path.join(args.data_url, 'rows.txt')).read()"
    )
    saving = (('"checkpoints/model"', 'args.train_url + "/model"'), ('"checkpoints"', "args.train_url"))
    project.add("original.py", None, ("import os", options), *saving)

    job = ("--obs-root", tmp_path / "obs", "--", "--data_url=obs://bucket/data")
    report = project.verify("original.py", "--backend", "cpu", *job)

    assert (report["agreement"], report["findings"]) == ("identical", [])
    assert [copy["local"] for copy in report["downloads"] + report["uploads"]] == ["data", "out"]
