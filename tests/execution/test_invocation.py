"""The folder in which a script runs."""

import pytest

from npumigrate.execution.invocation import find_invocation


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "project"
    (folder / "data").mkdir(parents=True)
    (folder / "train.py").touch()
    return folder


def test_a_script_runs_beside_the_data_that_any_neighbour_names(folder):
    for number in range(100):
        (folder / f"a_{number}.py").touch()
    (folder / "settings.py").write_text("DATA = 'data'\n")

    assert find_invocation(["project/train.py"], None, None).cwd == folder


def test_a_path_in_a_comment_does_not_change_the_folder(folder):
    (folder / "train.py").write_text("# open('data')\n")

    assert find_invocation(["project/train.py"], None, None).cwd == folder.parent
