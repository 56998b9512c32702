"""The fp16 forecast, and the findings from a run's real graph."""

import re

import pytest

pytestmark = pytest.mark.tensorflow

OVERFLOWING = ("1.0, 0.3, 1.0", "255.0, 10.0, 1.0")
VANISHING = ("1.0, 0.3, 1.0", "1.0, 0.3, 1e-7")


def scaled_by(manager):
    return "optimizer.minimize", f"NPULossScaleOptimizer(optimizer, {manager}).minimize"


def add_scaled(project, manager, *changes):
    project.add("original.py", None, *changes)
    project.add_migrated(*changes, scaled_by(manager), ("import os", "from npu_bridge.npu_init import *"))


def test_a_net_that_overflows_fails_and_the_tensor_is_named(project):
    lines = project.add("original.py", None, OVERFLOWING).read_text().splitlines()

    report = project.verify("original.py", "--no-obs", "--steps", 3)

    assert (report["agreement"], report.rules()) == ("identical", ["fp16-nan", "fp16-overflow"])
    assert "MatMul_1:0" in report.finding("fp16-overflow")["message"]
    assert lines[report.finding("fp16-overflow")["line"] - 1].startswith("logits =")
    assert report["losses"]["rounded"]["loss"][-1] is None


def test_a_gradient_that_overflows_without_a_loss_scale_gets_advice_that_applies(project):
    (project.folder / "train.py").write_text(
        "import tensorflow as tf\n"
        "weight = tf.Variable([[0.0]])\n"
        "loss = 1000 * tf.reduce_sum(tf.matmul([[100.0]], weight))\n"
        "train_op = tf.train.GradientDescentOptimizer(1e-9).minimize(loss)\n"
        "sess = tf.Session()\n"
        "sess.run(tf.global_variables_initializer())\n"
        "sess.run(train_op)\n"
    )

    remedy = project.verify("train.py", "--no-obs").finding("fp16-overflow")["remedy"]

    assert remedy.startswith("Normalise the input") and "force_fp32" in remedy


def test_the_same_net_passes_in_a_mode_that_keeps_fp32(project):
    project.add("original.py", None, OVERFLOWING)
    project.add_migrated(OVERFLOWING, ("sess = ", 'entry.parameter_map["precision_mode"].s = b"force_fp32"\nsess = '))

    report = project.compare("--steps", 3, backend="simulator")

    assert (report["verdict"], report["precision_mode"], report["losses"]["rounded"]) == ("pass", "force_fp32", None)


def test_a_net_whose_gradients_vanish_fails(project):
    project.add("original.py", None, VANISHING)

    report = project.verify("original.py")

    assert (report.rules("error"), report.rules("warning")) == (["fp16-vanishing"], ["fp16-stall"])
    assert "--loss-scale" in report.finding("fp16-vanishing")["remedy"]


def test_large_gradients_in_later_steps_do_not_hide_that_the_first_ones_vanish(project):
    growing = ("* LOSS_FACTOR", "* tf.where(step < 12, 1e-7, 1.0)")
    counted = ("x = tf.placeholder", "step = tf.train.create_global_step()\nx = tf.placeholder")
    project.add("original.py", None, growing, counted, ("minimize(loss)", "minimize(loss, step)"))

    report = project.verify("original.py")

    assert "to zero in the first 10 steps" in report.finding("fp16-vanishing")["message"]


def test_a_gradient_that_is_lost_on_one_path_of_two_only_warns(project):
    side_path = "hidden += tf.matmul(hidden, tf.Variable(tf.fill([16, 16], 1e-7)))\nlogits = "
    project.add("original.py", None, ("logits = ", side_path))

    report = project.verify("original.py", "--no-obs", "--steps", 1)

    assert (report["verdict"], report.rules()) == ("pass", ["fp16-underflow"])


def test_loss_scaling_rescues_it(project):
    add_scaled(project, "FixedLossScaleManager(32768)", VANISHING)

    report = project.compare(backend="simulator")

    assert (report["verdict"], report["findings"]) == ("pass", [])
    rounded = report["losses"]["rounded"]["loss"]
    assert rounded[-1] < rounded[0] / 2


@pytest.mark.parametrize("scale", ["32768", "dynamic"])
def test_the_loss_scale_switch_rescues_it(project, scale):
    project.add("original.py", None, VANISHING)

    report = project.verify("original.py", "--loss-scale", scale, "--precision", "allow_mix_precision")

    assert (report["verdict"], report.rules("warning")) == ("pass", [])
    assert report["sessions"][0]["options"] == {"precision_mode": "allow_mix_precision"}


def test_a_dynamic_scale_may_overflow_while_it_comes_down(project):
    add_scaled(project, "ExponentialUpdateLossScaleManager(2**24, 1000, 1, decr_ratio=0.5)")

    report = project.compare(backend="simulator")

    assert (report["verdict"], report.rules(), report.rules("note")) == ("pass", *[["loss-scale-skips"]] * 2)


def test_a_fixed_scale_that_skips_every_step_fails(project):
    add_scaled(project, "FixedLossScaleManager(2**30)")

    assert project.compare("--steps", 3, backend="simulator").rules("error") == ["loss-scale-skips"]


def test_what_is_slow_on_an_npu_warns_at_the_users_own_line(project):
    lines = project.add("slow_on_npu.py").read_text().splitlines()
    marked = {(match[1], number) for number, line in enumerate(lines, 1) if (match := re.search(r"# ([\w-]+)$", line))}

    report = project.verify("slow_on_npu.py", "--select", "session,npu-import")

    assert report["verdict"] == "pass"
    assert {(found["rule"], found["line"]) for found in report["findings"]} == marked
    assert all(found["remedy"] for found in report["findings"])
    # The only matrix product is inside the loop.
    assert report["losses"]["rounded"] != report["losses"]["migrated"]


def test_threads_that_share_a_session_do_not_deadlock_the_rounded_run(project):
    threads = """\
import sys, threading
sys.setswitchinterval(1e-5)
def read_all(tensors):
    for tensor in tensors:
        sess.run(tensor.op)
readers = [threading.Thread(target=read_all, args=([first + n for n in range(30)],)) for _ in range(4)]
[reader.start() for reader in readers]
[reader.join() for reader in readers]
for epoch"""
    project.add("original.py", None, ("for epoch", threads))

    assert project.verify("original.py", "--steps", 2, "--timeout", 120)["verdict"] == "pass"


def test_a_script_that_samples_very_often_gets_a_shorter_rounded_run(project):
    low_limits = "from npumigrate.simulator.probes import rounding\nrounding._MOST_OTHER_VALUES = 1000\nimport os"
    sampling = "        [sess.run(logits, {x: features}) for _ in range(400)]\nprint("
    project.add("original.py", None, ("import os", low_limits), ("print(", sampling))

    report = project.verify("original.py", "--steps", 5)

    assert (report["verdict"], report["steps"], len(report["losses"]["rounded"]["loss"])) == ("pass", 5, 3)
    assert "after step 3" in report.finding("fp16-cut-short")["message"]
