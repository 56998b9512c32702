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


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("unused-config/forgotten", [MIXED, MIXED, {}]),
        ("repeated-optimizer/twice", [MIXED | {"hcom_parallel": True}, MIXED]),
        ("optimizer-name/misspelt-and-missing", [{}, MIXED, {}]),
    ],
)
def test_the_options_reach_the_session(case, options, tmp_path):
    result = migrate(tmp_path, (ROOT / "fixtures" / "rules" / f"{case}.before.py").read_bytes(), no_obs=True)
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
    results = migrate_project(tmp_path, files, no_obs=True)
    assert [note.message for result in results.values() for note in result.findings] == []


def test_remapping_is_mended_where_the_config_is_made(tmp_path):
    files = {"npu.py": HEAD + ENTRY, "main.py": HEAD + "from npu import config\n" + OPEN + "sess.run(tf.no_op())\n"}
    results = migrate_project(tmp_path, files, no_obs=True)
    assert [name for name, result in results.items() if result.changed] == ["npu.py"]
    assert [session.on_npu for session in run_script(tmp_path / "main.py").sessions] == [True]


def test_mixed_computing_excuses_tables_and_python_functions(tmp_path):
    body = (
        "table = tf.lookup.StaticHashTable(pairs, 0)\n"
        "data = tf.data.TextLineDataset(name).map(table.lookup)\n"
        "boxes = tf.py_func(choose, [x], tf.float32)\n" + OPEN
    )
    option = "custom_op.parameter_map['mix_compile_mode'].b = True\n"
    without = migrate(tmp_path, HEAD + ENTRY + REMAPPING + body, no_obs=True)
    assert [note.rule for note in without.findings] == ["pipeline-state", "py-func"]
    assert not migrate(tmp_path, HEAD + ENTRY + REMAPPING + option + body, no_obs=True).findings
