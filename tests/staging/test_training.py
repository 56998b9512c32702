"""Whole migrations, trained on real TensorFlow with their data only in OBS."""

import shutil

import pytest
from migrating import ROOT, command, migrate
from running import run_script

pytestmark = pytest.mark.tensorflow

ESTIMATOR = """
import tensorflow as tf

tf.flags.DEFINE_string("data_dir", "records", "")
tf.flags.DEFINE_string("model_dir", None, "")
FLAGS = tf.flags.FLAGS

def model_fn(features, mode):
    loss = tf.reduce_mean(tf.square(tf.get_variable("weight", initializer=1.0) - features))
    step = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

def lines():
    return tf.data.TextLineDataset(FLAGS.data_dir + "/train.txt").map(tf.strings.to_number).repeat().batch(2)

def main(argv):
    assert len(argv) == 1
    tf.estimator.Estimator(model_fn, FLAGS.model_dir).train(lines, steps=2)

tf.app.run()
"""
KERAS = """
import numpy as np
import tensorflow as tf

values = np.loadtxt("data/train.txt").reshape(-1, 1)
model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=(1,))])
model.compile("sgd", "mse")
model.fit(values, values, verbose=0)
model.save_weights("net.h5")
"""
URLS = ("--data_url=obs://b/in/", "--train_url=obs://b/out/", "--num_gpus=1")


@pytest.fixture
def bucket(tmp_path):
    (tmp_path / "obs/b/in").mkdir(parents=True)
    (tmp_path / "obs/b/in/train.txt").write_text("1\n2\n3\n")
    return tmp_path / "obs/b"


@pytest.mark.parametrize("form", [(), ("--shared-helpers",)])
def test_lenet_with_written_in_urls(tmp_path, bucket, form):
    code = shutil.copytree(ROOT / "fixtures/lenet", tmp_path / "lenet", ignore=shutil.ignore_patterns("checkpoint"))
    shutil.move(code / "MNIST_data", bucket / "MNIST_data")
    (code / "config.py").write_text((code / "config.py").read_text().replace("MAX_ITER = 300", "MAX_ITER = 3"))
    flags = ("--obs-data", "obs://b/MNIST_data/", "--obs-output", "obs://b/ckpt")
    assert command("Train.py", "--inplace", *flags, *form, cwd=code).status == 0
    assert run_script(code / "Train.py", obs_root=bucket.parent).steps == 3
    assert (bucket / "ckpt/variable.ckpt.index").exists()


def test_an_estimator_resumes_on_a_fresh_disk(tmp_path, bucket):
    for job, step in (("first", 2), ("second", 4)):
        run_script(migrate(tmp_path / job, ESTIMATOR).path, *URLS, obs_root=bucket.parent)
        assert (bucket / f"out/model.ckpt-{step}.index").exists()


def test_keras_weights_beside_the_script(tmp_path, bucket):
    run_script(migrate(tmp_path / "code", KERAS).path, *URLS, obs_root=bucket.parent)
    assert [path.name for path in (bucket / "out").iterdir()] == ["net.h5"]
