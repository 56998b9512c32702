"""--distribute: the converted script on two ranks, against the original in one process."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import textwrap

import pytest
from migrating import ROOT, command, write_project
from running import packages_env, run_ranks, run_script, warm_starts

pytestmark = pytest.mark.tensorflow

# Row i of the data starts with i / 100, so `seen` tells which rows a rank has trained on.
DATA = """\
import json, os, sys
import numpy as np
import tensorflow as tf

X = np.random.RandomState(0).rand(26, 3).astype("float32")
X[:, 0] = np.arange(26) / 100.0
Y = X.sum(1, keepdims=True)
START = np.float32([[0.5], [-0.5], [0.25]])
seen = []

def noted(x):
    def note(rows):
        seen.append([int(round(value * 100)) for value in rows[:, 0]])
        return rows
    return tf.reshape(tf.py_func(note, [x], tf.float32), [-1, 3])

def loss_of(x, y):
    # Without a broadcast, rank 1 would start elsewhere.
    w = tf.get_variable("w", initializer=START + float(os.environ.get("RANK_ID", 0)))
    return w, tf.reduce_mean(tf.square(tf.matmul(noted(x), w) - y))

def report(weights, **more):
    print(json.dumps(dict(more, weights=np.ravel(weights).tolist(), seen=seen)))

BATCH = int(os.environ.get("BATCH", 4))
"""
FED = """
x, y = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.float32, [None, 1])
w, loss = loss_of(x, y)
doubled = 2 * y
{train}
saver = tf.train.Saver()
with tf.Session() as sess:
    tf.global_variables_initializer().run()
    writer = tf.summary.FileWriter("out", sess.graph)
    losses = []
    for start in range(0, 24, 8):
        _, value, rows = sess.run([train, loss, doubled], {{x: X[start:start + 8], y: Y[start:start + 8]}})
        assert np.array_equal(rows, 2 * Y[start:start + 8])
        losses.append(float(value))
    path = saver.save(sess, "out/model")
    saver.restore(sess, path)
    assert len(sess.run(doubled, {{y: Y}})) == 26
    report(sess.run(w), losses=losses)
"""
TRAIN_OPS = {
    "minimize": "train = tf.train.AdamOptimizer(0.1).minimize(loss)",
    "clipped": """\
gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, [w]), 0.1)
train = tf.train.MomentumOptimizer(0.1, 0.9).apply_gradients(zip(gradients, [w]))""",
    "sparse float64": """\
table = tf.Variable(np.ones([30, 2]))
ids = tf.boolean_mask(tf.to_int32(tf.round(x[:, 0] * 100)), y[:, 0] > 1)
loss += tf.to_float(tf.reduce_sum(tf.gather(table, ids) ** 2)) / tf.to_float(tf.shape(x)[0])
train = tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss)
w = tf.to_float(table)""",
}
PIPELINE = """
data = tf.data.Dataset.from_tensor_slices((X, Y)){steps}.batch(BATCH)
w, loss = loss_of(*data.make_one_shot_iterator().get_next())
train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_or_create_global_step())
tf.summary.scalar("w", tf.reduce_sum(w))
"""
LOOPS = {
    "monitored": """
with tf.train.MonitoredTrainingSession(checkpoint_dir="out", save_summaries_secs=0.01) as sess:
    while not sess.should_stop():
        sess.run(train)
""",
    "supervisor": """
with tf.train.Supervisor(logdir="out").managed_session() as sess:
    try:
        while True:
            sess.run(train)
    except tf.errors.OutOfRangeError:
        tf.get_collection("savers")[0].save(sess, "out/last")
""",
    "slim": """
step = tf.contrib.slim.learning.create_train_op(loss, tf.train.GradientDescentOptimizer(0.1))
tf.contrib.slim.learning.train(step, "out", number_of_steps=3)
""",
}
FROM_CHECKPOINT = 'report(tf.train.load_variable("out", "w"))\n'
ESTIMATOR = """
def model_fn(features, labels, mode):
    w, loss = loss_of(features, labels)
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    count = tf.contrib.metrics.count(labels)
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train, eval_metric_ops={{"count": count}})

