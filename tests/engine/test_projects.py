"""Names and configs that cross files."""

import itertools

import pytest
from migrating import command, migrate_project, write_project
from running import run_script

PROJECT = {
    "main.py": """
        import settings
        from common import *
        from pkg.sessions import Mine, run_managed

        one = tf.constant(1)
        print(tf.Session(config=settings.make()).run(one), Mine().run(one), config)
        run_managed(tf.train.Supervisor(), one)
    """,
    "common.py": """
        import tensorflow as tf
        from settings import config

        shared = tf.Session()
        shared.run(tf.constant(0))
    """,
    "settings.py": """
        import tensorflow as tf

        config = "mine"

        def make():
            return tf.ConfigProto(inter_op_parallelism_threads=1)
    """,
    "pkg/__init__.py": "",
    "pkg/sessions.py": """
        from tensorflow.python.client import session

        class Mine(session.Session):
            pass

        def run_managed(supervisor, tensor):
            with supervisor.managed_session() as sess:
                print(sess.run(tensor))
    """,
}


@pytest.mark.tensorflow
def test_a_project_runs_as_before_with_every_session_on_the_npu(tmp_path):
    migrated = migrate_project(tmp_path, PROJECT)
    assert [name for name, result in migrated.items() if result.changed] == ["main.py", "common.py", "pkg/sessions.py"]
    assert "import *" not in migrated["common.py"].code + migrated["pkg/sessions.py"].code
    outcome = run_script(tmp_path / "main.py")
    assert outcome.stdout == "1 1 mine\n1\n"
    assert [session.on_npu for session in outcome.sessions] == [True] * 4


@pytest.mark.parametrize("order", list(itertools.permutations(["main.py", "common.py", "pkg/sessions.py"])))
def test_one_file_at_a_time_gives_what_the_folder_gives(tmp_path, order):
    together = migrate_project(tmp_path / "together", PROJECT)
    write_project(tmp_path / "apart", PROJECT)
    for name in order:
        command(name, "--inplace", cwd=tmp_path / "apart")
    assert {name: (tmp_path / "apart" / name).read_text() for name in PROJECT} == {
        name: result.code for name, result in together.items()
    }


def test_an_unmigrated_import_gives_the_command_and_is_not_written(tmp_path):
    library = "import tensorflow as tf\n\ndef run():\n    return tf.Session()\n"
    write_project(tmp_path, {"main.py": "import middle\n", "middle.py": "import 模型\n", "模型.py": library})
    printed = command("main.py", "--inplace", "--strict", cwd=tmp_path)
    assert printed.status == 1
    assert "模型.py:4 opens a session that is not migrated. Run: npumigrate 模型.py --inplace" in printed.errors
    assert (tmp_path / "模型.py").read_text() == library
    assert command(".", "--strict", cwd=tmp_path).status == 0
    command("模型.py", "--inplace", cwd=tmp_path)
    assert command("main.py", "--strict", cwd=tmp_path).status == 0


def test_a_config_made_by_hand_in_another_file_is_left_alone(tmp_path):
    helper = """
        from npu_bridge.npu_init import *

        def add_npu(config):
            entry = config.graph_options.rewrite_options.custom_optimizers.add()
            entry.name = "NpuOptimizer"
            config.graph_options.rewrite_options.remapping = RewriterConfig.OFF
            config.graph_options.rewrite_options.memory_optimization = RewriterConfig.OFF
            return config
    """
    main = """
        import tensorflow as tf
        from helper import add_npu

        first = tf.Session(config=add_npu(tf.ConfigProto()))
        config = tf.ConfigProto()
        add_npu(config)
        second = tf.Session(config=config)
    """
    assert not any(item.changed for item in migrate_project(tmp_path, {"main.py": main, "helper.py": helper}).values())


def test_rewriting_never_runs_the_users_code(tmp_path):
    trap = "open('ran', 'w')\nimport tensorflow as tf\n"
    write_project(tmp_path, {"main.py": "from trap import *\ntf.Session()\n", "trap.py": trap})
    assert "NpuOptimizer" in command("main.py", cwd=tmp_path).text
    assert not (tmp_path / "ran").exists()
