"""The hccl and Horovod stand-ins, with real processes."""

import pytest
from running import run_ranks

pytestmark = pytest.mark.tensorflow

COLLECTIVES = """\
import tensorflow as tf
import horovod.tensorflow as hvd
from npu_bridge.npu_init import *

hvd.init()
init_resource()
mine = tf.constant([1.0 + get_npu_rank_id()])
weight = tf.Variable(mine)
step = npu_distributed_optimizer_wrapper(tf.train.GradientDescentOptimizer(1)).minimize(weight * mine)
sess = tf.Session()
sess.run(weight.initializer)
reduced = [hccl_ops.allreduce(mine, "sum"), hvd.allreduce(mine)]
for tensor in reduced + [hccl_ops.allgather(mine, 3)] + hccl_ops.broadcast([mine], 1):
    print(sess.run(tensor).tolist())
sess.run(hvd.broadcast_global_variables(2))
sess.run(step)
print(sess.run(weight).tolist())
"""


def test_three_ranks_reduce_gather_and_broadcast(tmp_path):
    (tmp_path / "main.py").write_text(COLLECTIVES)

    outcomes = run_ranks(tmp_path / "main.py", ranks=3, horovod=True)

    assert [outcome.stdout for outcome in outcomes] == ["[6.0]\n[2.0]\n[1.0, 2.0, 3.0]\n[2.0]\n[1.0]\n"] * 3
