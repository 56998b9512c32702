"""What HCCL refuses on a device: the stand-ins refuse it too, and converted Horovod code stays clear of it."""

import pytest
from migrating import migrate
from running import run_ranks

HEAD = "import numpy as np\nimport tensorflow as tf\nimport horovod.tensorflow as hvd\nhvd.init()\n"
REFUSED = """\
import tensorflow as tf
from npu_bridge.npu_init import *

def attempt(action):
    try:
        action()
        print("accepted")
    except Exception as error:
        print(type(error).__name__)

init_resource()
x = tf.ones([1 + get_npu_rank_id()])
attempt(lambda: npu_allreduce(tf.constant(1, tf.float64)))
attempt(lambda: hccl_ops.allreduce(tf.Variable(1.0), "sum"))
attempt(lambda: tf.gradients(hccl_ops.allgather(x, 2), x))
with tf.Session() as sess:
    attempt(lambda: sess.run(hccl_ops.allgather(x, 2)))
    attempt(get_local_rank_size)
attempt(get_local_rank_size)
attempt(get_npu_rank_size)
"""
ALL_AT_ONCE = """
table, scale = tf.Variable(tf.ones([5, 2])), tf.Variable(np.float64(2))
ids = tf.placeholder(tf.int32, [None])
own = tf.reduce_sum(tf.nn.embedding_lookup(table, ids), 0, keepdims=True) * tf.to_float(scale)
loss = tf.reduce_sum(own * hvd.allgather(own))
train = hvd.DistributedOptimizer(tf.train.MomentumOptimizer(0.125, 0.5)).minimize(loss)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    sess.run(train, {ids: [[1], [2, 3, 3]][hvd.rank()]})
    sess.run(train, {ids: [[4, 1], [4]][hvd.rank()]})
    print(sess.run(table).tolist(), round(sess.run(hvd.allreduce(scale)), 2))
print(hvd.local_size(), hvd.cross_rank(), hvd.cross_size())
"""
OPTION = """
config = tf.ConfigProto()
custom_op = config.graph_options.rewrite_options.custom_optimizers.add()
custom_op.name = "NpuOptimizer"
custom_op.parameter_map["precision_mode"].s = tf.compat.as_bytes({mode})
tf.Session(config=config).run(tf.no_op())
"""
STEP = """
summary = tf.summary.scalar("loss", loss)
update = hvd.DistributedOptimizer(tf.train.AdamOptimizer()).minimize(loss)
is_chief = hvd.rank() == 0
sess = tf.Session()
"""


@pytest.mark.tensorflow
def test_the_stand_ins_refuse_what_the_device_refuses(tmp_path):
    (tmp_path / "main.py").write_text(REFUSED)
    printed = run_ranks(tmp_path / "main.py")[0].stdout.split()
    assert printed == ["TypeError", "ValueError", "LookupError", "UnknownError", "accepted", "ValueError", "accepted"]


@pytest.mark.tensorflow
def test_converted_code_computes_what_horovod_does(tmp_path):
    (tmp_path / "original.py").write_text(HEAD + ALL_AT_ONCE)
    expected = run_ranks(tmp_path / "original.py", horovod=True, seeded=True)
    outcomes = run_ranks(migrate(tmp_path, HEAD + ALL_AT_ONCE).path, seeded=True)
    assert [outcome.stdout for outcome in outcomes] == [outcome.stdout for outcome in expected]


@pytest.mark.tensorflow
def test_an_option_that_is_added_by_hand_reaches_the_start_of_hccl(tmp_path):
    converted = migrate(tmp_path, HEAD).code
    result = migrate(tmp_path, converted + OPTION.format(mode='"allow_mix_precision"'))
    assert run_ranks(result.path)[0].sessions[0].options["precision_mode"] == "allow_mix_precision"


def test_an_option_that_only_a_run_knows_is_reported(tmp_path):
    result = migrate(tmp_path, migrate(tmp_path, HEAD).code + OPTION.format(mode="input()"))
    assert len(result.of("late-option", "manual")) == 1


@pytest.mark.parametrize(
    ("code", "hangs"),
    [
        ("if is_chief and step % 9:\n    sess.run([update, summary])\nelse:\n    sess.run(update)", True),
        ("fetches = [update]\nif is_chief:\n    fetches.append(summary)\nsess.run(fetches)", True),
        ("fetches = {'a': update}\nif is_chief:\n    fetches['b'] = summary\nsess.run(fetches)", True),
        ("sess.run([update, summary if is_chief else loss])", True),
        ("tf.train.MonitoredTrainingSession(checkpoint_dir='out' if is_chief else None)", True),
        ("sess.run(update)\nif is_chief:\n    sess.run(summary)", False),
        ("if is_chief:\n    print(sess.run([update, loss]))\nelse:\n    sess.run([update, loss])", False),
        ("if step % 9:\n    sess.run([update, summary])\nelse:\n    sess.run(update)", False),
    ],
)
def test_a_step_that_differs_between_the_ranks_is_reported(tmp_path, code, hangs):
    assert len(migrate(tmp_path, HEAD + STEP + code + "\n").of("uneven-fetch")) == hangs
