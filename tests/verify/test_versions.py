"""Which code is compared with which."""

import subprocess

from npumigrate.settings import Settings
from npumigrate.verify.versions import find_versions

QUICK = ("--backend", "cpu", "--steps", 2)


def commit(message):
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", message]):
        subprocess.run(["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments], check=True)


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
        original = find_versions(script, None, Settings(), switched=False).original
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


def test_an_original_in_another_folder_brings_its_modules_and_data(project):
    reading = [("0.03,", "RATE,"), ("import os", "import os\nfrom rate import RATE\nopen('data/rows.txt')")]
    project.add("original.py", "old/train.py", *reading)
    project.add_migrated(*reading, name="new/train.py")
    project.add("original.py", "old/data/rows.txt")
    (project.folder / "old/rate.py").write_text("RATE = 0.03\n")
    (project.folder / "new/rate.py").write_text("RATE = 0.04\n")

    assert project.verify("new/train.py", "--original", "old/train.py", *QUICK).rules() == ["results-differ"]


def test_without_an_original_the_other_checks_run_and_it_says_so(project):
    project.add_migrated()
    project.add_migrated(("Session(config=config)", "Session()"), name="faulty.py")

    report = project.verify("migrated.py", *QUICK)

    assert (report["verdict"], report["agreement"], report.rules()) == ("pass", "not-compared", ["no-original"])
    assert project.verify("faulty.py", *QUICK).rules("error") == ["session-not-configured"]


def test_a_script_compared_with_itself_is_inconclusive(project):
    project.add_migrated()
    project.add_migrated(("import os", "\nimport os  "), name="original.py")

    report = project.compare("--steps", 2)

    assert (report["verdict"], report["agreement"], report.rules()) == ("inconclusive", "not-compared", ["same-script"])


def test_a_settings_file_does_not_get_a_faulty_migration_repaired(project):
    project.add("original.py")
    project.add_migrated(("Session(config=config)", "Session()"))
    (project.folder / "pyproject.toml").write_text("[tool.npumigrate]\nstatic-batch = true\nsteps = 2\n")

    report = project.compare()

    assert (report["steps"], report.rules()) == (2, ["session-not-configured"])


def test_a_module_runs_with_its_arguments_and_its_sessions_in_other_modules(project):
    project.add("original.py", "package/model.py")
    (project.folder / "package/__init__.py").touch()
    (project.folder / "package/train.py").write_text(
        "import sys\nassert sys.argv[1:] == ['--x', '1']\nfrom . import model\n"
    )

    report = project.verify("-m", "package.train", "--no-obs", *QUICK, "--", "--x", "1")

    assert (report["verdict"], report["agreement"]) == ("pass", "identical")
    assert report["sessions"][0]["file"] == "package/model.py"
