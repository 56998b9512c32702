"""The walk ends on any program, and says so where it had to leave something out."""

import ast
import re

import pytest
from migrating import migrate, write_project
from staging_blocks import steps_in

from npumigrate.frameworks.names import new_project
from npumigrate.staging.paths.expressions import Expressions
from npumigrate.staging.paths.folders import spelled
from npumigrate.staging.paths.scripts import may_be_job
from npumigrate.staging.paths.walker import walk_script

HEADER = "import os\nimport numpy as np\nimport tensorflow as tf\n"
TRAINING = 'np.load("decoy/x.npy")\ntf.train.Saver().save(tf.Session(), "model/weights")\n'
ALL_HIDDEN = "hide_options('--data_url', '--train_url', '--init_method')"
URLS = {"obs_data": ("obs://b/in",), "obs_output": ("obs://b/out",)}


def call_chain(length):
    calls = "".join(f"def f{n + 1}(p):\n    return f{n}(p)\n" for n in range(length))
    return f'def f0(p):\n    return np.load(p)\n{calls}f{length}("data/x.npy")\n'


def call_tree(height):
    calls = "".join(f'def f{n + 1}(p):\n    f{n}(p + "a"); f{n}(p + "b")\n' + "    pass\n" * 30 for n in range(height))
    return f'def f0(p):\n    np.load(p)\n{calls}f{height}("data/")\n'


def dispatch_table(size):
    functions = "".join(f'def f{n}():\n    np.load("data{n}/x.npy")\n' for n in range(size))
    return f"{functions}[{', '.join(f'f{n}' for n in range(size))}][choice]()\n"


def load(folder, code, **modules):
    write_project(folder, {"main.py": HEADER + code, **{f"{name}.py": text for name, text in modules.items()}})
    return new_project().load(folder.resolve() / "main.py")


def paths(folder, code):
    walk = walk_script(load(folder, code))
    assert walk.is_complete
    return [spelled(access) for access in walk.accesses]


@pytest.mark.parametrize(
    ("code", "reason"),
    [(call_chain(100), "nested too deeply"), (call_tree(14), "too many calls"), (dispatch_table(70), "too many func")],
    ids=["depth", "steps", "values"],
)
def test_a_walk_that_was_cut_short_picks_nothing_and_says_so(tmp_path, code, reason):
    migrated = migrate(tmp_path, HEADER + code + TRAINING, **URLS)
    [finding] = migrated.of("obs-staging", "manual")
    assert finding.blocking
    assert re.search(f"stopped early.*{reason}.*--obs-data .*--obs-output ", finding.message)
    assert steps_in(migrated.code) == ["resume_and_upload('.', 'obs://b/out')", ALL_HIDDEN]


def test_training_may_be_in_the_part_that_was_left_out(tmp_path):
    code = call_chain(100).replace("np.load(p)", "tf.train.Saver().save(None, p)")
    [finding] = migrate(tmp_path, HEADER + code).of("obs-staging", "manual")
    assert "stopped early" in finding.message
    assert not finding.blocking


def test_named_folders_need_no_complete_walk(tmp_path):
    named = {"obs_data": ("data=obs://b/in",), "obs_output": ("model=obs://b/out",)}
    migrated = migrate(tmp_path, HEADER + call_chain(100) + TRAINING, **named)
    assert not migrated.of("obs-staging", "manual")
    assert "obs://b/out is fetched first" in migrated.of("obs-staging")[0].message
    assert not migrate(tmp_path, migrated.code).changed


def test_a_block_is_kept_when_a_later_walk_is_cut_short(tmp_path):
    staged = migrate(tmp_path, HEADER + TRAINING, obs_data=("obs://b/in",), obs_output=("model=obs://b/out",))
    later = migrate(tmp_path, staged.code + call_chain(100))
    assert not later.changed
    assert "stopped early" in later.of("obs-staging")[0].message


