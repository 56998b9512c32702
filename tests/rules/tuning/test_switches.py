"""Loss scaling and dropout for layers, control flow, and the options that a process sets once."""

import pytest
from migrating import migrate, migrate_project
from running import packages_env, run_source

from npumigrate.execution import events
from npumigrate.execution.session_checks import check_sessions

KERAS = """\
import numpy as np
import tensorflow as tf
{imports}

np.random.seed(0)
x = np.random.rand(16, 3)
for optimizer in ["adam", keras.optimizers.SGD(0.1, clipnorm=0.01)]:
    model = keras.models.Sequential([keras.layers.Dense(2, input_shape=(3,), kernel_initializer="ones")])
    model.add(keras.layers.Dropout(0.5, seed=1))
    model.add(keras.layers.Dropout(0.5, noise_shape=(1, 2), seed=1))
    model.compile(optimizer, "mse")
    model.fit(x, x[:, :2], batch_size=8, verbose=0)
    model.save("model.h5")
    loaded = keras.models.load_model("model.h5")
    print(loaded.get_weights()[0].tolist(), loaded.optimizer.get_config().get("clipnorm"), np.random.rand())
scales = [op for op in tf.get_default_graph().get_operations() if op.name.endswith("loss_scale")]
print(sum(bool(op.outputs[0].consumers()) for op in scales))
"""


def inexact_features(outcome):
    return [record["feature"] for record in outcome.events(events.INEXACT)]


@pytest.mark.tensorflow
@pytest.mark.parametrize("imports", ["from tensorflow import keras", "import keras"])
def test_keras_gets_a_scale_and_the_npus_dropout_and_computes_the_same(tmp_path, imports):
    env = packages_env() if imports == "import keras" else {}
    code = KERAS.format(imports=imports)
    result = migrate(tmp_path, code, loss_scale="1024", npu_ops=True, no_obs=True)

    before, after = run_source(code, tmp_path, env=env), run_source(result.code, tmp_path, env=env)

    *expected, _ = before.stdout.splitlines()
    assert after.stdout.splitlines() == [*expected, "2"]
    assert "NPU dropout" in inexact_features(after)
    assert [note for note in result.findings if note.blocking] == []


def test_a_keras_scale_can_be_changed_but_not_made_dynamic(tmp_path):
    code = "import keras\nmodel = keras.Sequential()\nmodel.compile('adam', 'mse')\n"
    first = migrate(tmp_path, code, loss_scale="1024").code
    assert migrate(tmp_path, first, loss_scale="8").code == first.replace("1024", "8")
    for text in (code, first):
        result = migrate(tmp_path, text, loss_scale="dynamic")
        assert "Exponential" not in result.code
        assert ["fixed one" in note.message for note in result.of("loss-scale")] == [True]


def test_a_loaded_model_that_trains_on_is_reported(tmp_path):
    code = "import keras\nmodel = keras.models.load_model('m.h5')\nmodel.fit(x, y, epochs=2)\n"
    assert [note.line for note in migrate(tmp_path, code, loss_scale="8").of("loss-scale", "manual")] == [2]


TWO_OPTIMIZERS = """\
import tensorflow as tf

a, b = tf.Variable(1.0), tf.Variable(2.0)
first = tf.train.AdamOptimizer().minimize(a * a)
{second}
sess = tf.Session()
sess.run(tf.global_variables_initializer())
{run}
"""
SECOND = "second = tf.train.AdamOptimizer().minimize(b * b)"


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("second", "run", "count"),
    [
        (SECOND, "sess.run([first, second])", 1),
        (SECOND, "both = tf.group(first, second)\nsess.run({'step': both})", 1),
        (SECOND, "sess.run(first)\nsess.run([second if a is b else first, a])", 0),
        (f"with tf.control_dependencies([first]):\n    {SECOND}", "sess.run([first, second])", 0),
    ],
)
def test_two_scaled_optimizers_in_one_run_are_reported(tmp_path, second, run, count):
    result = migrate(tmp_path, TWO_OPTIMIZERS.format(second=second, run=run), loss_scale="8")
    assert ["overflow flag" in note.message for note in result.of("loss-scale", "manual")] == [True] * count
    assert [it.rule for it in check_sessions(run_source(result.code, tmp_path))] == ["shared-overflow-flag"] * count


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("call", "is_npus"),
    [
        ("tf.layers.dropout(x, 0.5, training=True)", True),
        ("tf.contrib.slim.dropout(x, 0.5)", True),
        ("tf.layers.dropout(tf.cast(x, tf.float64), 0.5, training=True)", False),
        ("tf.layers.dropout(x, 0.5, [4, 1], training=True)", False),
        ("tf.nn.dropout(x, 0.5, noise_shape=[4, 1])", False),
    ],
)
def test_which_dropout_becomes_the_npus(tmp_path, call, is_npus):
    code = f"import tensorflow as tf\n\nx = tf.ones([4, 8])\nprint(tf.Session().run({call}).max())\n"
    outcome = run_source(migrate(tmp_path, code, npu_ops=True).code, tmp_path, seeded=True)
    assert (outcome.stdout, inexact_features(outcome)) == ("2.0\n", ["NPU dropout"] * is_npus)