{input_fn}
estimator = tf.estimator.Estimator(model_fn)
estimator.train(input_fn)
trained = list(seen)
count = float(estimator.evaluate(input_fn)["count"])
seen[:] = trained
report(estimator.get_variable_value("w"), count=count)
"""
INPUT_FUNCTIONS = {
    "dataset": "def input_fn():\n    return tf.data.Dataset.from_tensor_slices((X, Y)).batch(BATCH)",
    "queue": "input_fn = tf.estimator.inputs.numpy_input_fn(X, Y, BATCH, shuffle=False)",
}
KERAS = """
{imports}
model = keras.Sequential([
    keras.layers.Lambda(noted, input_shape=[3], output_shape=[3]),
    keras.layers.Dense(1, use_bias=False, kernel_initializer=keras.initializers.Constant(int(os.getenv("RANK_ID", 0)))),
])
model.compile(keras.optimizers.SGD(0.1, clipnorm=0.5), "mse")
saving = keras.callbacks.ModelCheckpoint("weights.h5", save_weights_only=True)
model.fit({given}, callbacks=[saving], verbose=0)
model.load_weights("weights.h5")
report(model.get_weights()[0])
"""


def converted(folder, code, *options):
    """Write the original into `folder`/before and the converted script into `folder`/after."""
    for name in ("before", "after"):
        write_project(folder / name, {"main.py": DATA + textwrap.dedent(code)})
    arguments = (".", "--distribute", "--inplace", *options)
    first = command(*arguments, cwd=folder / "after")
    text = (folder / "after" / "main.py").read_text()
    assert first.status == 0
    assert "init_ranks(" in text, first.errors
    assert command(*arguments, cwd=folder / "after").status == 0
    assert (folder / "after" / "main.py").read_text() == text
    return folder / "before" / "main.py", folder / "after" / "main.py"


def reported(outcome):
    return json.loads(outcome.stdout.splitlines()[-1])


def on_two_ranks(script, **options):
    """Rank 0's report, once the ranks are seen to agree, and to train for equally long on different rows."""
    first, second = map(reported, run_ranks(script, **options))
    assert {**first, "seen": None} == {**second, "seen": None}
    assert len(first["seen"]) == len(second["seen"]) > 0
    rows = [row for report in (first, second) for batch in report["seen"] for row in batch]
    assert len(rows) == len(set(rows)) >= 24
    return first


