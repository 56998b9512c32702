"""The simulator records what a script does, and the warm interpreter behaves like a fresh one."""

import pytest
from running import run_source

pytestmark = pytest.mark.tensorflow

CONFIGURED_AND_NOT = """\
import atexit, os, sys
import tensorflow as tf
from npu_bridge.npu_init import *

atexit.register(print, "at exit")
config = npu_config_proto()
config.graph_options.rewrite_options.custom_optimizers[0].parameter_map["precision_mode"].s = b"force_fp16"
print(tf.Session(config=config).run(tf.constant(3.0)), sys.argv[1:], os.environ["GREETING"], __name__)
tf.Session()
raise ValueError("the end")
"""

UNSEEDED = """\
import random, sys
import numpy as np
import tensorflow as tf

for _ in sys.argv[1:]:
    tf.constant(0)
print(tf.Session().run(tf.random_normal([2])), random.random(), random.Random().random())
print(np.random.rand(), np.random.RandomState().rand(), np.random.default_rng().random())
np.random.seed(None)
print(np.random.rand())
"""


@pytest.mark.parametrize("cold", [False, True])
def test_sessions_output_and_error_are_recorded(tmp_path, cold):
    outcome = run_source(CONFIGURED_AND_NOT, tmp_path, "--a", env={"GREETING": "你好"}, check=False, cold=cold)

    assert (outcome.status, outcome.stdout) == (1, "3.0 ['--a'] 你好 __main__\nat exit\n")
    configured, plain = outcome.sessions
    assert (configured.on_npu, configured.ran, configured.options) == (
        True,
        True,
        {"precision_mode": "force_fp16"},
    )
    assert (plain.optimizers, plain.remapping, plain.ran, plain.where.line) == ([], "DEFAULT", False, 9)
    assert (outcome.error["type"], outcome.error["where"]) == ("ValueError", [str(tmp_path / "main.py"), 10])


def test_seeding_survives_an_added_op(tmp_path):
    first, second = (run_source(UNSEEDED, tmp_path, *args, seeded=True).stdout for args in ((), ("more",)))

    assert first == second
    assert run_source(UNSEEDED, tmp_path).stdout != run_source(UNSEEDED, tmp_path).stdout
