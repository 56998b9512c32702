"""--distribute: which files it edits, and the programs that it leaves on one device."""

import pytest
from migrating import command, migrate, write_project

HEAD = "import os, time\nimport tensorflow as tf\n"
OPEN = "x = tf.placeholder(tf.float32, [None, 3])\n"
TRAIN = "train = tf.train.AdamOptimizer().minimize(loss)\nsess = tf.Session()\n"
PROJECT = {
    "train.py": "import model\nimport tensorflow as tf\n\nnet = model.Net()\ntf.Session().run(net.step)\n",
    "predict.py": "import model\nimport tensorflow as tf\n\nnet = model.Net()\ntf.Session().run(net.y)\n",
    "model.py": """
        import os
        import tensorflow as tf

        class Net:
            def __init__(self):
                os.makedirs("out")
                self.y = tf.layers.dense(tf.placeholder(tf.float32, [None, 3]), 1)
                weights = tf.trainable_variables()
                self.step = tf.train.AdamOptimizer().apply_gradients(zip(tf.gradients(self.y, weights), weights))
    """,
}


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("x = tf.placeholder(tf.float32, [32, 3])\n" + TRAIN, "No input was found"),
        (OPEN + "z = tf.random_normal([batch_size, 3])\n" + TRAIN, "fixed batch size"),
        (OPEN + "first = x[:batch_size]\n" + TRAIN, "fixed batch size"),
        (OPEN + "state = cell.zero_state(32, tf.float32)\n" + TRAIN, "fixed batch size"),
        (OPEN + "both = tf.concat([x, fake], 0)\n" + TRAIN, "on top of each other"),
        (OPEN + "tf.train.AdamOptimizer().apply_gradients(load())\n", "computes these gradients was not found"),
        (OPEN + TRAIN + "end = time.time() + 60\nwhile time.time() < end:\n    sess.run(train)\n", "reads the clock"),
        ("import gym\n" + OPEN + TRAIN, "other episodes"),
        (OPEN + "tf.Session().run(x)\n", "found no training"),
    ],
)
def test_a_program_that_cannot_be_converted_is_migrated_for_one_device(tmp_path, code, reason):
    result = migrate(tmp_path, HEAD + code, distribute=True)
    [finding] = result.of("distribute")
    assert reason in finding.message
    assert result.code == migrate(tmp_path, HEAD + code, shared_helpers=True).code


def test_each_file_gets_its_part_and_a_script_that_only_predicts_gets_none(tmp_path):
    write_project(tmp_path, PROJECT)
    assert command(".", "--distribute", "--inplace", cwd=tmp_path).status == 0
    texts = {name: (tmp_path / name).read_text() for name in PROJECT}
    assert "\ninit_ranks()\n" in texts["train.py"]
    assert "averaged(tf.gradients(" in texts["model.py"]
    assert 'exist_ok(os.makedirs)("out")' in texts["model.py"]
    assert "npumigrate_distribute" not in texts["predict.py"]
    assert command(".", "--distribute", "--check", cwd=tmp_path).status == 0


def test_one_file_alone_names_the_others_that_need_the_change(tmp_path):
    write_project(tmp_path, PROJECT)
    assert "npumigrate model.py" in command("train.py", "--distribute", cwd=tmp_path).errors


def test_a_script_for_horovod_is_converted_as_without_the_flag(tmp_path):
    code = HEAD + "import horovod.tensorflow as hvd\nhvd.init()\n" + OPEN + TRAIN
    assert "init_ranks" not in migrate(tmp_path, code, distribute=True).code
