"""`npumigrate run`."""

import pytest
from running import real_runtime

from npumigrate.cli.main import main

pytestmark = pytest.mark.tensorflow

TRAINING = """\
import sys
import moxing as mox
import tensorflow as tf
from npu_bridge.npu_init import *

mox.file.copy_parallel("obs://bucket/in", "data")
print(open("data/rows").read(), sys.argv[1:])
weight = tf.Variable(1.0)
step = tf.train.GradientDescentOptimizer(0.1).minimize(weight * weight)
tf.Session().run(weight.initializer)
with tf.Session(config=npu_config_proto()) as sess:
    sess.run(weight.initializer)
    while True:
        sess.run(step)
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    def command(source, *args):
        (tmp_path / "train.py").write_text(source)
        with pytest.raises(SystemExit) as ended:
            main(["run", "--runtime", real_runtime().kind, "train.py", *args])
        stdout, stderr = capfd.readouterr()
        return ended.value.code, stdout, " ".join(stderr.split())

    monkeypatch.chdir(tmp_path)
    return command


def test_it_says_how_each_session_was_configured(run, tmp_path):
    (tmp_path / "obs/bucket/in").mkdir(parents=True)
    (tmp_path / "obs/bucket/in/rows").write_text("1 2")

    status, stdout, stderr = run(TRAINING, "--obs-root", "obs", "--steps", "3", "--", "--steps", "x")

    assert (status, stdout) == (0, "1 2 ['--steps', 'x']\n")
    for words in (
        "train.py:10 no NpuOptimizer, remapping on",
        "train.py:11 NpuOptimizer, remapping OFF",
        "obs://bucket/in -> data (1 file)",
        "Stopped after 3 training steps",
    ):
        assert words in stderr


@pytest.mark.parametrize(
    ("source", "args", "status", "words"),
    [
        ("raise SystemExit(7)", [], 7, "exited with status 7"),
        ("import absent_module", [], 1, "--with PACKAGE"),
        ("import subprocess, sys; subprocess.run([sys.executable, '-c', '1 / 0'])", [], 0, "ZeroDivisionError"),
        ("open('absent.csv')", [], 1, "The cause is its data"),
        ("import time; time.sleep(600)", ["--timeout", "0.5"], 2, "Ended at the timeout of 0.5 s"),
    ],
)
def test_a_bad_ending_is_passed_on_and_explained(run, source, args, status, words):
    code, _, stderr = run(source, *args)

    assert code == status
    assert words in stderr
