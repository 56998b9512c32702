"""Which input `--static-batch` may shorten. The programs run against a small fake, which counts what each use gets."""

import sys
import textwrap
from unittest.mock import MagicMock

import pytest
from migrating import migrate, migrate_project

HEAD = "import functools\nimport tensorflow as tf\nrows = tf.data.Dataset.range(10)\n"
TRAIN, EVAL = "tf.estimator.ModeKeys.TRAIN", "tf.estimator.ModeKeys.EVAL"


class Dataset:
    def __init__(self, size):
        self.size = size

    def batch(self, batch_size, drop_remainder=False):
        assert isinstance(drop_remainder, bool)
        return Dataset(self.size - self.size % batch_size * drop_remainder)

    def prefetch(self, count):
        return self


class Estimator:
    def __init__(self):
        self.sizes = []

    def _read(self, input_fn, mode):
        takes_mode = hasattr(input_fn, "__code__") and input_fn.__code__.co_varnames[:1] == ("mode",)
        self.sizes.append((input_fn(mode) if takes_mode else input_fn()).size)

    def train(self, input_fn):
        self._read(input_fn, "train")

    def evaluate(self, input_fn):
        self._read(input_fn, "eval")

    predict = evaluate

    def fit(self, data, validation_data=None):
        self.sizes += [item.size for item in (data, validation_data) if item]


def sizes_seen(code, monkeypatch):
    tf = MagicMock()
    tf.data.Dataset.range = Dataset
    tf.estimator.ModeKeys.TRAIN, tf.estimator.ModeKeys.EVAL = "train", "eval"
    monkeypatch.setitem(sys.modules, "tensorflow", tf)
    model = Estimator()
    exec(code, {"model": model})
    return model.sizes


def migrated(folder, body):
    return migrate(folder, HEAD + textwrap.dedent(body), static_batch=True, select=("static-batch",))


SHARED = {
    "two functions": (
        """
        def first(): return rows.batch(4).prefetch(1)
        def second(): return rows.batch(4)
        model.train(first); model.predict(second)
        """,
        [8, 10],
    ),
    "one function, no way to tell it": (
        """
        def train_input_fn(): return rows.batch(4)
        model.train(train_input_fn); model.evaluate(train_input_fn)
        """,
        [10, 10],
    ),
    "a flag": (
        """
        def data(is_training=False): return rows.batch(4)
        model.train(lambda: data(True)); model.evaluate(data)
        """,
        [8, 10],
    ),
    "a flag that is a number": (
        """
        def data(training): return rows.batch(4)
        model.train(lambda: data(1)); model.evaluate(lambda: data(0))
        """,
        [8, 10],
    ),
    "a flag that evaluation sets too": (
        """
        def data(training=True): return rows.batch(4)
        model.train(lambda: data()); model.evaluate(lambda: data(training=True)); model.predict(data)
        """,
        [8, 10, 10],
    ),
    "a branch for each": (
        """
        def data(is_training):
            if is_training:
                return rows.batch(4)
            return rows.batch(3)
        model.train(lambda: data(True)); model.evaluate(lambda: data(False))
        """,
        [8, 10],
    ),
    "the Estimator's mode": (
        """
        def data(mode): return rows.batch(4)
        model.train(data); model.evaluate(data)
        """,
        [8, 10],
    ),
    "a mode that is passed": (
        f"""
        def data(mode):
            shuffles = mode == {TRAIN}
            return rows.batch(4)
        model.train(lambda: data({TRAIN})); model.evaluate(lambda: data({EVAL}))
        """,
        [8, 10],
    ),
    "evaluation on the training split": (
        """
        def data(split):
            shuffles = split == "train"
            return rows.batch(4)
        model.train(lambda: data("train")); model.evaluate(lambda: data("train"))
        """,
        [8, 10],
    ),
    "a builder": (
        """
        def build(size):
            def input_fn():
                return rows.batch(size)
            return input_fn
        first, second = build(4), build(4)
        model.train(input_fn=first); model.predict(input_fn=second)
        """,
        [8, 10],
    ),
    "one built function for both": (
        """
        def build(is_training):
            return lambda: rows.batch(4)
        both = build(True)
        model.train(both); model.predict(both)
        """,
        [10, 10],
    ),
    "partial": (
        """
        def data(size): return rows.batch(size)
        model.train(functools.partial(data, 4)); model.predict(functools.partial(data, 4))
        """,
        [8, 10],
    ),
    "a helper below both": (
        """
        def batched(data): return data.batch(4)
        def first(): return batched(rows)
        def second(): return batched(rows)
        model.train(first); model.predict(second)
        """,
        [8, 10],
    ),
    "a use that cannot be seen": (
        """
        def data(): return rows.batch(4)
        model.train(data); getattr(model, "predict")(data)
        """,
        [10, 10],
    ),
    "handed to a function of the user's": (
        """
        def data(): return rows.batch(4)
        def score(source): model.predict(source)
        model.train(data); score(data)
        """,
        [10, 10],
    ),
    "called from a loop": (
        """
        def data(): return rows.batch(4)
        model.train(data)
        for name, source in {"all": data}.items():
            model.predict(source)
        """,
        [10, 10],
    ),
    "Keras": ("model.fit(rows.batch(4), validation_data=rows.batch(4))", [8, 10]),
    "Keras, one dataset": ("data = rows.batch(4)\nmodel.fit(data, validation_data=data)", [10, 10]),
    "False is overruled": ("model.fit(rows.batch(4, False))", [8]),
}


