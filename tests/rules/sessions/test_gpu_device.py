"""GPU scopes that are in another file than the session."""

import pytest
from migrating import migrate_project
from running import run_script

SESSION = (
    "import tensorflow as tf\n\ndef show(tensor):\n    with tf.Session() as sess:\n        print(sess.run(tensor))\n"
)
TOWER = """
    import tensorflow as tf

    def tower(device="/gpu:1"):
        with tf.device(device):
            return tf.constant(1) + 2
"""


@pytest.mark.parametrize(
    "main",
    [
        "import running_it, towers\n\nrunning_it.show(towers.tower())\n",
        'import importlib, running_it\n\nrunning_it.show(importlib.import_module("towers").tower())\n',
    ],
    ids=["imported", "imported by name"],
)
def test_a_scope_in_another_file_runs_with_no_gpu(main, tmp_path):
    migrated = migrate_project(tmp_path, {"main.py": main, "running_it.py": SESSION, "towers.py": TOWER}, no_obs=True)
    outcome = run_script(tmp_path / "main.py")
    assert outcome.stdout == "3\n"
    assert [session.on_npu for session in outcome.sessions] == [True]
    assert not migrated["towers.py"].changed
