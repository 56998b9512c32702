"""What `submit` sends, and when it sends nothing."""

import json
import os
import sys

import click
import pytest
from fake_modelarts import ENGINE, SECRET_KEY
from migrating import command, write_project

from npumigrate.modelarts.contents import BOOT_FILE


def dry_run(project, *words, script="train.py"):
    options = ["--obs", "obs://bucket/p", "--region", "cn-north-4", "--dry-run", "--format", "json"]
    return command("submit", script, *options, *words, cwd=project)


def uploaded_paths(printed):
    assert printed.status == 0, printed.errors
    return {upload["path"].replace(os.sep, "/") for upload in json.loads(printed.text)["uploads"]}


def test_dry_run_shows_what_a_real_run_sends_and_opens_no_connection(cloud, connections):
    connections.clear()
    planned = json.loads(cloud.submit("--dry-run", "--format", "json", "--", "--epochs", "3").text)
    assert connections == []

    assert cloud.submit("--", "--epochs", "3").status == 0

    assert sorted(upload["url"] for upload in planned["uploads"]) == [
        cloud.obs.url(key) for key in cloud.obs.uploaded()
    ]
    assert planned["request"]["algorithm"] == cloud.modelarts.jobs[0].request["algorithm"]
    assert {"name": "epochs", "value": "3"} in planned["request"]["algorithm"]["parameters"]


def test_the_uploaded_copy_is_migrated_and_syncs_its_results(cloud, project):
    source = (project / "train.py").read_bytes()
    assert cloud.submit().status == 0
    assert set(cloud.code()) == {"train.py", "npumigrate_obs.py", BOOT_FILE}
    assert b"NpuOptimizer" in cloud.code()["train.py"]
    assert b"300" in cloud.code()["train.py"]
    assert (project / "train.py").read_bytes() == source
    assert cloud.obs.files("p/data/") == {"rows.txt": b"1\n3\n"}


@pytest.mark.parametrize("form", [[], ["--shared-helpers"]])
def test_a_script_that_is_already_migrated_gets_its_data_and_urls(cloud, project, form):
    assert command(".", "--inplace", *form, cwd=project).status == 0
    assert cloud.submit().status == 0
    names = [parameter["name"] for parameter in cloud.modelarts.jobs[0].request["algorithm"]["parameters"]]
    assert names == ["data_url", "train_url"]
    assert ("npumigrate_obs.py" in cloud.code()) == bool(form)
    assert list(cloud.obs.files("p/data/")) == ["rows.txt"]


def test_only_what_changed_goes_up_again(cloud, project):
    write_project(project, {"data/more.txt": "5", "vocabulary.bin": os.urandom(2**19)})
    cloud.submit()
    cloud.obs.uploaded()
    write_project(project, {"data/more.txt": "6", "notes.md": "new"})

    assert cloud.submit().status == 0

    names = {key.rpartition("/")[2] for key in cloud.obs.uploaded()}
    assert {"more.txt", "notes.md"} <= names
    assert not names & {"rows.txt", "vocabulary.bin"}
    assert cloud.code()["vocabulary.bin"] == (project / "vocabulary.bin").read_bytes()


def test_ignored_files_environments_and_keys_stay_here(project):
    private = [".git/config", "env/pyvenv.cfg", "env/lib/a.py", ".env", "keys/credentials.csv", "data/id_rsa", "a.log"]
    write_project(project, dict.fromkeys(private, "private"))
    write_project(project, {".gitignore": "*.log\ndata/\n", "upload.sh": f"SK={SECRET_KEY}", "data/kept.log": "1"})
    write_project(project, {"ckpt/checkpoint": "", "ckpt/model.index": ""})
    (project / "harmless.txt").symlink_to(project / ".env")

    printed = dry_run(project)

    expected = {".gitignore", "train.py", "npumigrate_obs.py", BOOT_FILE, "data/rows.txt", "data/kept.log"}
    assert uploaded_paths(printed) == expected
    assert "may hold keys" in printed.errors
    assert SECRET_KEY not in printed.text + printed.errors


def test_requirements_name_what_is_imported_and_leave_tensorflow_alone(cloud, project):
    script = "import jieba\nimport rare_package\n" + (project / "train.py").read_text()
    listed = "tensorflow-gpu==1.4.0\nnumpy==1.13\njieba==0.39\nrare-package==2.0\nunused==1.0\n"
    write_project(project, {"train.py": script, "requirements.txt": listed, "pip-requirements.txt": listed})
    assert cloud.submit().status == 0
    assert cloud.code()["requirements.txt"] == b"jieba==0.39\nrare-package==2.0\n"
    assert "pip-requirements.txt" not in cloud.code()


