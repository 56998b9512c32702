"""Which files count as eager or TensorFlow 2 code, and so are left alone."""

import pytest
from migrating import migrate, migrate_project

TF = "import tensorflow as tf\n"
KERAS = "model = tf.keras.Sequential()\nwith tf.device('/gpu:0'):\n    model.fit(x, y)\n"
TAPE = "def step(x):\n    with tf.GradientTape() as tape:\n        return tape.gradient(x, x)\n"
SESSION = "tf.compat.v1.Session().run(step(x))\n"

EAGER = {
    "contrib": "import tensorflow.contrib.eager as tfe\ntfe.enable_eager_execution()\n" + KERAS,
    "if it is off": "if not tf.executing_eagerly():\n    tf.compat.v1.enable_eager_execution()\n" + KERAS,
    "deep in calls": "def f0():\n    tf.enable_eager_execution()\n"
    + "".join(f"def f{n + 1}():\n    f{n}()\n" for n in range(9))
    + "tf.app.run(f9)\n"
    + KERAS,
    "a main that a library starts": "def main():\n    tf.enable_eager_execution()\nfire.Fire(main)\n" + KERAS,
    "tape": TAPE + KERAS,
    "version 2 name": "tf.random.set_seed(1)\n" + KERAS,
    "numpy": "print(tf.add(1, 2).numpy())\n" + KERAS,
}
GRAPH = {
    "compat.v1": "tf.compat.v1.disable_eager_execution()\ntf.random.set_seed(1)\n" + SESSION,
    "tape in a graph": TAPE + SESSION,
    "flag": "if args.eager:\n    tf.enable_eager_execution()\n" + TAPE + KERAS,
    "flag around a function": "def debug():\n    tf.enable_eager_execution()\nif args.debug:\n    debug()\n" + KERAS,
    "flag around main": "def main():\n    tf.enable_eager_execution()\nif args.debug:\n    main()\n" + KERAS,
    "both modes": "tf.enable_eager_execution()\nwith tf.Graph().as_default():\n    " + SESSION,
    "either version": "try:\n    tf.random.set_seed(1)\nexcept AttributeError:\n    tf.set_random_seed(1)\n" + KERAS,
    "the version 1 layer": "import npu_device\nnpu_device.compat.enable_v1()\n" + KERAS,
    "overruled": "# npumigrate: ignore-file[eager-code]\n" + TAPE + KERAS,
}


def is_left(result):
    return any("left alone" in note.message for note in result.of("eager-code"))


@pytest.mark.parametrize("body", EAGER.values(), ids=EAGER)
def test_eager_code_is_told_of_npu_device(body, tmp_path):
    result = migrate(tmp_path, TF + body, npu_ops=True)
    assert not result.changed
    assert [(note.blocking, "npu_device" in note.message) for note in result.findings] == [(True, True)]


@pytest.mark.parametrize("body", GRAPH.values(), ids=GRAPH)
def test_graph_code_is_not_left(body, tmp_path):
    assert not is_left(migrate(tmp_path, TF + body))


@pytest.mark.parametrize("comment", ["", "# no npu_device.compat.enable_v1() here\n"])
def test_code_on_npu_device_blocks_nothing(comment, tmp_path):
    result = migrate(tmp_path, TF + comment + "import npu_device\nnpu_device.open().as_default()\n" + KERAS)
    assert not result.changed
    assert [note.blocking for note in result.findings] == [False]


def test_a_tape_follows_the_script_that_imports_it(tmp_path):
    files = {"steps.py": TF + TAPE, "main.py": TF + "from steps import step\n" + SESSION}
    results = migrate_project(tmp_path, files)
    assert not any(map(is_left, results.values()))
    assert results["main.py"].changed


def test_keras_code_follows_the_files_that_it_runs_with(tmp_path):
    files = {
        "setup_mode.py": TF + "tf.enable_eager_execution()\n",
        "first.py": TF + "import setup_mode\n" + KERAS,
        "fitting.py": TF + "def run():\n    tf.keras.Sequential().fit(x, y)\n",
        "second.py": TF + "import fitting\ntf.enable_eager_execution()\nfitting.run()\n",
    }
    results = migrate_project(tmp_path, files)
    assert all(is_left(result) and not result.changed for result in results.values())
