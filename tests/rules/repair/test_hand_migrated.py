"""Repairs of a migration by hand, as the session sees them, and correct migrations that span several files."""

import pytest
from migrating import ROOT, migrate, migrate_project
from running import run_script

HEAD = "import tensorflow as tf\nfrom npu_bridge.npu_init import *\n"
ENTRY = """
config = tf.ConfigProto()
custom_op = config.graph_options.rewrite_options.custom_optimizers.add()
custom_op.name = "NpuOptimizer"
config.graph_options.rewrite_options.memory_optimization = RewriterConfig.OFF
"""
REMAPPING = "config.graph_options.rewrite_options.remapping = RewriterConfig.OFF\n"
OPEN = "sess = tf.Session(config=config)\n"
MIXED = {"mix_compile_mode": True}


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("unused-config/forgotten", [MIXED, MIXED, {}]),
        ("repeated-optimizer/twice", [MIXED | {"hcom_parallel": True}, MIXED]),
        ("optimizer-name/misspelt-and-missing", [{}, MIXED, {}]),
    ],
)
def test_the_options_reach_the_session(case, options, tmp_path):
    result = migrate(tmp_path, (ROOT / "fixtures" / "rules" / f"{case}.before.py").read_bytes())
    assert [session.options for session in run_script(result.path).sessions] == options


CORRECT = {
    "remapping is set by the importer": {
        "npu.py": HEAD + ENTRY,
        "main.py": HEAD + "from npu import config\n" + REMAPPING + OPEN,
    },
    "the importer calls the helper": {
        "npu.py": HEAD + ENTRY,
        "main.py": HEAD + "import npu\nsess = tf.Session(config=npu_config_proto(npu.config))\n",
    },
    "an imported function finishes it": {
        "npu.py": HEAD + "def finish(config):\n    " + REMAPPING,
        "main.py": HEAD + "import npu\n" + ENTRY + "npu.finish(config)\n" + OPEN,
    },
    "an imported function sets the dump path": {
        "npu.py": HEAD + "def dump(entry):\n    entry.parameter_map['dump_path'].s = b'dumps'\n",
        "main.py": f"{HEAD}import npu\n{ENTRY}{REMAPPING}custom_op.parameter_map['enable_dump'].b = True\n"
        f"npu.dump(custom_op)\n{OPEN}",
    },
}


@pytest.mark.parametrize("files", CORRECT.values(), ids=CORRECT)
def test_correct_projects_get_no_edit_and_no_finding(files, tmp_path):
    results = migrate_project(tmp_path, files)
    assert [note.message for result in results.values() for note in result.findings] == []


@pytest.mark.tensorflow
def test_remapping_is_fixed_where_the_config_is_made(tmp_path):
    files = {"npu.py": HEAD + ENTRY, "main.py": HEAD + "from npu import config\n" + OPEN + "sess.run(tf.no_op())\n"}
    results = migrate_project(tmp_path, files)
    assert [name for name, result in results.items() if result.changed] == ["npu.py"]
    assert [session.on_npu for session in run_script(tmp_path / "main.py").sessions] == [True]


def test_mixed_computing_excuses_tables_and_python_functions(tmp_path):
    body = (
        "table = tf.lookup.StaticHashTable(pairs, 0)\n"
        "data = tf.data.TextLineDataset(name).map(table.lookup)\n"
        "boxes = tf.py_func(choose, [x], tf.float32)\n" + OPEN
    )
    option = "custom_op.parameter_map['mix_compile_mode'].b = True\n"
    without = migrate(tmp_path, HEAD + ENTRY + REMAPPING + body)
    assert [note.rule for note in without.findings] == ["pipeline-state", "py-func"]
    assert not migrate(tmp_path, HEAD + ENTRY + REMAPPING + option + body).findings


def test_an_entry_with_very_many_options_is_reported_as_not_checked(tmp_path):
    options = "custom_op.parameter_map['enable_dump'].b = True\n" * 201
    [note] = migrate(tmp_path, HEAD + ENTRY + REMAPPING + options + OPEN).findings
    assert "combinations were not checked" in note.message


def test_a_repeated_entry_is_found_after_many_in_branches(tmp_path):
    add = "config.graph_options.rewrite_options.custom_optimizers.add(name='NpuOptimizer')\n"
    branches = "".join(f"if mode == {number}:\n    {add}" for number in range(20))
    code = f"{HEAD}config = tf.ConfigProto()\n{branches}if mode == 20:\n    {add}    {add}{REMAPPING}{OPEN}"
    assert migrate(tmp_path, code).code.count(add) == 21


def test_an_iterator_is_found_at_any_depth_of_groups(tmp_path):
    nested = "tf.group(" * 8 + "iterator.initializer" + ")" * 8
    code = f"{HEAD}def start(sess, iterator):\n    sess.run([tf.global_variables_initializer(), {nested}])\n"
    assert f"    sess.run({nested})\n" in migrate(tmp_path, code).code


def test_a_comment_does_not_keep_a_doubled_wrapper(tmp_path):
    code = f"{HEAD}optimizer = npu_tf_optimizer(  # all ranks\n    npu_tf_optimizer(tf.train.AdamOptimizer()))\n"
    assert "# all ranks\noptimizer = npu_tf_optimizer(tf.train.AdamOptimizer())\n" in migrate(tmp_path, code).code
