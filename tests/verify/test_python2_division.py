"""The reference of a Python 2 program divides as Python 2 does, and `verify` names the lines where that mattered."""

import subprocess

import pytest
from migrating import command

pytestmark = pytest.mark.tensorflow

SCRIPT = """\
import math
import tensorflow as tf

sizes = {"rate": 7, "shown": 9, "even": 8}
rate = RATE
print "shown", sizes["shown"] / 2, sizes["even"] / 2, int(sizes["rate"] / 2), 7 / 2
assert math.ceil(sizes["rate"] * 0.3) / 2 == 1.5
loss = tf.reduce_mean(tf.square(tf.layers.dense(tf.constant([[1.0, 2.0]]), 1) - 1.0)) / 2
train = tf.train.GradientDescentOptimizer(rate * 0.01).minimize(loss)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in xrange(3):
        sess.run([train, loss])
"""


def named_lines(report):
    found = [finding for finding in report["findings"] if finding["rule"] == "python2-division"]
    return sorted((finding["line"], finding["severity"]) for finding in found)


def test_a_division_that_does_not_reach_the_training_is_a_warning(project):
    (project.folder / "main.py").write_text(SCRIPT.replace("RATE", "3"))
    report = project.verify("main.py", "--backend", "cpu")
    assert report["verdict"] == "pass" and named_lines(report) == [(6, "warning")]


@pytest.mark.parametrize(
    "rate", ['sizes["rate"] / 2', 'sizes["rate"]; rate /= 2', 'sizes; rate["rate"] /= 2; rate = rate["rate"]']
)
def test_a_division_that_changes_the_training_fails(rate, project):
    (project.folder / "main.py").write_text(SCRIPT.replace("RATE", rate).replace("assert ", ""))
    report = project.verify("main.py", "--backend", "cpu")
    assert report["verdict"] == "fail" and (5, "error") in named_lines(report)


def test_a_division_inside_int_is_not_blamed_for_a_failure(project):
    script = SCRIPT.replace("RATE", 'sizes["rate"] / 2').replace('sizes["shown"] / 2, sizes["even"] / 2, ', "")
    (project.folder / "main.py").write_text(script)
    report = project.verify("main.py", "--backend", "cpu")
    assert report["verdict"] == "fail" and named_lines(report) == [(5, "error")]


def test_with_the_original_in_git(project):
    script = project.folder / "main.py"
    script.write_text(SCRIPT.replace("RATE", 'sizes["rate"] / 2'))
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Python 2"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    assert command("main.py", "--inplace").status == 0
    line = script.read_text().splitlines().index('rate = sizes["rate"] / 2') + 1
    report = project.verify("main.py", "--backend", "cpu")
    assert report["verdict"] == "fail" and (line, "error") in named_lines(report)

    script.write_text(script.read_text().replace('"] / 2', '"] // 2'))
    report = project.verify("main.py", "--backend", "cpu")
    assert report["verdict"] == "pass" and named_lines(report) == []
