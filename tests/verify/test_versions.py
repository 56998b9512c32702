"""Which code is compared with which."""

import subprocess

import pytest

from npumigrate.settings import Settings
from npumigrate.verify.versions import find_versions

QUICK = ("--backend", "cpu", "--steps", 2)


def commit(message):
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", message]):
        subprocess.run(["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments], check=True)


@pytest.mark.tensorflow
def test_lenet_is_migrated_in_a_scratch_copy_and_passes(project, monkeypatch):
    project.copy(project.fixtures.parent / "lenet")
    monkeypatch.chdir(project.folder.parent)
    before = project.contents()

    report = project.verify(project.folder / "Train.py", "--steps", 5)

    assert (report["verdict"], report["agreement"], report.rules("warning")) == ("pass", "identical", [])
    assert report["original"]["import_fixes"] == [f"{project.folder.name}/Train.py"]
    (session,) = report["sessions"]
    assert "tf.Session()" in (project.folder / "Train.py").read_text().splitlines()[session["line"] - 1]
    assert project.contents() == before


@pytest.mark.tensorflow
def test_the_newest_unmigrated_commit_is_the_reference_with_its_own_modules(project):
    from_module = [("0.03,", "RATE,"), ("import os", "import os\nfrom rate import RATE")]
    for rate in ("0.5", "0.03"):
        (project.folder / "rate.py").write_text(f"RATE = {rate}\n")
        project.add("original.py", "train.py", *from_module)
        commit(f"Train at {rate}")
    project.add_migrated(*from_module, name="train.py")
    commit("Migrate")

    report = project.verify("train.py", *QUICK)
    (project.folder / "rate.py").write_text("RATE = 0.04\n")

    assert (report["verdict"], report["agreement"], report["original"]["kind"]) == ("pass", "identical", "git")
    assert project.verify("train.py", *QUICK).rules() == ["results-differ"]


def test_the_original_is_followed_through_renames(project):
    def original_of(script):
        original = find_versions(script, None, Settings(), switches=()).original
        return original and original.files[script]

    first = project.add("original.py", "first.py")
    content = first.read_bytes()
    commit("Train")
    first.unlink()
    staging = ("import os", "import os\n" + "".join(f"step_{number} = {number}\n" for number in range(300)))
    second = project.add_migrated(staging, name="second.py")
    stranger = project.folder / "stranger.py"
    stranger.write_text("import npu_bridge\nimport os\n")
    assert (original_of(second), original_of(stranger)) == (content, None)
    commit("Migrate")
    assert (original_of(second), original_of(stranger)) == (content, None)
    assert original_of(second.rename(project.folder / "third.py")) == content


def versions_of(script, original=None):
    return find_versions(script, original, Settings(), switches=())


def test_finding_an_uncommitted_rename_leaves_the_repository_as_it_is(project):
    project.add("original.py", "first.py")
    commit("Train")
    (project.folder / "first.py").unlink()
    script = project.add_migrated(name="second.py")
    before = project.contents()

    assert versions_of(script).original.kind == "git"
    assert project.contents() == before


def test_a_deleted_file_that_shares_only_its_imports_is_not_the_original(project):
    imports = "import os\nimport numpy as np\nimport tensorflow as tf\n"
    other = project.folder / "other.py"
    other.write_text(imports + "".join(f"print({number})\n" for number in range(20)))
    commit("Add another script")
    other.unlink()

    assert versions_of(project.add_migrated()).original is None


def test_a_commit_that_cannot_be_parsed_is_not_the_original(project):
    content = project.add("original.py", "train.py").read_bytes()
    commit("Train")
    project.add_migrated(("import os", "import os\n<<<<<<< HEAD"), name="train.py")
    commit("Merge badly")
    script = project.add_migrated(name="train.py")

    assert versions_of(script).original.files[script] == content


@pytest.mark.parametrize("text", ['"""Later:\nimport npu_bridge\n"""', 'NAME = "NpuOptimizer"'])
def test_a_string_does_not_make_a_script_migrated(project, text):
    script = project.add("original.py", None, ("import os", f"import os\n{text}"))

    assert versions_of(script).original.kind == "script"


@pytest.mark.tensorflow
def test_an_original_in_another_folder_brings_its_modules_and_data(project):
    reading = [("0.03,", "RATE,"), ("import os", "import os\nfrom rate import RATE\nopen('data/rows.txt')")]
    project.add("original.py", "old/train.py", *reading)
    project.add_migrated(*reading, name="new/train.py")
    project.add("original.py", "old/data/rows.txt")
    (project.folder / "old/rate.py").write_text("RATE = 0.03\n")
    (project.folder / "new/rate.py").write_text("RATE = 0.04\n")

    assert project.verify("new/train.py", "--original", "old/train.py", *QUICK).rules() == ["results-differ"]


@pytest.mark.tensorflow
def test_without_an_original_the_other_checks_run_and_it_says_so(project):
    project.add_migrated()
    project.add_migrated(("Session(config=config)", "Session()"), name="faulty.py")

    report = project.verify("migrated.py", *QUICK)

    assert (report["verdict"], report["agreement"], report.rules()) == ("pass", "not-compared", ["no-original"])
    assert project.verify("faulty.py", *QUICK).rules("error") == ["session-not-configured"]


@pytest.mark.tensorflow
def test_a_script_compared_with_itself_is_inconclusive(project):
    project.add_migrated()
    project.add_migrated(("import os", "\nimport os  "), name="original.py")

    report = project.compare("--steps", 2)

    assert (report["verdict"], report["agreement"], report.rules()) == ("inconclusive", "not-compared", ["same-script"])


@pytest.mark.tensorflow
def test_a_settings_file_does_not_get_a_faulty_migration_repaired(project):
    project.add("original.py")
    project.add_migrated(("Session(config=config)", "Session()"))
    (project.folder / "pyproject.toml").write_text("[tool.npumigrate]\nstatic-batch = true\nsteps = 2\n")

    report = project.compare()

    assert (report["steps"], report.rules()) == (2, ["session-not-configured"])


@pytest.mark.tensorflow
def test_a_module_runs_with_its_arguments_and_its_sessions_in_other_modules(project):
    project.add("original.py", "package/model.py")
    (project.folder / "package/__init__.py").touch()
    (project.folder / "package/train.py").write_text(
        "import sys\nassert sys.argv[1:] == ['--x', '1']\nfrom . import model\n"
    )

    report = project.verify("-m", "package.train", *QUICK, "--", "--x", "1")

    assert (report["verdict"], report["agreement"]) == ("pass", "identical")
    assert report["sessions"][0]["file"] == "package/model.py"
