"""The work of the dataset and Keras rules grows in step with the input. It is counted in function calls."""

import cProfile
import pstats

import pytest

from npumigrate import migrate_source

HEAD = "import tensorflow as tf\ndata = tf.data.Dataset.range(3)\n"
TRAINING = "tf.train.AdamOptimizer().minimize(data.make_one_shot_iterator().get_next())\n"
SOURCE = "def f0():\n    return data.batch(2)\n"

# The start, a part that is repeated with its number `i` and the next one `j`, and the end.
SHAPES = {
    "branches": ("", "if a:\n    data = data.map(f)\nelse:\n    data = data.batch(2)\n", TRAINING),
    "a long chain": ("", "data = data.map(f).batch(2)\n", TRAINING),
    "many batch calls": ("", "data = data.map(f)\nmodel.fit(data.batch(2))\n", ""),
    "many input functions": (
        "",
        "def f{i}(is_training):\n    return data.batch(2)\n"
        "model.train(lambda: f{i}(True))\nmodel.evaluate(lambda: f{i}(False))\n",
        "",
    ),
    "routes that split and join": (SOURCE, "def f{j}():\n    return f{i}() if a else f{i}()\n", "model.train(f{j})\n"),
    "callbacks in a pipeline": ("", "def f{i}(x):\n    return tf.py_func(g, [f{j}(x)], t)\n", "data.map(f0)\n"),
    "Keras resets": ("", "if a:\n    tf.keras.backend.clear_session()\n    tf.keras.Sequential().fit(x)\n", ""),
    "Keras resets before one use": (
        "",
        "if a:\n    tf.keras.backend.clear_session()\n",
        "tf.keras.Sequential().fit(x)\n",
    ),
    "methods of one name": (
        "tf.keras.Sequential()\n",
        "class C{i}:\n    def build(self):\n        self.inner.build()\n",
        "thing.build()\n",
    ),
}


def work(shape, count):
    start, part, end = shape
    middle = "".join(part.format(i=i, j=i + 1) for i in range(count))
    code = HEAD + start + middle + end.format(j=count)
    with cProfile.Profile() as profile:
        migrate_source(code, static_batch=True, select=("static-batch", "py-func", "keras"))
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_four_times_the_input_is_at_most_five_times_the_work(shape):
    work(shape, 1)  # loads the rules
    assert work(shape, 160) < 5 * work(shape, 40)