@pytest.mark.tensorflow
def test_the_stand_in_refuses_a_mask_that_must_be_broadcast(tmp_path):
    code = "from npu_bridge.npu_init import *\nnpu_ops.dropout(tf.ones([4, 8]), 0.5, [4, 1])\n"
    assert "cannot broadcast" in run_source(code, tmp_path, check=False).stderr


@pytest.mark.tensorflow
def test_control_flow_becomes_version_2_after_the_call_that_turns_it_off(tmp_path):
    files = {
        "model.py": "import tensorflow as tf\n\ndef build():\n    return tf.scan(tf.add, tf.ones([3]))\n",
        "main.py": """
            import tensorflow.compat.v1 as tf
            tf.disable_v2_behavior()
            import model

            print(tf.Session().run(model.build()).tolist())
            print(any(op.type == "Enter" for op in tf.get_default_graph().get_operations()))
        """,
    }
    results = migrate_project(tmp_path, files, control_flow_v2=True)
    assert run_source(results["main.py"].code, tmp_path).stdout == "[1.0, 2.0, 3.0]\nFalse\n"
    assert [note.shown and "seed" in note.message for note in results["main.py"].of("control-flow-v2")] == [True]
    assert not results["model.py"].changed


@pytest.mark.parametrize(
    "option",
    [{"loss_scale": "8"}, {"npu_ops": True}, {"static_batch": True}, {"control_flow_v2": True}, {"loop_offload": 2}],
)
def test_a_flag_with_nothing_to_apply_to_is_a_finding(tmp_path, option):
    code = "import tensorflow as tf\n\nprint(tf.Session().run(tf.ones([2])))\n"
    result = migrate(tmp_path, code, **option)
    (name,) = option
    assert [note.message.split()[0] for note in result.of("unused-flag")] == ["--" + name.replace("_", "-")]
    assert result.code == migrate(tmp_path, code).code


@pytest.mark.tensorflow
@pytest.mark.parametrize(("order", "rules"), [("plain, tuned", ["late-global-option"]), ("tuned, plain", [])])
def test_only_the_first_session_sets_the_global_options(tmp_path, order, rules):
    code = f"""\
from npu_bridge.npu_init import *
plain, tuned = npu_config_proto(), npu_config_proto()
tuned.graph_options.rewrite_options.custom_optimizers[0].parameter_map["precision_mode"].s = b"force_fp32"
for config in ({order}):
    tf.Session(config=config).run(tf.ones([2]))
"""
    assert [finding.rule for finding in check_sessions(run_source(code, tmp_path))] == rules


@pytest.mark.tensorflow
@pytest.mark.parametrize("last_parameter", ["", ", compile_hybrid_mode"])
def test_dynamic_input_config_suits_old_and_new_adapters(tmp_path, last_parameter):
    options = ("input_shape=x:-1", "dynamic_dims=1;2", "dynamic_node_type=1")
    code = migrate(tmp_path, "from npu_bridge.npu_init import *\n\nconfig = NPURunConfig()\n", npu_option=options).code
    adapter = f"""\
import npu_bridge.npu_init
class Config:
    def __init__(self, input_shape, dynamic_dims, dynamic_node_type{last_parameter}):
        print(None not in locals().values())
npu_bridge.npu_init.DynamicInputConfig = Config
"""
    assert run_source(adapter + code, tmp_path).stdout == "True\n"
