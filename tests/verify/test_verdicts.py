"""Runs that must not pass, and runs that must not fail."""

import socket

import pytest

from npumigrate.verify.checks.precision import steps_until_drift

OPTIMIZER = "optimizer = tf.train.AdamOptimizer(0.03, epsilon=1e-16)"
MINIMIZE = "optimizer.minimize(loss)"
WARM_UP = (
    (OPTIMIZER, "step = tf.train.get_or_create_global_step()\nrate = 1e-6 * tf.cast(step, tf.float32)\n" + OPTIMIZER),
    ("0.03", "rate"),
    (MINIMIZE, "optimizer.minimize(loss, global_step=step)"),
)


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("change", "tolerance", "expected"),
    [
        ((", global_step=step", ""), 1000, ["no-learning"]),
        (("global_step=step", "global_step=step, var_list=[first, second]"), 0.01, []),
        (
            ("relu(tf.matmul(x, first))", "relu(tf.matmul(x, tf.stop_gradient(first) + 0 * first))"),
            9,
            ["results-differ"],
        ),
        (("1e-6", "2e-6"), 0.01, ["results-differ"]),
        (("1e-6", "1.01e-6"), 0.01, []),
    ],
    ids=["rate stays zero", "same", "one layer frozen", "twice the rate", "nearly the same rate"],
)
def test_under_a_tolerance_weights_are_judged_by_how_they_moved(project, change, tolerance, expected):
    project.add("original.py", None, *WARM_UP)
    project.add_migrated(*WARM_UP, change)

    assert project.compare("--tolerance", tolerance, "--steps", 6).rules() == expected


@pytest.mark.tensorflow
def test_two_runs_that_both_learn_nothing_prove_nothing(project):
    project.add("original.py", None, ("0.03", "0.0"))
    project.add_migrated(("0.03", "0.0"))

    report = project.compare("--steps", 3)

    assert (report["verdict"], report.rules()) == ("inconclusive", ["no-learning"])


@pytest.mark.parametrize(
    ("gaps", "expected"),
    [
        ([0, 0.015, 0.03, 0.045, 0.06], 5),
        ([-0.003 * step for step in range(20)], 15),
        ([1e-5 * 2**step for step in range(16)], None),
        ([0, 0.0015, 0.0125, 0.022, 0.052], None),
        ([0, 0.01, -0.02, 0.06, 0.1], None),
        ([0, 0.001, 0.001, 0.002, 0.002], None),
        ([0] * 5, None),
    ],
    ids=["fast", "slow", "grows from a rounding error", "sensitive net", "changes sides", "small", "none"],
)
def test_a_drift_starts_early_and_stays_on_one_side(gaps, expected):
    assert steps_until_drift([1.0] * len(gaps), [1.0 + gap for gap in gaps]) == expected


@pytest.mark.tensorflow
def test_gradients_that_fp16_rounds_up_make_the_loss_drift(project):
    # Each gradient is 4e-8, and the nearest fp16 number is 6e-8.
    (project.folder / "train.py").write_text(
        "import tensorflow as tf\n"
        "weight = tf.Variable([[0.0]])\n"
        "loss = 4e-8 * tf.reduce_sum(tf.matmul([[1.0]], weight) + 1)\n"
        "train_op = tf.train.GradientDescentOptimizer(1e6).minimize(loss)\n"
        "sess = tf.Session()\n"
        "sess.run(weight.initializer)\n"
        "for _ in range(9):\n"
        "    sess.run(train_op)\n"
    )

    assert "--loss-scale" in project.verify("train.py", "--steps", 6).finding("fp16-drift")["remedy"]
    assert "fp16-drift" not in project.verify("train.py", "--steps", 6, "--loss-scale", 1024).rules()


@pytest.mark.tensorflow
@pytest.mark.parametrize(("rate", "is_sensitive"), [(0.01, False), (0.48, True)])
def test_a_large_fp16_gap_that_is_no_drift_is_explained(project, rate, is_sensitive):
    # With the large rate, this descent is chaotic.
    (project.folder / "train.py").write_text(
        "import tensorflow as tf\n"
        "weight = tf.Variable([[0.3]])\n"
        "loss = tf.reduce_sum(1 + tf.sin(4 * tf.matmul([[1.0]], weight)))\n"
        f"train_op = tf.train.GradientDescentOptimizer({rate}).minimize(loss)\n"
        "sess = tf.Session()\n"
        "sess.run(weight.initializer)\n"
        "for _ in range(30):\n"
        "    sess.run(train_op)\n"
    )

    status, stdout, _ = project.command("train.py")

    assert (status, "No steady drift was found" in " ".join(stdout.split())) == (0, is_sensitive)


@pytest.mark.tensorflow
def test_a_session_with_an_ignore_comment_does_not_fail(project):
    host = "host = tf.Session(  # npumigrate: ignore[session]\n    '',\n)\nhost.run(tf.constant(1))\nsaver = "
    project.add("original.py", None, ("saver = ", host))

    report = project.verify("original.py", "--backend", "cpu", "--steps", 1)

    assert report["verdict"] == "pass"
    assert "r1.9.0" in report.finding("session-ignored")["message"]


@pytest.mark.tensorflow
def test_runs_that_need_the_same_port_take_turns(project):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    binding = f"import os, socket, time\nheld = socket.socket()\nheld.bind(('127.0.0.1', {port}))\ntime.sleep(0.5)"
    project.add("original.py", None, ("import os", binding))

    report = project.verify("original.py", "--steps", 2)

    assert (report["verdict"], report["agreement"]) == ("pass", "identical")
    assert "runs-took-turns" in report.rules("note")
    assert report["losses"]["rounded"]


@pytest.mark.tensorflow
def test_one_device_has_no_rank_id(project, monkeypatch):
    monkeypatch.delenv("RANK_ID", raising=False)
    project.add("original.py")
    project.add_migrated(("import os", "import os\nrank = int(os.getenv('RANK_ID'))"))

    assert project.compare("--steps", 1).rules("error") == ["crash"]


@pytest.mark.tensorflow
def test_advice_does_not_repeat_the_tolerance(project):
    from_the_clock = ("import numpy as np", "import numpy as np, time\nnp.random.seed(time.time_ns() % 2**32)")
    project.add("original.py", None, from_the_clock)
    project.add_migrated(from_the_clock)

    report = project.compare("--steps", 2, "--tolerance", 1e-6)

    assert "--tolerance" not in report.finding("not-reproducible")["remedy"]


@pytest.mark.tensorflow
def test_a_child_process_that_crashes_fails_the_run(project):
    child = "import os, multiprocessing\nworker = multiprocessing.Process(target=int, args=('{}',))\n"
    child += "worker.start()\nworker.join()"
    project.add("original.py", None, ("import os", child.format("1")))
    project.add_migrated(("import os", child.format("one")))

    report = project.compare("--steps", 1)

    assert report.rules("error") == ["child-crash"]
    assert report.finding("child-crash")["output"].startswith("ValueError")
