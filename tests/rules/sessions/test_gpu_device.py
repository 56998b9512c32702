"""GPU scopes that are in another file than the session."""

import pytest
from migrating import migrate, migrate_project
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


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    "main",
    [
        "import running_it, towers\n\nrunning_it.show(towers.tower())\n",
        'import importlib, running_it\n\nrunning_it.show(importlib.import_module("towers").tower())\n',
    ],
    ids=["imported", "imported by name"],
)
def test_a_scope_in_another_file_runs_with_no_gpu(main, tmp_path):
    migrated = migrate_project(tmp_path, {"main.py": main, "running_it.py": SESSION, "towers.py": TOWER})
    outcome = run_script(tmp_path / "main.py")
    assert outcome.stdout == "3\n"
    assert [session.on_npu for session in outcome.sessions] == [True]
    assert not migrated["towers.py"].changed


MAKES_SESSION = "import tensorflow as tf\n\ndef make():\n    return tf.Session()\n"
MIGRATED_BY_HAND = """
    import tensorflow as tf
    from npu_bridge.npu_init import *

    def make():
        config = tf.ConfigProto()
        config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
        config.graph_options.rewrite_options.remapping = RewriterConfig.OFF
        return tf.Session(config=config)
"""
SCOPE_IN_MAIN = """
    import tensorflow as tf
    import lib

    def main():
        with tf.device("/gpu:0"):
            total = tf.Variable(1.0) + 2
        sess = lib.make()
        sess.run(tf.global_variables_initializer())
        print(sess.run(total))

    if __name__ == "__main__":
        main()
"""


@pytest.mark.tensorflow
@pytest.mark.parametrize("lib", [MAKES_SESSION, MIGRATED_BY_HAND], ids=["plain", "migrated by hand"])
def test_a_scope_in_the_importer_runs_with_no_gpu(lib, tmp_path):
    migrate_project(tmp_path, {"main.py": SCOPE_IN_MAIN, "lib.py": lib})
    outcome = run_script(tmp_path / "main.py")
    assert outcome.stdout == "3.0\n"
    assert [session.on_npu for session in outcome.sessions] == [True]


def test_a_config_migrated_by_hand_stays_if_the_scope_may_not_run(tmp_path):
    main = SCOPE_IN_MAIN.replace('__name__ == "__main__"', "use_towers")
    assert not migrate_project(tmp_path, {"main.py": main, "lib.py": MIGRATED_BY_HAND})["lib.py"].changed


def test_a_comment_does_not_count_as_an_import_by_name(tmp_path):
    assert "allow_soft_placement" not in migrate(tmp_path, MAKES_SESSION + "# was: import_module(name)\n").code
