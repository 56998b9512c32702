"""Where the tutorial form of a config would do harm, and configs that need brackets."""

import pytest
from migrating import migrate, migrate_project
from running import run_script

from npumigrate.semantics.program import Answer, Program

OPENS = "import tensorflow as tf\nsess = tf.Session()\n"
SAFE_FORM = "sess = tf.Session(config=npu_config_proto())"


@pytest.mark.parametrize(("answer", "adds_names"), [(Answer.NO, True), (Answer.UNKNOWN, False), (Answer.YES, False)])
def test_global_names_are_added_only_if_nothing_can_import_them(answer, adds_names, tmp_path, monkeypatch):
    monkeypatch.setattr(Program, "is_imported", answer)
    code = migrate(tmp_path, OPENS).code
    assert ("config = tf.ConfigProto()" in code) == adds_names
    assert (SAFE_FORM in code) != adds_names


@pytest.mark.tensorflow
def test_an_importer_among_many_folders_keeps_its_names(tmp_path):
    for number in range(40):
        (tmp_path / f"run{number}").mkdir()
    train = 'import sys\nsys.path.append("..")\nconfig = "mine"\nfrom common import *\nprint(config)\n'
    migrated = migrate_project(tmp_path, {"common.py": OPENS, "scripts/train.py": train})
    assert SAFE_FORM in migrated["common.py"].code
    assert run_script(tmp_path / "scripts" / "train.py").stdout == "mine\n"


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("tf.Session(config=(yield))", "npu_config_proto((yield))"),
        ("tf.estimator.Estimator(model_fn, config=(yield))", "_with_session_defaults((yield))"),
        ("tf.contrib.learn.Estimator(model_fn, config=(yield))", "npu_run_config_init((yield) or "),
        ("tf.contrib.learn.Estimator(model_fn, config=a if b else c)", "npu_run_config_init((a if b else c) or "),
        ("tf.train.MonitoredSession((yield))", "(yield) or tf.train.ChiefSessionCreator("),
        ("tf.train.MonitoredSession(a if b else None)", "((a if b else None) or tf.train.ChiefSessionCreator("),
    ],
)
def test_a_wrapped_config_has_the_brackets_that_it_needs(call, expected, tmp_path):
    code = migrate(tmp_path, f"import tensorflow as tf\n\ndef build():\n    made = {call}\n").code
    compile(code, "main.py", "exec")
    assert expected in code


def test_a_condition_about_output_is_not_one_about_a_tpu(tmp_path):
    code = "import tensorflow as tf\nif output:\n    tf.estimator.tpu.TPUEstimator(model_fn, use_tpu=True)\n"
    assert "use_tpu=False" in migrate(tmp_path, code).code
