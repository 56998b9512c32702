"""Finding train ops, their optimizers, and the calls that compute their gradients."""

import ast

import pytest
from migrating import write_project

from npumigrate.frameworks.names import new_project
from npumigrate.frameworks.training import OptimizerKind, gradient_sources, library_trainers, train_ops

IMPORTS = "import functools\nimport scipy.optimize\nimport tensorflow as tf\nfrom npu_bridge.npu_init import *\n"
ADAM = "tf.train.AdamOptimizer()"


def load(folder, code, **neighbours):
    files = {f"{name}.py": IMPORTS + text for name, text in {"main": code, **neighbours}.items()}
    write_project(folder, files)
    return new_project().load(folder / "main.py")


def sources(module):
    [train_op] = train_ops(module)
    return sorted(ast.unparse(source.node) for source in gradient_sources(module, train_op.call))


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (f"opt = {ADAM}", OptimizerKind.GRAPH),
        ("opt = tf.keras.optimizers.Adam()", OptimizerKind.KERAS),
        ("opt = {'adam': tf.train.AdamOptimizer}[name](0.1)", OptimizerKind.GRAPH),
        (f"table = {{'adam': {ADAM}}}\nopt = table[name]", OptimizerKind.GRAPH),
        ("make = functools.partial(tf.train.MomentumOptimizer, momentum=0.9)\nopt = make(0.1)", OptimizerKind.GRAPH),
        ("opt = getattr(tf.train, name)(0.1)", OptimizerKind.GRAPH),
        ("class Mine(tf.train.Optimizer):\n    pass\nopt = Mine()", OptimizerKind.GRAPH),
        ("opt = make_optimizer()", OptimizerKind.UNKNOWN),
    ],
)
def test_the_kind_of_an_optimizer(tmp_path, code, kind):
    [train_op] = train_ops(load(tmp_path, f"{code}\nopt.minimize(loss)\n"))

    assert train_op.optimizer.kind is kind


@pytest.mark.parametrize(
    "code",
    [
        "scipy.optimize.minimize(f, start)",
        "class Solver:\n    def minimize(self, f):\n        pass\nSolver().minimize(f)",
        "class Mine(tf.train.Optimizer):\n    def apply_gradients(self, pairs):\n        opt.apply_gradients(pairs)",
    ],
)
def test_calls_that_make_no_train_op(tmp_path, code):
    assert train_ops(load(tmp_path, code)) == []


def test_an_optimizer_that_an_importer_passes_in(tmp_path):
    module = load(tmp_path, "def train(opt):\n    opt.minimize(loss)\n", script=f"import main\nmain.train({ADAM})\n")

    assert [train_op.optimizer.kind for train_op in train_ops(module)] == [OptimizerKind.GRAPH]


def test_scaling_is_seen_through_any_number_of_wrappers(tmp_path):
    wrappers = "opt = NPUDistributedOptimizer(opt)\n" * 2000
    code = f"opt = NPULossScaleOptimizer({ADAM}, manager)\n{wrappers}opt.minimize(loss)\n"

    [train_op] = train_ops(load(tmp_path, code))

    optimizer = train_op.optimizer
    assert (len(optimizer.scalers), optimizer.is_always_scaled, optimizer.is_distributed) == (1, True, True)


def test_scaling_on_one_path_only(tmp_path):
    code = f"opt = {ADAM}\nfor _ in steps:\n    if half:\n        opt = NPULossScaleOptimizer(opt, manager)\n"

    [train_op] = train_ops(load(tmp_path, code + "opt.minimize(loss)\n"))

    assert train_op.optimizer.scalers and not train_op.optimizer.is_always_scaled


def test_gradients_are_followed_through_lists_and_functions(tmp_path):
    code = f"""
import towers
def apply(opt, *, pairs):
    opt.apply_gradients([(tf.clip_by_norm(g, 1), v) for g, v in pairs])
unused = tf.gradients(other_loss, variables)
collected = []
collected.append(tf.gradients(loss, variables))
apply({ADAM}, pairs=zip(sum(collected) + towers.compute(), variables))
"""
    module = load(tmp_path, code, towers="def compute():\n    return opt.compute_gradients(tower_loss)\n")

    assert sources(module) == ["opt.compute_gradients(tower_loss)", "tf.gradients(loss, variables)"]


def test_no_source_of_gradients_is_too_far_away(tmp_path):
    chain = "".join(f"g{number + 1} = clip(g{number})\n" for number in range(2000))
    code = f"g0 = tf.gradients(far, v)\n{chain}{ADAM}.apply_gradients(zip(g2000 + tf.gradients(near, v), v))\n"

    assert sources(load(tmp_path, code)) == ["tf.gradients(far, v)", "tf.gradients(near, v)"]


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("tf.keras.Sequential().compile('adam', 'mse')", 1),
        ("tf.estimator.DNNClassifier([8], columns)", 1),
        ("from tensorflow.keras import layers\nmodel.compile('adam', 'mse')", 1),
        ("model.compile(source, flags)  # not keras", 0),
        ("import re\nre.compile(pattern, re.ASCII)", 0),
    ],
)
def test_calls_that_leave_the_train_op_to_a_library(tmp_path, code, count):
    assert len(library_trainers(load(tmp_path, code))) == count