def assert_close(ours, theirs):
    assert ours == pytest.approx(theirs, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("kind", TRAIN_OPS)
def test_fed_batches_train_as_on_one_device(tmp_path, kind):
    before, after = converted(tmp_path, FED.format(train=TRAIN_OPS[kind]))
    expected, job = reported(run_script(before)), on_two_ranks(after)
    assert_close(job["weights"], expected["weights"])
    assert_close(job["losses"], expected["losses"])
    assert len(list(after.parent.glob("out/events*"))) == 1


def test_one_rank_computes_the_same_bits_and_starts_no_hccl(tmp_path):
    before, after = converted(tmp_path, FED.format(train=TRAIN_OPS["clipped"]))
    expected = run_script(before).stdout
    for env in ({}, {"RANK_SIZE": 1}):
        outcome = run_script(after, env=env)
        assert outcome.stdout == expected
        assert len(outcome.sessions) == 1


def test_it_combines_with_loss_scaling_and_precision(tmp_path):
    options = ("--loss-scale", "dynamic", "--precision", "allow_mix_precision")
    before, after = converted(tmp_path, FED.format(train=TRAIN_OPS["clipped"]), *options)
    outcome = run_ranks(after)[0]
    assert outcome.sessions[0].options["precision_mode"] == "allow_mix_precision"
    assert_close(reported(outcome)["weights"], reported(run_script(before))["weights"])


@pytest.mark.parametrize("loop", LOOPS)
def test_a_pipeline_is_sharded_before_its_shuffle(tmp_path, loop):
    _, after = converted(tmp_path, PIPELINE.format(steps=".shuffle(26)") + LOOPS[loop] + FROM_CHECKPOINT)
    assert ".apply(shard).shuffle(" in after.read_text()
    on_two_ranks(after)


def test_a_pipeline_that_cannot_be_sharded_is_read_by_rank_0(tmp_path):
    code = PIPELINE.format(steps=".filter(lambda x, y: x[0] > 0.015)") + LOOPS["monitored"] + FROM_CHECKPOINT
    before, after = converted(tmp_path, code)
    assert_close(on_two_ranks(after)["weights"], reported(run_script(before, env={"BATCH": 8}))["weights"])


@pytest.mark.parametrize("kind", INPUT_FUNCTIONS)
def test_an_estimator_evaluates_every_sample(tmp_path, kind):
    before, after = converted(tmp_path, ESTIMATOR.format(input_fn=INPUT_FUNCTIONS[kind]))
    job = on_two_ranks(after, env={"BATCH": 1})
    assert job["count"] == 26
    assert_close(job["weights"], reported(run_script(before, env={"BATCH": 2}))["weights"])


@pytest.mark.parametrize("version", [None, "2.2.4", "2.3.1"])
def test_keras_arrays_train_as_on_one_device(tmp_path, version):
    imports = "import keras" if version else "from tensorflow import keras"
    env = packages_env(version) if version else {}
    before, after = converted(tmp_path, KERAS.format(imports=imports, given="X, Y, 8, shuffle=False"))
    job = on_two_ranks(after, env=env, cold=bool(version))
    assert_close(job["weights"], reported(run_script(before, env=env))["weights"])


@pytest.mark.parametrize("steps", ["", ".skip(2)"])
def test_keras_trains_on_a_dataset(tmp_path, steps):
    given = f"tf.data.Dataset.from_tensor_slices((X, Y)){steps}.batch(BATCH).repeat(), steps_per_epoch=3"
    before, after = converted(tmp_path, KERAS.format(imports="from tensorflow import keras", given=given))
    assert_close(on_two_ranks(after)["weights"], reported(run_script(before, env={"BATCH": 8}))["weights"])


def test_a_loader_without_a_seed_still_gives_the_ranks_different_rows(tmp_path):
    shuffle = "order = np.random.RandomState().permutation(26)\nX, Y = X[order], Y[order]\n"
    code = FED.format(train=TRAIN_OPS["minimize"]).replace("assert np.array_equal", "np.array_equal")
    on_two_ranks(converted(tmp_path, shuffle + code)[1])


def test_the_inline_form_runs_and_is_left_alone_by_a_second_run(tmp_path):
    code = DATA + FED.format(train=TRAIN_OPS["clipped"])
    options = ("-", "--distribute", "--loss-scale", "8", "--precision", "allow_mix_precision")
    first = command(*options, stdin=code.encode())
    again = command(*options, stdin=first.output)
    assert "npumigrate_distribute" not in first.text
    assert again.output == first.output
    assert "Left for you" not in first.errors + again.errors
    (tmp_path / "main.py").write_bytes(first.output)
    on_two_ranks(tmp_path / "main.py")


def test_it_combines_with_obs_staging(tmp_path):
    _, after = converted(tmp_path, FED.format(train=TRAIN_OPS["minimize"]), "--obs-output", "out=obs://bucket/results")
    (tmp_path / "obs" / "bucket").mkdir(parents=True)
    outcomes = run_ranks(after, obs_root=tmp_path / "obs")
    assert len({next(line for line in it.stdout.splitlines() if "losses" in line)[:60] for it in outcomes}) == 1
    assert list((tmp_path / "obs" / "bucket" / "results").glob("model.index"))


def test_two_keras_models_and_two_train_ops_in_one_run(tmp_path):
    # One line builds both steps before either runs, and some variables are initialised before Keras asks.
    models = """
models = [tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[3])]) for _ in range(2)]
for model in models:
    model.compile("sgd", "mse")
    model._make_train_function()
session = tf.keras.backend.get_session()
models.append(tf.keras.Sequential([tf.keras.layers.Dense(n, input_shape=[3]) for n in (3, 3, 1)]))
models[2].compile("sgd", "mse")
session.run(models[2].weights[0].initializer)
for model in reversed(models):
    model.fit(X, Y, 8, verbose=0)
"""
    train = TRAIN_OPS["minimize"] + "\ntrain = [train, tf.train.AdamOptimizer().minimize(x * tf.Variable(1.0))]"
    on_two_ranks(converted(tmp_path, models + FED.format(train=train))[1])


def test_the_docs_take_the_lenet_to_eight_ranks(tmp_path):
    page = (ROOT / "docs" / "several-devices.md").read_text("utf-8")
    commands, added, report, launch = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:4]
    folder = shutil.copytree(ROOT / "fixtures" / "lenet", tmp_path / "lenet")
    printed = ""
    with warm_starts():
        for line in commands.splitlines():
            result = command(*shlex.split(line)[1:], cwd=folder)
            assert result.status == 0, result.text + result.errors
            printed += " ".join(result.text.split())
    assert added in (folder / "Train.py").read_text()
    assert all(line.removeprefix("✓ ") in printed for line in report.splitlines())

    write_project(tmp_path / "dev", {f"davinci{number}": "" for number in range(8)})
    (tmp_path / "hccn.conf").write_text("".join(f"address_{number}=10.20.{number}.5\n" for number in range(8)))
    made_up = ["--dry-run", "--chip", "910", "--dev-folder", tmp_path / "dev", "--hccn-conf", tmp_path / "hccn.conf"]
    _, launcher, *arguments = shlex.split(launch)
    table = subprocess.check_output([sys.executable, launcher, *made_up, *arguments], cwd=folder)
    assert len(json.loads(table)["server_list"][0]["device"]) == 8
