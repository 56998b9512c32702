"""What the fixtures cannot show: bit-exact weights, contrib.learn, and configs from other files."""

import pytest
from migrating import migrate, migrate_project, write_project
from running import real_runtime, run_script

pytestmark = pytest.mark.tensorflow

# Batch normalization rounds differently after a second Grappler pass.
SENSITIVE = """
    import numpy as np
    import tensorflow as tf

    def model_fn(features, mode):
        hidden = tf.layers.batch_normalization(tf.layers.dense(features, 16), training=True)
        hidden = tf.nn.dropout(hidden, 0.7)
        logits = tf.layers.dense(hidden * 0.3 * hidden / 7.0 + hidden + hidden, 3)
        loss = tf.losses.sparse_softmax_cross_entropy(np.arange(12) % 3, logits)
        step = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    def run(config):
        estimator = tf.estimator.Estimator(model_fn, config=config)
        estimator.train(lambda: tf.constant(np.random.RandomState(0).rand(12, 64), tf.float32), steps=4)
        print(estimator.get_variable_value("dense/kernel").tobytes().hex())
"""
FROM_KERAS = """
    import numpy as np
    import tensorflow as tf

    def rows():
        return {"x": tf.constant([[1.0], [2.0]])}, tf.constant([[2.0], [4.0]])

    inputs = tf.keras.Input((1,), name="x")
    model = tf.keras.Model(inputs, tf.keras.layers.Dense(1, name="out")(inputs))
    model.compile("sgd", "mse")
    model.set_weights([np.full((1, 1), 5.0), np.zeros(1)])
    converted = tf.keras.estimator.model_to_estimator(model)
    print(converted.train(rows, steps=2).get_variable_value("out/kernel"))
"""
LEARN = """
    import tensorflow as tf
    from tensorflow.contrib import learn
    from tensorflow.contrib.learn import learn_runner

    def model_fn(features, labels):
        weight = tf.get_variable("weight", initializer=1.0)
        loss = tf.square(weight - features)
        return weight, loss, tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())

    def rows():
        return tf.constant(3.0), None

    def experiment(run_config, hparams):
        return learn.Experiment(learn.Estimator(model_fn, config=run_config), rows, rows, train_steps=2)

    def build(config=None):
        return learn.Estimator(model_fn, config=config)

    for estimator in (tf.contrib.learn.Estimator(model_fn), build()):
        print(estimator.fit(input_fn=rows, steps=2).get_variable_value("weight"), type(estimator.config))
    trained = learn_runner.run(experiment, schedule="train", run_config=learn.RunConfig(model_dir="model"))
    print(trained.get_variable_value("weight"))
"""


def run_both(folder, files, **options):
    write_project(folder / "before", files)
    migrated = migrate_project(folder / "after", files, **options)
    before, after = (run_script(folder / name / "main.py") for name in ("before", "after"))
    assert before.stdout
    assert after.stdout == before.stdout
    assert {session.on_npu for session in after.sessions} == {True}
    return migrated, after


def test_weights_stay_the_same_bit_for_bit_with_a_config_from_another_file(tmp_path):
    main = "import tensorflow as tf\nimport model\n\nmodel.run(tf.estimator.RunConfig(tf_random_seed=1))\n"
    migrated, outcome = run_both(tmp_path, {"model.py": SENSITIVE, "main.py": main}, no_obs=True)
    assert not migrated["main.py"].changed
    assert all("meta_optimizer_iterations: ONE" in session.text for session in outcome.sessions)


def test_contrib_learn_keeps_its_own_run_config(tmp_path):
    code = migrate(tmp_path / "text", LEARN).code
    assert "Estimator(model_fn, config=npu_run_config_init(tf.contrib.learn.RunConfig()))" in code
    assert "Estimator(model_fn, config=npu_run_config_init(config or learn.RunConfig()))" in code
    # TensorFlow 2 has no contrib.learn to run it on.
    if real_runtime().kind == "tf1":
        run_both(tmp_path, {"main.py": LEARN})


def test_a_converted_keras_model_keeps_its_weights(tmp_path):
    code = migrate(tmp_path / "text", FROM_KERAS).code
    assert "model_to_estimator(model, config=npu_run_config_init(" in code
    assert code.index("set_keras_session_npu_config()") < code.index("model.set_weights")
    run_both(tmp_path, {"main.py": FROM_KERAS})


@pytest.mark.parametrize(
    "lines",
    [
        "import tensorflow as tf\n\nA(0)  # npumigrate: ignore[estimator]\nA(1)\n",
        "def build():\n    import tensorflow as tf\n    return A(1)\n\nbuild()\n",
        "import tensorflow.compat.v1 as v1\nfrom tensorflow import estimator\n_with_session_defaults = tf = 1\nB(1)\n",
    ],
    ids=["first one silenced", "loaded late", "names taken"],
)
def test_the_function_that_keeps_the_defaults_is_there_when_it_is_called(lines, tmp_path):
    for letter, module in (("A", "tf.estimator"), ("B", "estimator")):
        for number in "01":
            built = f"{module}.Estimator(lambda features: {number})"
            lines = lines.replace(f"{letter}({number})", f"print({built}.config.session_config)")
    assert "NpuOptimizer" in run_script(migrate(tmp_path, lines).path).stdout