@pytest.mark.parametrize(("body", "sizes"), SHARED.values(), ids=SHARED)
def test_only_training_loses_samples(body, sizes, tmp_path, monkeypatch):
    result = migrated(tmp_path, body)
    assert sizes_seen(result.code, monkeypatch) == sizes
    assert bool(result.of("static-batch", "manual")) == (10 in sizes)


STEP = "step = tf.train.AdamOptimizer().minimize(model(iterator.get_next()))\n"
LEFT = {
    "batched again": "model.fit(rows.batch(100).map(parse).unbatch().batch(4, drop_remainder=True))",
    "windows": "model.fit(rows.window(3).flat_map(lambda window: tf.data.Dataset.from_tensors(window).batch(3)))",
    "an end after the repeat": "model.predict(rows.repeat().take(10).batch(4))",
    "repeats only for training": "data = rows.repeat() if flag else rows\nmodel.predict(data.batch(4))",
    "fed test data": "iterator = tf.data.Dataset.from_tensor_slices(x).batch(4).make_initializable_iterator()\n"
    + STEP
    + "for part in parts:\n    sess.run(iterator.initializer, feed_dict={x: part})",
    "started twice": "iterator = rows.batch(4).make_initializable_iterator()\n"
    + STEP
    + "sess.run(iterator.initializer)\nsess.run(step)\nsess.run(iterator.initializer)",
    "started twice by a helper": "iterator = rows.batch(4).make_initializable_iterator()\n"
    + STEP
    + "def epoch(op):\n    sess.run(iterator.initializer)\n    sess.run(op)\nepoch(step)\nepoch(accuracy)",
    "a shared iterator": STEP + "second = iterator.make_initializer(rows.batch(4))",
    "named for training, used to predict": "train_data = rows.batch(4)\n"
    "sess.run(model(train_data.make_one_shot_iterator().get_next()))",
    "a queue": "model.fit(tf.train.batch([x], 4))",
    "another library": "import petl\nmodel.fit(petl.table().batch(4))",
}


@pytest.mark.parametrize("body", LEFT.values(), ids=LEFT)
def test_left_alone(body, tmp_path):
    assert not migrated(tmp_path, body).changed


CHANGED = {
    "endless": "sess.run(rows.repeat().shuffle(9).batch(4).make_one_shot_iterator().get_next())",
    "padded": "model.fit(rows.padded_batch(4, [20]))",
    "fused": "model.fit(rows.apply(tf.data.experimental.map_and_batch(parse, 4)))",
    "one of a shared iterator's": "train_start = iterator.make_initializer(rows.batch(4))\n"
    "test_start = iterator.make_initializer(rows.batch(4))",
}


@pytest.mark.parametrize("body", CHANGED.values(), ids=CHANGED)
def test_changed_once(body, tmp_path):
    code = migrated(tmp_path, body).code
    assert code.count("drop_remainder=True") == 1
    assert "drop_remainder" in code.splitlines()[3]


