"""--loop-offload, the simulator's loop, and what `verify` says about both."""

import json
import re

import pytest
from migrating import command, migrate, migrate_project, write_project
from running import real_runtime, run_source, warm_starts

from npumigrate.execution import events
from npumigrate.execution.session_checks import check_sessions

DATA = """\
import numpy as np
import tensorflow as tf


def dataset():
    rows = np.random.RandomState(0).rand(64, 3).astype("f")
    return tf.data.Dataset.from_tensor_slices(rows).repeat().batch(4, drop_remainder=True)


def loss_of(batch):
    return tf.reduce_mean((tf.matmul(batch, tf.get_variable("w", initializer=tf.ones([3, 1]))) - 5) ** 2)


"""
SESSION = (
    DATA
    + """\
iterator = dataset().make_initializable_iterator()
batch = iterator.get_next()
loss = loss_of(batch)
train_op = tf.train.AdamOptimizer(0.1).minimize(loss)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    sess.run(iterator.initializer)
    for epoch in range(2):
        for step in range(13):
            _, value = sess.run([train_op, loss])
        print(value)
"""
)
ESTIMATOR = (
    DATA
    + """\
def model_fn(features, mode):
    loss = loss_of(features)
    train_op = tf.train.AdamOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


config = tf.estimator.RunConfig("model", save_checkpoints_steps=8)
estimator = tf.estimator.Estimator(model_fn, config=config)
estimator.train(dataset, max_steps=20)
print(estimator.evaluate(dataset, steps=1)["loss"])
"""
)
NPU_ESTIMATOR = "import os\nos.environ['JOB_ID'] = '1'\nfrom npu_bridge.npu_init import *\n" + ESTIMATOR.replace(
    'tf.estimator.RunConfig("model"', 'NPURunConfig(model_dir="model"'
).replace("tf.estimator.Estimator(", "NPUEstimator(")
SAVING_SESSION = SESSION.replace("print(value)", "tf.train.Saver().save(sess, './model')")
STEP = "_, value = sess.run([train_op, loss])"


def offloaded(folder, code, length=5):
    return migrate(folder, code, loop_offload=length, no_obs=True)


def verify(folder, files, *arguments):
    write_project(folder, files)
    with warm_starts():
        runtime = f"--runtime={real_runtime().kind}"
        printed = command("verify", "main.py", "--format=json", "--steps=40", runtime, *arguments, cwd=folder)
    report = json.loads(printed.output)
    return report, {finding["rule"]: finding["message"] for finding in report["findings"]}


@pytest.mark.tensorflow
def test_a_session_trains_the_same_steps_in_fewer_calls(tmp_path):
    before = run_source(SESSION, tmp_path / "before")
    after = run_source(offloaded(tmp_path, SESSION).code, tmp_path)

    assert (after.stdout, after.steps) == (before.stdout, 26)
    assert [(run["loops"], run["loaded"]) for run in after.events(events.DEVICE_LOOP) if run["training"]] == [
        (True, 5),
        (False, None),
    ]
    assert list(check_sessions(after)) == []


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    "lines",
    [
        "iterator = dataset().make_one_shot_iterator()\nbatch = iterator.get_next()\n",
        "batch = tf.data.make_one_shot_iterator(dataset()).get_next()\n",
    ],
)
def test_a_one_shot_iterator_is_made_initializable(tmp_path, lines):
    code = SESSION.replace("iterator = dataset().make_initializable_iterator()\nbatch = iterator.get_next()\n", lines)
    code = code.replace("    sess.run(iterator.initializer)\n", "")
    before, after = run_source(code, tmp_path), run_source(offloaded(tmp_path, code).code, tmp_path)
    assert after.stdout == before.stdout
    assert any(run["loops"] for run in after.events(events.DEVICE_LOOP))
    assert list(check_sessions(after)) == []


def test_the_train_op_of_an_optimizer_class_of_the_users_is_found(tmp_path):
    own = "class Own(tf.train.Optimizer):\n    def apply_gradients(self, pairs):\n        return tf.group(pairs)\n"
    code = SESSION.replace("train_op = tf.train.AdamOptimizer(0.1).minimize", own + "train_op = Own().apply_gradients")
    assert "_device_loops(sess, train_op, range(13))" in offloaded(tmp_path, code).code


