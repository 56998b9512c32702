"""Whether data came from OBS and checkpoints reached it, on the simulator and with installed packages."""

import re
import subprocess

import pytest
from running import real_runtime

pytestmark = pytest.mark.tensorflow

UPLOAD = 'atexit.register(mox.file.copy_parallel, "checkpoints", "obs://bucket/output")  # upload\n'
DOWNLOAD = 'mox.file.copy_parallel("obs://bucket/data", "data")  # download\n'
LAST_LINE = '        saver.save(sess, "checkpoints/model")\n'


@pytest.fixture
def obs(project, tmp_path):
    text = (project.fixtures / "staged.py").read_text()
    (project.folder / "original.py").write_text(re.sub(r".*  # \w+\n", "", text))
    project.add("staged.py", "migrated.py")
    for name, content in (("data/rows.txt", "1 2\n3 4\n"), ("output/model.index", "old")):
        (tmp_path / "obs/bucket" / name).parent.mkdir(parents=True)
        (tmp_path / "obs/bucket" / name).write_text(content)
    return tmp_path / "obs"


def test_data_that_is_only_in_obs_reaches_both_runs_and_the_checkpoint_goes_back(project, obs):
    before = project.contents()

    report = project.compare("--obs-root", obs)

    assert (report["verdict"], report["agreement"], report["findings"]) == ("pass", "identical", [])
    assert report["downloads"] == [{"url": "obs://bucket/data", "local": "data", "assumed": False}]
    assert report["uploads"] == [{"url": "obs://bucket/output", "local": "checkpoints"}]
    assert project.contents() == before


def test_local_data_is_used_without_an_obs_root(project, obs):
    (obs / "bucket/data").rename(project.folder / "data")

    report = project.compare()

    assert (report["verdict"], report["downloads"][0]["assumed"], len(report["uploads"])) == ("pass", True, 1)


@pytest.mark.parametrize(
    ("changes", "steps", "expected"),
    [
        ([(UPLOAD, "")], 20, ("error", "missing-upload")),
        ([(UPLOAD, "")], 4, ("error", "missing-upload")),
        ([('copy_parallel, "checkpoints"', 'copy_parallel, "data"')], 20, ("error", "missing-upload")),
        ([], 2, ("note", "upload-not-exercised")),
        ([(UPLOAD, ""), (LAST_LINE, LAST_LINE + UPLOAD)], 4, ("warning", "upload-not-exercised")),
    ],
    ids=["removed", "removed and stopped early", "wrong folder", "no save", "after the stop"],
)
def test_an_upload_that_did_not_happen(project, obs, changes, steps, expected):
    project.add("staged.py", "migrated.py", *changes)

    report = project.compare("--obs-root", obs, "--steps", steps)

    assert [(found["severity"], found["rule"]) for found in report["findings"]] == [expected]


def test_a_download_after_the_read_fails(project, obs):
    project.copy(obs / "bucket")
    project.add("staged.py", "migrated.py", (DOWNLOAD, ""), ("weight = ", DOWNLOAD + "weight = "))

    assert project.compare("--obs-root", obs).rules() == ["download-too-late"]


@pytest.fixture
def lenet(project):
    project.copy(project.fixtures.parent / "lenet")
    config = project.folder / "config.py"
    config.write_text(config.read_text().replace("MAX_ITER = 300", "MAX_ITER = 2"))


def test_local_folders_serve_as_the_jobs_urls(project, lenet):
    (project.folder / "MNIST_data").rename(project.folder.parent / "inputs")
    before = project.contents()

    report = project.verify("Train.py", "--backend", "cpu", "--", "--data_url", "../inputs", "--train_url=../outputs")

    assert (report["verdict"], report["agreement"], report["findings"]) == ("pass", "identical", [])
    assert {upload["url"] for upload in report["uploads"]} == {str(project.folder.parent / "outputs")}
    assert project.contents() == before


def test_the_job_arguments_are_made_up_for_a_script_that_takes_them(project, lenet):
    report = project.verify("Train.py", "--backend", "cpu")

    assert (report["verdict"], report["findings"]) == ("pass", [])
    assert [copy["local"] for copy in report["downloads"] + report["uploads"]] == ["MNIST_data", "checkpoint"]


def test_the_npu_backend_uses_the_packages_that_its_python_has(project, obs, tmp_path, monkeypatch):
    venv = tmp_path / "venv"
    subprocess.run([real_runtime().python, "-m", "venv", "--without-pip", venv], check=True)
    (site_packages,) = venv.glob("lib/*/site-packages")
    (tensorflow,) = real_runtime().python.parents[1].glob(f"lib/{site_packages.parent.name}/site-packages")
    (site_packages / "tensorflow.pth").write_text(str(tensorflow))
    for package in (project.fixtures / "device").iterdir():
        (site_packages / package.name).symlink_to(package)
    monkeypatch.setenv("DEVICE_OBS", str(obs))
    monkeypatch.setenv("DEVICE_ERROR", "0.001")

    report = project.compare("--python", venv / "bin/python", backend="npu")

    assert (report["verdict"], report["agreement"], report["tolerance"]) == ("pass", "within-tolerance", 0.05), report
    assert report["sessions"][0]["options"] == {"job": "installed"}
    assert (obs / "bucket/output/model.index").read_text() == "old"
    assert (obs / "bucket/output/npumigrate-verify/model.index").exists()

    monkeypatch.setenv("DEVICE_ERROR", "0.2")
    assert project.compare("--python", venv / "bin/python", backend="npu").rules() == ["results-differ"]


def test_the_npu_backend_never_falls_back_on_the_stand_ins(project):
    project.add("original.py")
    project.add_migrated()

    report = project.compare("--python", real_runtime().python, "--steps", 1, backend="npu")

    assert (report["verdict"], report.rules()) == ("inconclusive", ["missing-package"])
    assert "--with" not in report.finding("missing-package")["remedy"]


def test_a_script_that_stages_no_output_is_not_told_to_run_longer(project):
    (project.folder / "data").mkdir()
    (project.folder / "data/rows.txt").write_text("1 2\n")
    reading = ("import os", "import os\nopen('data/rows.txt').read()")
    project.add_migrated(reading, ('os.makedirs("checkpoints", exist_ok=True)', ""), ("saver.save", "print"))

    report = project.verify("migrated.py", "--backend", "cpu", "--steps", 2, "--obs-data", "data=obs://bucket/data")

    assert "uploads no output" in report.finding("upload-not-exercised")["message"]