@pytest.mark.parametrize(
    "step",
    [
        "def f{n}():\n    return f{m}()\n",
        "def f{n}():\n    return tf.cond(lambda: tf.map_fn(f{m}))\n",
        "class f{n}:\n    def __init__(self):\n        f{m}()\n",
        "class C{n}:\n    def __call__(self):\n        return f{m}()\nf{n} = C{n}()\n",
        "class C{n}:\n    @property\n    def x(self):\n        return f{m}()\nf{n} = lambda: getattr(C{n}(), 'x')\n",
        "class C{n}:\n    def end(self):\n        f{m}()\nf{n} = lambda: tf.run(C{n}())\n",
    ],
    ids=["function", "callback", "constructor", "callable", "property", "hook"],
)
def test_deep_chains_stop_before_pythons_own_limit(tmp_path, step):
    code = "".join(step.format(n=n, m=n + 1) for n in range(300)) + "f0()\n"
    assert not walk_script(load(tmp_path, code)).is_complete


def test_long_code_is_walked_to_its_end(tmp_path):
    assert paths(tmp_path, call_chain(40)) == ["data/x.npy"]
    assert paths(tmp_path, "x = [" + "1, " * 200 + "open('last')]") == ["last"]
    assert paths(tmp_path, "x = open('first')" + " + 1" * 400) == ["first"]


def test_a_helper_that_was_called_often_is_still_walked(tmp_path):
    helper = "def layer(x, path=None):\n" + "    x = tf.nn.relu(x)\n" * 8 + "    if path:\n        np.load(path)\n"
    calls = "".join(f"layer(tf.op{n}())\n" for n in range(100))
    assert paths(tmp_path, helper + calls + "layer(x, 'data/x.npy')") == ["data/x.npy"]


@pytest.mark.parametrize(
    "code",
    [
        "def f(mode):\n    if mode == 'b':\n        open('found')\nf('a')\nf('b')",
        "def f(p):\n    return p + 'nd'\nf('a')\nopen(f('fou'))",
        "on = False\ndef f(x):\n    if on:\n        open('found')\nf(tf.a())\non = True\nf(tf.b())",
        "table = {'a': tf.x, 'b': open}\ndef f(key):\n    table[key]('found')\nf('a')\nf('b')",
        "def same(x):\n    return x\nsame(tf.a())\nsame(tf.train.Saver()).save(None, 'found')",
    ],
    ids=["comparison", "result", "global", "key", "argument"],
)
def test_a_similar_call_is_walked_if_it_can_turn_out_differently(tmp_path, code):
    assert paths(tmp_path, code) == ["found"]


def test_many_paths_are_merged_and_none_is_lost(tmp_path):
    files = [f"data/part{n}/x" for n in range(30)] + ["extra/y"]
    assert paths(tmp_path, f"for file in {files}:\n    open(file)") == ["data/part*", "extra/y"]
    scattered = [f"{n}/x" for n in range(30)]
    assert paths(tmp_path, f"for file in {scattered}:\n    open(file)") == ["*"]


@pytest.mark.parametrize(
    "make",
    [
        lambda size: "ds = tf.data.Dataset.range(3)\n" + "if a:\n    ds = ds.map(f)\nelse:\n    ds = ds.x()\n" * size,
        lambda size: (
            "def g0(x, name):\n    return tf.nn.relu(x, name)\n"
            + "".join(f"def g{n + 1}(x, p):\n    return g{n}(g{n}(x, p + 'a'), p + 'b')\n" for n in range(size // 10))
            + f"g{size // 10}(tf.zeros(1), 'net')"
        ),
    ],
    ids=["branches", "model-helpers"],
)
def test_work_grows_in_step_with_the_script(tmp_path, monkeypatch, make):
    visited = []
    value = Expressions.value

    def counted(self, node, frame):
        if isinstance(node, ast.Call):
            visited.append(node)
        return value(self, node, frame)

    monkeypatch.setattr(Expressions, "value", counted)
    paths(tmp_path, make(100))
    small = len(visited)
    visited.clear()
    paths(tmp_path, make(300))
    assert len(visited) <= 3.5 * small


def test_a_program_that_names_no_training_call_needs_no_walk(tmp_path):
    assert not may_be_job(load(tmp_path, "np.load('x')  # minimize, Session\n"))
    assert may_be_job(load(tmp_path, "import net\nnet.go()\n", net="from keras.models import save_model as go\n"))


@pytest.mark.parametrize(
    "start",
    ["tf.app.run()", "tf.app.run(None)", "tf.compat.v1.app.run(main=main)", "from absl import app\napp.run(main)"],
)
def test_runners_call_main(tmp_path, start):
    assert paths(tmp_path, f"def main(_):\n    open('found')\n{start}") == ["found"]
