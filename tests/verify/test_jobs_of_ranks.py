"""`verify --ranks`."""

import pytest

pytestmark = pytest.mark.tensorflow

STEP = "sess.run(train_op, {"


def verify_job(project, *changes, backend="cpu"):
    project.add("ranks_horovod.py", "original.py")
    project.add("ranks_hccl.py", "migrated.py", *changes)
    return project.compare("--ranks", 2, backend=backend)


def test_hccl_agrees_with_horovod(project):
    report = verify_job(project, backend="simulator")

    assert (report["verdict"], report["agreement"], report["findings"]) == ("pass", "identical", [])


@pytest.mark.parametrize(
    ("change", "rule", "words"),
    [
        (("hooks=hooks, ", ""), "ranks-differ", "before the first step"),
        (("npu_distributed_optimizer_wrapper(", "("), "ranks-differ", "start out equal"),
        (("range(5)", "range(5 + get_npu_rank_id())"), "ranks-hang", "rank 0 has ended"),
        (("hooks=hooks", "hooks=hooks * get_npu_rank_id()"), "ranks-hang", "waits in a broadcast"),
        (
            (STEP, "sess.run([train_op, loss] if step == 3 * get_npu_rank_id() else train_op, {"),
            "ranks-hang",
            "different graph",
        ),
        (("x = tf.", "assert get_npu_rank_id() == 0\nx = tf."), "crash", "on rank 1"),
    ],
)
def test_a_faulty_job_fails(project, change, rule, words):
    project.add("ranks_hccl.py", "migrated.py", change)

    report = project.verify("migrated.py", "--backend", "cpu", "--ranks", 2)

    assert report.rules("error") == [rule]
    assert words in report.finding(rule)["message"]


GATHERING = """\
import tensorflow as tf
import horovod.tensorflow as hvd
hvd.init()
rows = hvd.allgather(tf.layers.dense(tf.ones([4, 3]) + hvd.rank(), 2))
step = hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(0.01)).minimize(tf.reduce_mean(rows**2))
with tf.train.MonitoredTrainingSession(hooks=[hvd.BroadcastGlobalVariablesHook(0)]) as sess:
    sess.run(step)
"""


def test_a_collective_in_a_gradient_is_not_the_scripts_py_func(project):
    (project.folder / "gathering.py").write_text(GATHERING)

    report = project.verify("gathering.py")

    assert (report["verdict"], report.rules("error")) == ("pass", [])


def test_horovod_that_is_left_in_fails(project):
    report = verify_job(project, ("import numpy", "import horovod.tensorflow\nimport numpy"))

    assert report.rules("error") == ["crash"]
    assert "no Horovod" in report.finding("crash")["remedy"]


def test_an_original_for_one_process_is_compared_with_one_rank(project):
    single = [("import horovod.tensorflow as hvd\n", ""), ("hvd.init()", ""), ("hvd.DistributedOptimizer", "")]
    project.add(
        "ranks_horovod.py", "original.py", *single, (" * hvd.size()", ""), ("hvd.BroadcastGlobalVariablesHook(0)", "")
    )
    project.add("ranks_hccl.py", "migrated.py")

    report = project.compare("--ranks", 2)

    assert (report["verdict"], report["agreement"]) == ("pass", "identical")


def test_one_rank_says_what_it_leaves_untried(project):
    project.add("ranks_horovod.py", "original.py")
    project.add("ranks_hccl.py", "migrated.py")

    report = project.compare("--steps", 2)

    assert (report["verdict"], report.rules("note")) == ("pass", ["ranks-not-exercised"])
