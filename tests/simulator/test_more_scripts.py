"""Scripts that need more than a plain CPU session: NCHW ops, SciPy, a display, or child processes."""

import os
from pathlib import Path

import pytest
from running import packages_env, run_script, run_source

from npumigrate.execution import events

pytestmark = pytest.mark.tensorflow

FIXTURES = Path(__file__).parents[2] / "fixtures" / "simulator"

SCIPY = """\
import tensorflow as tf

point = tf.Variable([-1.2, 1.0])
loss = 100 * (point[1] - point[0] ** 2) ** 2 + (1 - point[0]) ** 2
optimizer = tf.contrib.opt.ScipyOptimizerInterface(loss, var_to_bounds={point: (-2, 2)})
with tf.Session() as sess:
    sess.run(point.initializer)
    optimizer.minimize(sess)
    print(sess.run(loss))
"""

PLOTS = """\
import matplotlib
matplotlib.use("TkAgg")
import matplotlib.pyplot as plt

plt.plot([1, 2])
plt.pause(1000)
plt.waitforbuttonpress()
plt.show()
plt.savefig("curve.png")
"""


def test_channels_first_ops_compute_what_channels_last_ops_do():
    lines = run_script(FIXTURES / "channels_first.py").stdout.splitlines()

    assert lines == ["named:0", "wrong channels are refused", "a stride over channels is refused"]


def test_a_device_gets_channels_first_ops_as_they_are(tmp_path):
    source = "import tensorflow as tf\nprint(tf.nn.max_pool(tf.ones([1] * 4), 1, 1, 'SAME', 'NCHW').op.type)"

    assert run_source(source, tmp_path, on_device=True).stdout == "MaxPool\n"


def test_scipy_trains_until_the_step_limit_and_the_script_goes_on(tmp_path):
    outcome = run_source(SCIPY, tmp_path, env=packages_env(), cold=True, seeded=True, steps=6, probes={"tracing": {}})

    steps = [run for run in outcome.events(events.RUN) if run["training"]]
    losses = [value["number"] for step in steps for value in step["values"] if value["loss"]]
    assert (outcome.steps, len(losses)) == (6, 6)
    assert float(outcome.stdout) == pytest.approx(losses[-1])
    assert losses[-1] < losses[0]
    assert outcome.events(events.WEIGHTS)[-1]["moved"]["Variable"] > 0


def test_a_plot_is_saved_and_no_window_is_waited_for(tmp_path):
    live = "plt.ion()\nassert not plt.isinteractive()\n"
    outcome = run_source(PLOTS + live, tmp_path, env=packages_env(), cold=True)

    assert [use["where"][1] for use in outcome.events(events.DISPLAY)] == [2, 6, 7, 8]
    assert (tmp_path / "curve.png").exists()


@pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
def test_children_that_crash_are_recorded_and_others_are_not():
    raised, killed, exited = run_script(FIXTURES / "children.py").child_crashes

    assert (raised.command, raised.status, raised.error["type"], raised.where.line) == ("raises", 1, "ValueError", 10)
    assert (killed.command, killed.status, killed.error, killed.where.line) == ("dies", -9, None, 19)
    assert (exited.status, exited.where.line) == (3, 21)
