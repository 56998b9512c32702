"""--loss-scale, on gradients that really pass through float16."""

import pytest
from migrating import ROOT, migrate, migrate_project, write_project
from running import run_ranks, run_script

FILES = {file.name: file.read_bytes() for file in (ROOT / "fixtures" / "tuning" / "train_ops").glob("*.py")}
# As in fixtures/tuning/train_ops: one step takes the weight to -1 with a scale of 4096 or more, and nowhere without.
TINY = """
import tensorflow as tf

w = tf.Variable(0.0)
loss = tf.cast(tf.cast(w, tf.float16), tf.float32) / 2**26
opt = tf.train.GradientDescentOptimizer(2.0**26)
{}
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    sess.run(train_op)
    print(sess.run(w), len(tf.global_variables()))
"""
EXPERIMENTAL, CONTRIB = "tf.train.experimental", "tf.contrib.mixed_precision"


def weights(script):
    return [line.split()[1] for line in run_script(script).stdout.splitlines()]


@pytest.mark.tensorflow
def test_every_form_of_train_op_is_scaled_and_unscaled(tmp_path):
    write_project(tmp_path, FILES)
    assert weights(tmp_path / "main.py") == ["0.0"] * 15

    fixed = migrate_project(tmp_path, FILES, loss_scale="4096")
    assert weights(tmp_path / "main.py") == ["-1.0"] * 15
    assert not fixed["main.py"].of("loss-scale", "manual") and not fixed["towers.py"].changed

    dynamic = migrate(tmp_path, fixed["main.py"].code, loss_scale="dynamic")
    assert weights(tmp_path / "main.py") == ["-1.0"] * 15
    assert dynamic.code == migrate(tmp_path, FILES["main.py"], loss_scale="dynamic").code
    assert not migrate(tmp_path, dynamic.code).changed


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    "lines",
    [
        f"opt = {EXPERIMENTAL}.MixedPrecisionLossScaleOptimizer(opt, loss_scale=2)",
        f"opt = {EXPERIMENTAL}.enable_mixed_precision_graph_rewrite(opt)",
        f"scale = {EXPERIMENTAL}.FixedLossScale(2)\nopt = {EXPERIMENTAL}.MixedPrecisionLossScaleOptimizer(opt, scale)",
        f"opt = {EXPERIMENTAL}.MixedPrecisionLossScaleOptimizer(opt,\n"
        f"    {EXPERIMENTAL}.DynamicLossScale(2**14, multiplier=4))",
        f"manager = {CONTRIB}.FixedLossScaleManager(2)\nopt = {CONTRIB}.LossScaleOptimizer(opt, manager)",
        f"opt = {CONTRIB}.LossScaleOptimizer(opt, {CONTRIB}.ExponentialUpdateLossScaleManager(2**14, 100))",
        "from npu_bridge.npu_init import *\nopt = NPULossScaleOptimizer(opt, FixedLossScaleManager(loss_scale=1 + 1))",
    ],
)
@pytest.mark.parametrize(("scale", "variables"), [("4096", 1), ("dynamic", 4)])
def test_scaling_that_is_there_is_converted_and_not_stacked(tmp_path, lines, scale, variables):
    update = "\ntrain_op = opt.apply_gradients(zip(*zip(*opt.compute_gradients(loss))))"

    result = migrate(tmp_path, TINY.format(lines + update), loss_scale=scale)

    assert result.code.count("NPULossScaleOptimizer(") == 1
    assert EXPERIMENTAL not in result.code and CONTRIB not in result.code
    assert run_script(result.path).stdout == f"-1.0 {variables}\n"


@pytest.mark.tensorflow
def test_a_fixed_manager_inside_control_dependencies_moves_out_when_it_becomes_dynamic(tmp_path):
    lines = """from npu_bridge.npu_init import *
with tf.control_dependencies([tf.placeholder(tf.float32) + 1]):
    scaled = NPULossScaleOptimizer(opt, FixedLossScaleManager(8))
train_op = scaled.minimize(loss)"""

    result = migrate(tmp_path, TINY.format(lines), loss_scale="dynamic")

    assert run_script(result.path).stdout == "-1.0 4\n"


@pytest.mark.tensorflow
def test_ranks_skip_a_step_together_when_one_overflows(tmp_path):
    code = """
        import horovod.tensorflow as hvd
        import tensorflow as tf

        hvd.init()
        w, size = tf.Variable(0.0), tf.placeholder(tf.float32, [])
        loss = tf.cast(tf.cast(w, tf.float16), tf.float32) * size
        train_op = hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(2.0**26)).minimize(loss)
        with tf.Session() as sess:
            sess.run(tf.global_variables_initializer())
            for sizes in ([2.0**-26, 3 * 2.0**-26], [2.0**-26, 1000.0]):
                sess.run(train_op, {size: sizes[hvd.rank()]})
                print(sess.run(w))
    """

    result = migrate(tmp_path, code, loss_scale="4096")

    assert "is_distributed=" in result.code
    assert [outcome.stdout for outcome in run_ranks(result.path)] == ["-2.0\n-2.0\n"] * 2
    assert run_script(result.path).stdout == "-1.0\n-2.0\n"


@pytest.mark.tensorflow
def test_sparse_gradients_of_tf_gradients_stay_sparse(tmp_path):
    lines = """table = tf.Variable([0.0, 0.0])
gradients = tf.gradients(tf.reduce_sum(tf.gather(table, [1])), xs=[table])
print(type(gradients[0]).__name__)
train_op, w = tf.train.GradientDescentOptimizer(1.0).apply_gradients(zip(gradients, [table])), table[1]"""

    result = migrate(tmp_path, TINY.format(lines), loss_scale="4096")

    assert "_scaled_gradients(" in result.code
    assert run_script(result.path).stdout == "IndexedSlices\n-1.0 2\n"