@pytest.mark.tensorflow
def test_a_session_that_has_lost_the_option_still_trains_every_step(tmp_path):
    code = re.sub(r"(iterations_per_loop\"\].i) = 5", r"\1 = 1", offloaded(tmp_path, SESSION).code)
    outcome = run_source(code, tmp_path)
    assert (outcome.steps, outcome.events(events.DEVICE_LOOP)) == (26, [])


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("code", "length", "saves"),
    [(SAVING_SESSION, 5, [13, 26]), (ESTIMATOR, 4, [0, 8, 16, 20]), (NPU_ESTIMATOR, 4, [0, 8, 16, 20])],
    ids=["session", "estimator", "npu-estimator"],
)
def test_verify_shows_the_same_weights_and_checkpoint_steps(tmp_path, code, length, saves):
    files = {"original.py": code, "main.py": offloaded(tmp_path, code).code}
    report, findings = verify(tmp_path, files, "--original=original.py")
    assert (report["verdict"], report["agreement"]) == ("pass", "identical"), findings
    assert (report["loop_lengths"], report["checkpoint_steps"]) == ([length], {"reference": saves, "migrated": saves})


@pytest.mark.tensorflow
def test_verify_fails_a_loop_that_moves_the_checkpoints(tmp_path):
    by_hand = NPU_ESTIMATOR.replace("steps=8", "steps=8, iterations_per_loop=5")
    files = {"original.py": ESTIMATOR, "main.py": by_hand}
    report, findings = verify(tmp_path, files, "--original=original.py", "--backend=cpu")
    assert (report["verdict"], report["agreement"]) == ("fail", "identical"), findings
    assert "after steps 0, 10, 20, and the reference 4 checkpoints" in findings["checkpoint-steps-differ"]


@pytest.mark.tensorflow
def test_checkpoints_that_a_timer_chose_are_not_recorded(tmp_path):
    outcome = run_source(
        ESTIMATOR.replace("steps=8", "secs=1e-6").replace("=20", "=3"), tmp_path, probes={"checkpoints": {}}
    )
    assert (tmp_path / "model/model.ckpt-2.index").exists()
    assert [record["step"] for record in outcome.events(events.CHECKPOINT_SAVED)] == [0]


BY_HAND = (
    DATA
    + """\
from npu_bridge.npu_init import *

config = npu_config_proto()
options = config.graph_options.rewrite_options.custom_optimizers[0].parameter_map
options["iterations_per_loop"].i = 3
options["enable_data_pre_proc"].b = True
iterator = dataset().make_initializable_iterator()
batch = iterator.get_next()
train_op = tf.train.AdamOptimizer(0.1).minimize(loss_of(batch))
sess = tf.Session(config=config)
sess.run(tf.global_variables_initializer())
sess.run(iterator.initializer)
step = util.set_iteration_per_loop(sess, train_op, 3)
sess.run(step)
"""
)
FED = ("sess.run(step)", "sess.run(step, {batch: np.ones((4, 3))})")


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("old", "new", "steps", "rules"),
    [
        ("", "", 3, []),
        (*FED, 3, ["loop-repeats-batch"]),
        (".b = True", ".b = False", 3, ["loop-repeats-batch"]),
        (".i = 3", ".i = 1", 1, []),
        ("train_op, 3)", "train_op, 2)", 2, ["loop-length-differs"]),
        ("step = util", "with tf.name_scope('train'): step = util", 1, ["loop-missing"]),
        ("iterator.get_next()", "dataset().make_one_shot_iterator().get_next()", 3, ["loop-one-shot"]),
    ],
)
def test_the_simulator_loops_only_where_the_device_would(tmp_path, old, new, steps, rules):
    outcome = run_source(BY_HAND.replace(old, new), tmp_path)
    assert (outcome.steps, [finding.rule for finding in check_sessions(outcome)]) == (steps, rules)


@pytest.mark.tensorflow
def test_on_a_real_device_a_loop_is_counted_and_not_repeated(tmp_path):
    code = BY_HAND + "print(round(float(sess.run('w:0')[0]), 2))\nsess.run(step)\nsess.run(step)\n"
    outcome = run_source(code, tmp_path, on_device=True, steps=4)
    # No device is here, so Adam has made one step of 0.1.
    assert (outcome.stdout, [record["step"] for record in outcome.events(events.STEP)]) == ("1.1\n", [3, 6])


@pytest.mark.tensorflow
def test_verify_fails_a_hand_made_loop_over_a_fed_batch(tmp_path):
    report, findings = verify(tmp_path, {"main.py": BY_HAND.replace(*FED)})
    assert (report["verdict"], "loop-repeats-batch" in findings) == ("fail", True)


