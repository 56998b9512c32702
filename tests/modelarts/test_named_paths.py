"""Files and folders that the script's arguments name."""

import json

import pytest
from migrating import write_project

from npumigrate.modelarts.named_paths import CODE_FOLDER, name_in_code

SCRIPT = """
    import argparse
    import tensorflow as tf

    parser = argparse.ArgumentParser()
    parser.add_argument("--input_file", default="data/rows.txt")
    parser.add_argument("--save_dir", default="ckpt")
    parser.add_argument("--weights")
    args = parser.parse_args()
    rows = open(args.input_file).read()
    with tf.Session() as sess:
        tf.train.Saver().save(sess, args.save_dir + "/model")
"""


@pytest.fixture(autouse=True)
def script(project):
    write_project(project, {"train.py": SCRIPT})


def arguments_of(cloud):
    return json.loads(cloud.modelarts.jobs[-1].request["algorithm"]["environments"]["NPUMIGRATE_START"])["arguments"]


def data_of(cloud):
    urls = [word.removeprefix("--data_url=") for word in arguments_of(cloud) if word.startswith("--data_url=")]
    return cloud.obs.files(urls[0].removeprefix(cloud.obs.url(""))) if urls else None


def test_another_data_folder_never_replaces_or_borrows_the_first(cloud, project):
    write_project(project, {"books/rows.txt": "other"})
    cloud.submit()
    assert cloud.submit("--", "--input_file", "books/rows.txt").status == 0
    assert data_of(cloud) == {"rows.txt": b"other"}
    assert cloud.obs.files("p/data/") == {"rows.txt": b"1\n3\n"}

    assert "There is no data" in cloud.submit("--", "--input_file", "boks/rows.txt").errors
    assert "which does not exist" in cloud.submit("--", "--input_file", "books/ros.txt").errors
    assert len(cloud.modelarts.jobs) == 2


@pytest.mark.parametrize("name", ["Downloads/poems.txt", "poems.txt"])
def test_of_a_folder_outside_the_project_only_the_named_file_goes_up(cloud, project, tmp_path, name):
    write_project(tmp_path, {name: "poems", "Downloads/tax.pdf": "private"})
    (tmp_path / ".hg").rmdir()

    assert cloud.submit("--", f"--input_file=../{name}", "--save_dir", f"{tmp_path}/out/").status == 0

    assert data_of(cloud) == {"poems.txt": b"poems"}
    assert b"private" not in cloud.obs.files().values()
    assert arguments_of(cloud)[:3] == [
        f"--input_file={CODE_FOLDER}/{name_in_code(tmp_path / name, project)}",
        "--save_dir",
        f"{CODE_FOLDER}/{name_in_code(tmp_path / 'out', project)}/",
    ]


def test_a_checkpoint_from_elsewhere_goes_with_the_code(cloud, project, tmp_path):
    names = ["base/model.ckpt.index", "base/model.ckpt.data-00000-of-00001"]
    write_project(tmp_path, {**dict.fromkeys(names, "weights"), "base/other.txt": ""})
    assert cloud.submit("--", "--weights", tmp_path / "base/model.ckpt").status == 0
    carried = {name for name in cloud.code() if name.startswith("npumigrate_files/")}
    assert carried == {name_in_code(tmp_path / name, project) for name in names}


@pytest.mark.parametrize("ignored", ["", "*.txt"])
def test_data_beside_the_script_arrives(cloud, project, ignored):
    write_project(project, {"poems.txt": "poems", ".gitignore": ignored})
    assert cloud.submit("--", "--input_file", "poems.txt").status == 0
    assert (data_of(cloud) or cloud.code())["poems.txt"] == b"poems"


def test_the_jobs_own_folders_stay(cloud):
    cloud.obs.put("p/data/rows.txt", b"1")
    words = ["--input_file", "/cache/data/rows.txt", "--save_dir=/cache/out"]
    assert cloud.submit("--", *words).status == 0
    assert arguments_of(cloud)[:3] == words


def test_a_named_key_file_stops_the_job(cloud, tmp_path):
    (tmp_path / "id_rsa").write_text("made up")
    assert (cloud.submit("--", "--weights", tmp_path / "id_rsa").status, cloud.obs.keys()) == (2, [])


def test_fetched_results_do_not_go_up_again(cloud):
    cloud.submit()
    code = cloud.code()
    cloud.obs.put("p/output/samples/1.png", b"picture")
    cloud.run("job", "fetch", "--to", "results")
    cloud.submit()
    assert cloud.code() == code


def test_mistakes_in_a_hurry(cloud):
    assert "go after --" in cloud.submit("--input_file", "a").errors
    assert "Put it before --" in cloud.submit("--", "--dry-run").errors
    assert "a folder of their own" in cloud.submit("--results", cloud.obs.url("p")).errors
    assert "is a file" in cloud.submit("--obs-data", "data/rows.txt=job").errors
    assert cloud.modelarts.jobs == []
    assert "the option --weihgts" in cloud.submit("--detach", "--", "--weihgts=1", "--save=ckpt").errors
    assert "is Pending, and uses the same results folder" in cloud.submit("--detach").errors
