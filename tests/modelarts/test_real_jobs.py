"""Jobs that really run: the fake ModelArts starts what was uploaded on the simulator."""

import os
import shutil

import pytest
from fake_modelarts import run_on_simulator
from migrating import ROOT, write_project

pytestmark = pytest.mark.tensorflow

COUNTER = """
    import argparse
    import tensorflow as tf
    from 工具.reading import read_step

    parser = argparse.ArgumentParser()
    parser.add_argument("title")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--note")
    parser.add_argument("--fail", action="store_true")
    args = parser.parse_args()

    weight = tf.Variable(0.0)
    step = tf.train.GradientDescentOptimizer(1.0).minimize(-weight * read_step())
    saver = tf.train.Saver()
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        if tf.train.latest_checkpoint("模型 1"):
            saver.restore(sess, tf.train.latest_checkpoint("模型 1"))
        for _ in range(args.steps):
            sess.run(step)
        saver.save(sess, "模型 1/model")
        print(args.title, sess.run(weight), open(args.note).read())
    if args.fail:
        raise ValueError("the last line fails")
"""
READING = """
    def read_step():
        with open("训练 数据/a+b 1%.txt") as file:
            return float(file.read())
"""


@pytest.fixture
def cloud(runtime, cloud, outside_environment, tmp_path, monkeypatch):
    # The job runs while the server answers one request.
    monkeypatch.setattr("npumigrate.modelarts.service.TIMEOUT_SECONDS", 600)
    options = ["--runtime", runtime.kind] if os.environ.get("NPUMIGRATE_TEST_RUNTIME") else []
    cloud.modelarts.advance = lambda job: run_on_simulator(job, cloud.obs, tmp_path, outside_environment, *options)
    return cloud


def test_lenet_goes_from_unmigrated_source_to_fetched_checkpoints(cloud, project):
    shutil.rmtree(project / "data")
    (project / "train.py").unlink()
    shutil.copytree(ROOT / "fixtures" / "lenet", project, dirs_exist_ok=True)
    with (project / "config.py").open("a") as config:
        config.write("MAX_ITER = 2\n")
    before = {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}

    submitted = cloud.submit(script="Train.py")

    assert submitted.status == 0, submitted.text + submitted.errors
    assert "test accuracy" in submitted.text
    assert {path: path.read_bytes() for path in project.rglob("*") if path.is_file()} == before
    assert b"NpuOptimizer" in cloud.code()["Train.py"]
    assert not any(name.startswith("MNIST_data") for name in cloud.code())
    assert cloud.run("job", "fetch", "--to", "got").status == 0
    assert {"checkpoint", "variable.ckpt.index"} <= set(os.listdir(project / "got"))


def test_a_failed_job_keeps_its_results_and_the_next_one_resumes(cloud, project, tmp_path):
    shutil.rmtree(project / "data")
    write_project(project, {"train.py": COUNTER, "工具/reading.py": READING, "训练 数据/a+b 1%.txt": "2"})
    title = "第 1 次; $HOME 'x'"

    (tmp_path / "note.txt").write_text("from outside")
    words = ["--", title, "--note", tmp_path / "note.txt"]

    first = cloud.submit(*words, "--steps", "3", "--fail")
    assert first.status == 1
    assert f"{title} 6.0 from outside" in first.text
    assert "ValueError: the last line fails" in first.text
    assert "p/data/a+b 1%.txt" in cloud.obs.uploaded()

    second = cloud.submit(*words, "--steps", "2")
    assert second.status == 0, second.text + second.errors
    assert f"{title} 10.0" in second.text
    assert cloud.obs.uploaded() == []
    assert f"checkpoints -> {cloud.obs.url('p/output')} (4 files)" in second.text
    assert ".obs-staging" not in second.text