@pytest.mark.tensorflow
def test_an_estimator_whose_input_turns_out_to_be_fed_does_not_loop(tmp_path):
    hidden = 'getattr(tf.estimator.inputs, "numpy_" + "input_fn")(np.ones((99, 3), "f"), shuffle=False, batch_size=4)'
    result = offloaded(tmp_path, ESTIMATOR.replace("train(dataset", f"train({hidden}"))
    report, findings = verify(tmp_path, {"main.py": result.code}, "--loop-offload=5", "--backend=cpu")
    assert "_loop_on_device(estimator, 5)" in result.code
    assert (report["steps"], report["loop_lengths"], "loop-not-used" in findings) == (20, [], True)


@pytest.mark.parametrize(
    ("code", "old", "new", "words"),
    [
        (SESSION, "loss])", "loss], {batch: rows})", "fed from Python"),
        (SESSION, STEP, f"{STEP}\n            print(value)", "other work"),
        (SESSION, STEP, "total += sess.run([train_op, loss])[1]", "other work"),
        (SESSION, "print(value)", "print(step)", "counter is read"),
        (SESSION, "for step in range(13)", "while True", "cannot be counted"),
        (SESSION, "    for epoch", "    test = dataset().make_one_shot_iterator()\n    for epoch", "one-shot"),
        (SESSION, "tf.Session()", "tf.train.MonitoredTrainingSession()", "work of its own"),
        (SESSION, "with tf.S", "tf.get_default_graph().finalize()\nwith tf.S", "finalized"),
        (SESSION, "loss_of(batch)\n", "loss_of(tf.py_func(f, [batch], tf.float32))\n", "once a loop"),
        (SESSION, "[train_op, loss]", "[train_op, tf.train.AdamOptimizer().minimize(loss)]", "several train ops"),
        (ESTIMATOR, ", max_steps=20", "", "until the data ends"),
        (ESTIMATOR, "train(dataset", "train(tf.estimator.inputs.numpy_input_fn(x)", "numpy_input_fn"),
        (ESTIMATOR, "drop_remainder=True)", "True).make_one_shot_iterator().get_next()", "one-shot"),
        (ESTIMATOR, "max_steps=20", "max_steps=20, hooks=[tf.train.FeedFnHook(feed)]", "FeedFnHook"),
        (NPU_ESTIMATOR, "max_steps=20", "max_steps=21", "no number from 2 to 5"),
        (DATA + "model = tf.keras.Sequential()\nmodel.fit(dataset(), epochs=2)\n", "", "", "Keras"),
    ],
    ids=lambda text: text if len(text) < 25 else "",
)
def test_what_stands_in_the_way_is_named(tmp_path, code, old, new, words):
    result = offloaded(tmp_path, code.replace(old, new))
    assert "iterations_per_loop" not in result.code
    assert [words in note.message for note in result.of("device-loop")] == [True]


@pytest.mark.parametrize("code", [SESSION, ESTIMATOR], ids=["session", "estimator"])
def test_a_later_run_changes_the_length_or_leaves_it(tmp_path, code):
    first = offloaded(tmp_path, code)
    assert offloaded(tmp_path, first.code, 7).code == offloaded(tmp_path, code, 7).code
    plain = migrate(tmp_path, first.code, no_obs=True)
    assert (plain.changed, plain.findings) == (False, ())


def test_the_session_and_the_loop_may_be_in_different_files(tmp_path):
    model, _, _ = SESSION.partition("with tf.Session")
    files = {
        "model.py": model + "def train(sess):\n    for _ in range(9):\n        sess.run(train_op)\n",
        "main.py": "import tensorflow as tf\nimport model\n\nmodel.train(tf.Session())\n",
    }
    results = migrate_project(tmp_path, files, loop_offload=3, no_obs=True)
    assert '["iterations_per_loop"].i = 3' in results["main.py"].code
    assert "for loop_op in _device_loops(sess, train_op, range(9)):" in results["model.py"].code


@pytest.mark.parametrize(
    "flags", ["1", "x", "4 --npu-option mix_compile_mode=1", "4 --npu-option iterations_per_loop=2"]
)
def test_bad_flags_are_refused(flags):
    printed = command("-", "--loop-offload", *flags.split())
    assert printed.status == 2 and "--loop-offload" in printed.errors
