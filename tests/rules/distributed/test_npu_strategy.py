"""--npu-strategy on two ranks, which start from different weights and see different samples."""

import pytest
from migrating import migrate
from running import run_ranks

pytestmark = pytest.mark.tensorflow

HEAD = """
import os
import numpy as np
import tensorflow as tf

rank = int(os.environ["RANK_ID"])
x = np.float32([[1.0 + rank]])
strategy = tf.distribute.MirroredStrategy()
"""
ESTIMATOR = """
def model_fn(features, mode):
    loss = tf.losses.mean_squared_error(features * 0, features * tf.get_variable("w", initializer=1.0 + rank))
    train_op = tf.train.GradientDescentOptimizer(0.125).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

hooks = (tf.train.StopAtStepHook(1),)
estimator = tf.estimator.Estimator(model_fn, config=tf.estimator.RunConfig(train_distribute=strategy))
estimator.train(lambda: tf.data.Dataset.from_tensors(x).repeat(3), hooks)
print(estimator.get_variable_value("w"), len(hooks))
"""
KERAS = """
with strategy.scope():
    start = tf.keras.initializers.Constant(1.0 + rank)
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, None, False, start, input_shape=(1,))])
    model.compile(tf.keras.optimizers.SGD(0.125), "mse")
callbacks = [tf.keras.callbacks.TerminateOnNaN()]
model.fit(np.tile(x, (2, 1)), np.zeros((2, 1), "f"), batch_size=2, verbose=0, callbacks=callbacks)
print(model.get_weights()[0].item(), len(callbacks))
"""


@pytest.mark.parametrize("training", [ESTIMATOR, KERAS], ids=["estimator", "keras"])
def test_one_step_follows_the_mean_gradient_from_the_weight_of_rank_0(training, tmp_path):
    outcomes = run_ranks(migrate(tmp_path, HEAD + training, npu_strategy=True).path)

    # The gradients of (w * x) ** 2 at w = 1 are 2 and 8, and 1 - 0.125 * 5 is 0.375.
    assert [outcome.stdout for outcome in outcomes] == ["0.375 1\n"] * 2
    assert all(session.on_npu for session in outcomes[0].sessions if session.ran)


def test_each_rank_reads_its_own_shard_and_one_saves(tmp_path):
    rows = "tf.data.Dataset.from_tensor_slices(np.float32([[1], [2]])).batch(1)"
    training = ESTIMATOR.replace("tf.data.Dataset.from_tensors(x).repeat(3)", rows)
    training = training.replace("Estimator(model_fn,", "Estimator(model_fn, 'out',")

    outcomes = run_ranks(migrate(tmp_path, HEAD + training, npu_strategy=True).path)

    assert [outcome.stdout for outcome in outcomes] == ["0.375 1\n"] * 2
    assert len(list(tmp_path.glob("out/events*"))) == 1