def test_without_the_flag_it_is_only_offered(tmp_path):
    result = migrate(tmp_path, HEAD + CHANGED["padded"], select=("static-batch",))
    assert not result.changed
    assert [note.flag for note in result.findings] == ["--static-batch"]


def test_evaluation_that_drops_already_is_reported(tmp_path):
    result = migrate(tmp_path, HEAD + "model.predict(rows.batch(4, drop_remainder=True))", select=("static-batch",))
    assert ["drops its last samples" in note.message for note in result.findings] == [True]


@pytest.mark.parametrize(("other", "changes"), [("train", True), ("predict", False)])
def test_uses_in_other_files_count(other, changes, tmp_path):
    files = {
        "data.py": HEAD + "def train_input():\n    return rows.batch(4)\n",
        "first.py": "import data\nmodel.train(data.train_input)\n",
        "second.py": f"from data import train_input as source\nmodel.{other}(source)\n",
    }
    results = migrate_project(tmp_path, files, static_batch=True, select=("static-batch",))
    assert results["data.py"].changed == changes


SESSION_LOOP = """\
class Model:
    def __init__(self, batch):
        self.batch, self.rate = batch, tf.placeholder(tf.float32)
        self.loss = tf.layers.dense(batch, 1)
batch = rows.{}.make_one_shot_iterator().get_next()
model = Model(batch)
step = tf.train.AdamOptimizer().minimize(model.loss)
"""


@pytest.mark.parametrize("pipeline", ["batch(4).repeat()", "repeat().batch(4)"])
@pytest.mark.parametrize(
    ("use", "is_fed"),
    [
        ("sess.run(model.loss, {batch: data})", True),
        ("model.loss.eval(feed_dict={model.batch: data})", True),
        ("feed = {}\nfeed[batch] = data", True),
        ("sess.run(model.loss, dict(zip([batch], [data])))", True),
        ("sess.run(step, {model.rate: rate})", False),
    ],
)
def test_a_batch_that_is_also_fed_keeps_its_open_shape(pipeline, use, is_fed, tmp_path):
    result = migrated(tmp_path, SESSION_LOOP.format(pipeline) + use)
    assert result.changed != is_fed
    assert ["a feed also replaces" in note.message for note in result.findings] == [is_fed]


@pytest.mark.parametrize(("use", "changes"), [("train", True), ("predict", False)])
def test_data_is_followed_through_any_number_of_functions(use, changes, tmp_path):
    wrappers = "".join(f"def f{n + 1}(): return f{n}()\n" for n in range(40))
    body = f"def f0(): return rows.batch(4)\n{wrappers}model.train(f40)\nmodel.{use}(f40)"
    assert migrated(tmp_path, body).changed == changes


RECURSIVE = {
    "its own function": "def data(): return data() if flag else rows.batch(4)\nmodel.train(data)",
    "functions that only call one another": "def data(): return rows.batch(4)\n"
    "def first(): return data() or second()\ndef second(): return first()",
}


@pytest.mark.parametrize("body", RECURSIVE.values(), ids=RECURSIVE)
def test_a_recursive_route_is_not_taken_for_training(body, tmp_path):
    result = migrated(tmp_path, body)
    assert not result.changed
    assert ["Cannot tell" in note.message for note in result.findings] == [True]


def test_a_comment_does_not_hide_a_batch_that_never_drops(tmp_path):
    body = "drop = False  # not drop_remainder=True\nmodel.fit(rows.batch(4, drop_remainder=drop))"
    assert ["Cannot tell" in note.message for note in migrated(tmp_path, body).findings] == [True]


@pytest.mark.parametrize(
    ("dataset", "words"),
    [
        ("rows.repeat().padded_batch(4, ([], [80, None]))", "Dimension 2 of the batch, written as [80, None],"),
        ("rows.padded_batch(4, padded_shapes={'ids': tf.TensorShape([-1])})", "Dimension 1 of the batch"),
        ("tf.data.Dataset.from_generator(make, tf.int32, [None]).shuffle(9).batch(4)", "Dimension 1 of the batch"),
        ("rows.batch(tf.placeholder(tf.int64, []))", "dimension 0"),
    ],
)
def test_no_sample_is_dropped_while_another_dimension_varies(tmp_path, dataset, words):
    result = migrated(tmp_path, f"model.fit({dataset})")
    assert not result.changed
    assert [words in note.message for note in result.findings] == [True]