def test_a_script_below_the_root_gets_its_own_package(project):
    script = "import shared.tools\n" + (project / "train.py").read_text()
    write_project(project, {"jobs/train.py": script, "shared/__init__.py": "", "shared/tools.py": ""})
    printed = dry_run(project, script="jobs/train.py")
    assert "shared/tools.py" in uploaded_paths(printed)
    start = json.loads(json.loads(printed.text)["request"]["algorithm"]["environments"]["NPUMIGRATE_START"])
    assert (start["path"], start["folder"], start["program"]) == (["."], ".", ["./jobs/train.py"])


def test_too_many_code_files_are_refused_with_what_to_do(project):
    write_project(project, {f"pictures/{number}.png": "" for number in range(1000)})
    printed = dry_run(project)
    assert printed.status == 2
    assert "ModelArts takes 1,000" in printed.errors
    assert ".gitignore" in printed.errors


@pytest.mark.parametrize(
    ("extra_code", "words", "reason"),
    [
        ("input()\n", [], "not ready"),
        ("", ["--devices", "8"], "--distribute"),
        ("", ["--flavor", "modelarts.kat1.2xlarge.public"], "--distribute"),
    ],
)
def test_a_job_that_would_be_wasted_needs_force(cloud, project, extra_code, words, reason):
    (project / "train.py").write_text((project / "train.py").read_text() + extra_code)
    write_project(project, {"pyproject.toml": "[tool.npumigrate]\nforce = true\n"})

    stopped = cloud.submit(*words)

    assert (stopped.status, cloud.modelarts.jobs, cloud.obs.keys()) == (2, [], [])
    assert reason in stopped.errors
    assert cloud.submit(*words, "--force").status == 0


def test_missing_data_stops_the_job_unless_obs_has_it(cloud, project):
    (project / "data" / "rows.txt").unlink()
    stopped = cloud.submit()
    assert (stopped.status, cloud.modelarts.jobs) == (2, [])
    assert "There is no data" in stopped.errors
    cloud.obs.put("p/data/rows.txt", b"1")
    assert cloud.submit().status == 0


def test_devices_pick_a_flavour_for_a_distributed_script(cloud, project):
    script = """
        import numpy as np
        import tensorflow as tf

        rows = np.loadtxt("data/rows.txt", dtype="float32")
        batch = tf.data.Dataset.from_tensor_slices(rows).repeat().batch(2).make_one_shot_iterator().get_next()
        step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(tf.Variable(0.0) - batch))
        with tf.Session() as sess:
            sess.run(tf.global_variables_initializer())
            for _ in range(10):
                sess.run(step)
            tf.train.Saver().save(sess, "ckpt/model")
    """
    write_project(project, {"train.py": script})
    printed = cloud.submit("--distribute", "--devices", "16")
    assert printed.status == 0, printed.errors
    request = cloud.modelarts.jobs[0].request
    assert request["spec"]["resource"] == {"flavor_id": "modelarts.kat1.8xlarge.public", "node_count": 2}
    assert request["algorithm"]["engine"]["engine_version"] == ENGINE

    refused = cloud.submit("--distribute", "--devices", "4")
    assert refused.status == 2
    assert "modelarts.kat1.2xlarge.public (2)" in refused.errors


def test_own_image_in_a_dedicated_pool(cloud):
    assert cloud.submit("--image", "team/tf:1", "--pool", "pool-7").status == 0
    request = cloud.modelarts.jobs[0].request
    assert request["algorithm"]["engine"]["image_url"] == "team/tf:1"
    assert request["spec"]["resource"]["pool_id"] == "pool-7"


def test_a_terminal_is_asked_before_anything_goes_up(cloud, monkeypatch):
    def decline(question, **options):
        raise click.Abort

    monkeypatch.setattr("npumigrate.cli.submit._has_terminal", lambda: True)
    monkeypatch.setattr(click, "confirm", decline)
    printed = cloud.submit()
    assert (printed.status, cloud.modelarts.jobs, cloud.obs.keys()) == (130, [], [])
    assert "modelarts.kat1.xlarge.public" in printed.errors
    assert cloud.submit("--yes").status == 0


def test_without_the_extra_the_error_gives_the_install_command(cloud, monkeypatch):
    monkeypatch.setitem(sys.modules, "npumigrate.modelarts.service", None)
    printed = cloud.submit()
    assert printed.status == 2
    assert 'pip install "npumigrate[modelarts]"' in printed.errors
    assert cloud.submit("--dry-run").status == 0


@pytest.mark.parametrize("name", ["submit", "job"])
def test_a_folder_named_like_the_command_is_still_migrated(project, name):
    folder = project.rename(project.with_name(name))
    assert command(name, "--inplace", cwd=folder.parent).status == 0
    assert "NpuOptimizer" in (folder / "train.py").read_text()