@pytest.mark.tensorflow
def test_keras_takes_a_fixed_scale_around_a_tf_train_optimizer(tmp_path):
    code = """
        import numpy as np
        import tensorflow as tf

        model = tf.keras.Sequential([tf.keras.layers.Dense(1, kernel_initializer="zeros", input_shape=(1,))])
        optimizer = tf.train.GradientDescentOptimizer(2.0**26)
        model.compile(optimizer, lambda _, y: tf.cast(tf.cast(y, tf.float16), tf.float32) / 2**26)
        model.fit(np.ones((1, 1)), np.ones((1, 1)), verbose=0)
        print(model.get_weights()[0])
    """
    dynamic = migrate(tmp_path, code, loss_scale="dynamic")
    assert [note.fix for note in dynamic.of("loss-scale")] == ["manual"]

    assert run_script(migrate(tmp_path, code, loss_scale="4096").path).stdout == "[[-1.]]\n"


def test_an_optimizer_in_a_file_that_is_not_named_is_a_finding(tmp_path):
    write_project(tmp_path, {"model.py": "import tensorflow as tf\nop = tf.train.AdamOptimizer().minimize(loss)\n"})

    result = migrate(tmp_path, "import model\n", loss_scale="8")

    assert ["model.py:2" in note.message for note in result.of("loss-scale", "manual")] == [True]


@pytest.mark.parametrize(
    ("model", "kinds"),
    [
        ("op = tf.train.AdamOptimizer().minimize(loss)", ["opt-in"]),
        ("tf.flags.DEFINE_bool('loss_scale', False, '')\nop = tf.train.AdamOptimizer().minimize(loss)", ["opt-in"]),
        ("tf.keras.Sequential().compile('adam', 'mse')", ["manual"]),
        ("op = NPULossScaleOptimizer(tf.train.AdamOptimizer(), manager).minimize(loss)", []),
        ("op = tf.train.AdamOptimizer().minimize(loss * loss_scale)", []),
        ("logits = tf.layers.dense(x, 2)", []),
    ],
)
def test_mixed_precision_in_code_migrated_by_hand(tmp_path, model, kinds):
    main = """
        import argparse
        from npu_bridge.npu_init import *
        import model

        parser = argparse.ArgumentParser()
        parser.add_argument("--precision-mode", default="allow_mix_precision")
        config = NPURunConfig(precision_mode=parser.parse_args().precision_mode)
    """
    files = {"main.py": main, "model.py": "from npu_bridge.npu_init import *\n" + model}

    result = migrate_project(tmp_path, files, select=("missing-loss-scale",))["main.py"]

    assert [note.fix for note in result.findings] == kinds


ADAM = "tf.train.AdamOptimizer()"
EARLY = "init = tf.global_variables_initializer()\n"
COMPILE = "model = tf.keras.Sequential()\nmodel.compile({}, 'mse')\n"


@pytest.mark.parametrize(
    "lines",
    [
        f"{EARLY}op = {ADAM}.minimize(loss)\n",
        f"{EARLY}op = {EXPERIMENTAL}.MixedPrecisionLossScaleOptimizer({ADAM}, 8).minimize(loss)\n",
        COMPILE.format(ADAM),
        COMPILE.format(f"{CONTRIB}.LossScaleOptimizer({ADAM}, {CONTRIB}.FixedLossScaleManager(8))"),
    ],
)
def test_a_fixed_scale_stays_where_a_dynamic_one_would_not_be_initialised(tmp_path, lines):
    original = "import tensorflow as tf\n" + lines
    refused = migrate(tmp_path, original, loss_scale="dynamic")
    fixed = migrate(tmp_path, original, loss_scale="1024")

    again = migrate(tmp_path, fixed.code, loss_scale="dynamic")

    assert "FixedLossScaleManager(1024)" in again.code and not again.changed
    assert "ExponentialUpdate" not in refused.code
    [first], [second] = refused.of("loss-scale", "manual"), again.of("loss-scale", "manual")
    assert first.message == second.message


def test_a_fixed_scale_stays_when_another_file_gives_it_to_keras(tmp_path):
    scaled = f"def make():\n    return NPULossScaleOptimizer({ADAM}, FixedLossScaleManager(8))\n"
    files = {
        "main.py": "import tensorflow as tf\nimport scaled\n" + COMPILE.format("scaled.make()"),
        "scaled.py": "import tensorflow as tf\nfrom npu_bridge.npu_init import *\n" + scaled,
    }

    result = migrate_project(tmp_path, files, loss_scale="dynamic")["scaled.py"]

    assert not result.changed and result.of("loss-scale", "manual")


def test_control_dependencies_are_seen_through_any_number_of_calls(tmp_path):
    calls = "".join(f"def step{number + 1}():\n    return step{number}()\n" for number in range(10))
    code = f"import tensorflow as tf\ndef step0():\n    return {ADAM}.minimize(loss)\n{calls}"

    result = migrate(tmp_path, code + "with tf.control_dependencies(ops):\n    step10()\n", loss_scale="dynamic")

    assert "with tf.control_dependencies(None):" in result.code


def test_an_edited_scaled_gradients_function_is_used_again(tmp_path):
    update = f"{ADAM}.apply_gradients(zip(tf.gradients(loss, weights), weights))\n"
    first = migrate(tmp_path, "import tensorflow as tf\n" + update, loss_scale="8")

    second = migrate(tmp_path, first.code.replace("1 / scale", "1.0 / scale") + update, loss_scale="8")

    assert (second.code.count("def _scaled_gradients"), second.code.count("_scaled_gradients(loss")) == (1, 2)
