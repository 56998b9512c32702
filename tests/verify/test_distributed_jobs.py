"""`verify --distribute --ranks`, also on scripts that were converted and then edited by hand."""

import pytest
from migrating import command

pytestmark = pytest.mark.tensorflow

ALL_CHECKS = ["equal-weights", "equal-steps", "different-samples", "one-saver", "same-update"]
PIPELINE = """\
import os
import numpy as np
import tensorflow as tf

data = tf.data.Dataset.from_tensor_slices(np.arange(3000, dtype="float32").reshape(-1, 1) / 3000)
x = data.shuffle(3000).batch(4).repeat().make_one_shot_iterator().get_next()
loss = tf.reduce_sum(tf.square(x * tf.Variable(0.0) - 1))
train_op = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    while True:
        sess.run(train_op)
"""
ESTIMATOR_STRATEGY = """\
import numpy as np
import tensorflow as tf

def model_fn(features, mode):
    loss = tf.losses.mean_squared_error(features, tf.layers.dense(features, 1))
    train_op = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

def input_fn():
    return tf.data.Dataset.from_tensor_slices(np.arange(24, dtype="float32").reshape(-1, 1) / 24).shuffle(9).batch(2)

config = tf.estimator.RunConfig(train_distribute=tf.distribute.MirroredStrategy())
tf.estimator.Estimator(model_fn, "out", config).train(input_fn)
"""
KERAS_STRATEGY = """\
import numpy as np
import tensorflow as tf

x = np.random.RandomState(0).rand(16, 3).astype("float32")
with tf.distribute.MirroredStrategy().scope():
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=(3,))])
    model.compile("sgd", "mse")
model.fit(x, x.sum(1), batch_size=4, verbose=0, shuffle=False)
model.save_weights("weights.h5")
"""


def verify_job(project, switch="--distribute"):
    return project.verify("train.py", switch, "--backend", "cpu", "--ranks", 2, "--steps", 3)


def convert_and_edit(project, *changes):
    script = project.folder / "train.py"
    assert command(".", "--distribute", "--no-obs", "--inplace", cwd=project.folder).status == 0
    text = script.read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    script.write_text(text)


def errors(report):
    return {found["rule"]: found["message"] for found in report["findings"] if found["severity"] == "error"}


def test_a_converted_script_passes_every_check_and_batch_norm_is_reported(project):
    project.add("one_device.py", "train.py")

    report = verify_job(project)

    assert (report["verdict"], report["rank_checks"]) == ("pass", ALL_CHECKS), report["findings"]
    assert "moving_mean" in report.finding("batch-norm")["message"]
    assert "summed-loss" not in report.rules()


def test_each_call_that_is_removed_is_missed(project):
    # TensorFlow's MNIST reader seeds NumPy in this way, and so gets the seed that verify gives to ops.
    project.add("one_device.py", "train.py", ("saver = ", "np.random.seed(tf.get_seed(None)[0])\nsaver = "))
    removed = ("average_gradients", "split_batches", "save_on_first_rank")
    convert_and_edit(project, *((f"\n{name}()", "") for name in removed))

    found = errors(verify_job(project))

    assert list(found) == ["ranks-differ", "same-samples", "several-savers"]
    assert "start out equal" in found["ranks-differ"]


def test_clipping_before_the_average_fails_although_the_ranks_agree(project):
    project.add("one_device.py", "train.py")
    convert_and_edit(
        project,
        ("averaged(tf.gradients(loss, weights))", "tf.gradients(loss, weights)"),
        ("zip(gradients,", "zip(averaged(gradients),"),
    )

    report = verify_job(project)

    assert (list(errors(report)), report["rank_checks"]) == (["update-differs"], ALL_CHECKS[:-1])


def test_a_summed_loss_is_reported_and_the_learning_rate_may_follow_the_ranks(project):
    (project.folder / "train.py").write_text(PIPELINE)
    convert_and_edit(project, ("(0.01)", "(0.01 * int(os.getenv('RANK_SIZE', 1)))"))

    report = verify_job(project)

    assert report["verdict"] == "pass"
    assert report["rank_checks"] == [name for name in ALL_CHECKS if name != "one-saver"]
    assert {"summed-loss", "saver-not-seen"} <= set(report.rules())


def test_faults_show_although_the_weights_start_at_zero_and_the_shuffle_has_no_seed(project):
    (project.folder / "train.py").write_text(PIPELINE)
    convert_and_edit(project, (".apply(shard)", ""), ("\nsplit_batches()", ""), ("\nbroadcast_initial_state()", ""))

    assert list(errors(verify_job(project))) == ["same-samples", "no-broadcast"]


def test_a_shard_after_a_shuffle_without_a_seed_fails(project):
    (project.folder / "train.py").write_text(PIPELINE)
    convert_and_edit(project, (".apply(shard)", ""), (".shuffle(3000)", ".shuffle(3000).apply(shard)"))

    assert list(errors(verify_job(project))) == ["shard-after-shuffle"]


def test_a_program_that_stays_on_one_device_does_not_pass(project):
    project.add("one_device.py", "train.py", ("[None, 3]", "[8, 3]"))

    assert list(errors(verify_job(project))) == ["not-distributed"]


@pytest.mark.parametrize("script", [ESTIMATOR_STRATEGY, KERAS_STRATEGY], ids=["estimator", "keras"])
def test_a_strategy_gets_the_same_checks(project, script):
    (project.folder / "train.py").write_text(script)

    report = verify_job(project, "--npu-strategy")

    assert (errors(report), report["rank_checks"]) == ({}, ALL_CHECKS)
