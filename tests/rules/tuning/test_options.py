"""--precision, --profiling, --aoe and --npu-option, as TensorFlow records them."""

import json
import re
import shutil

import pytest
from migrating import ROOT, command, migrate, migrate_project, write_project
from running import run_script

from npumigrate.frameworks.configs.options import profiling_folders
from npumigrate.frameworks.names import new_project

FLAGS = {
    "precision": "allow_mix_precision",
    "profiling": "性能/run 1",
    "aoe": "2",
    "npu_option": ("hcom_parallel=true", "op_execute_timeout=90", 'fusion_switch_file=配置\\"a".cfg'),
}
RECORDED = {
    "precision_mode": "allow_mix_precision",
    "profiling_mode": True,
    "aoe_mode": "2",
    "hcom_parallel": True,
    "op_execute_timeout": 90,
    "fusion_switch_file": '配置\\"a".cfg',
}
PLAIN = """
    import tensorflow as tf

    sess = tf.Session()
    other = tf.Session(config=tf.ConfigProto())
    print(sess.run(tf.constant(1)), other.run(tf.constant(2)))
"""
BY_HAND = """
    import tensorflow as tf
    from npu_bridge.npu_init import *

    config = tf.ConfigProto()
    op = config.graph_options.rewrite_options.custom_optimizers.add()
    op.name = "NpuOptimizer"
    {}
    config.graph_options.rewrite_options.remapping = RewriterConfig.OFF
    sess = tf.Session(config=config)
"""
NPU_ESTIMATOR = """
    import tensorflow as tf
    from npu_bridge.npu_init import *

    def model_fn(features, mode):
        loss = tf.square(tf.get_variable("w", initializer=1.0))
        train_op = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    shared = ProfilingConfig(False)
    keywords = {"precision_mode": "force_fp16"}
    for config in (
        NPURunConfig(),
        NPURunConfig(1, shared, precision_mode="force_fp16"),
        NPURunConfig(profiling_config=shared, aoe_mode=None),
        NPURunConfig(profiling_config=None, **keywords),
    ):
        NPUEstimator(model_fn, config=config).train(lambda: tf.constant(0.0), steps=1)
"""


def assert_all_have_the_options(outcome, folder, count):
    sessions = [session for session in outcome.sessions if session.ran]
    assert len(sessions) == count
    for session in sessions:
        assert session.optimizers.count("NpuOptimizer") == 1, session.where
        assert {key: session.options.get(key) for key in RECORDED} == RECORDED, session.where
        profiling = json.loads(session.options["profiling_options"])
        assert (profiling["output"], profiling["aic_metrics"]) == ("性能/run 1", "PipeUtilization")
    assert (folder / "性能" / "run 1").is_dir()


@pytest.mark.tensorflow
def test_every_form_of_session_gets_the_options_of_the_last_run(tmp_path):
    shutil.copytree(ROOT / "fixtures" / "tuning" / "sessions", tmp_path, dirs_exist_ok=True)
    neighbour = (tmp_path / "configs.py").read_bytes()
    earlier = {**FLAGS, "precision": "force_fp32", "profiling": "old", "aoe": "4"}
    first = migrate(tmp_path, (tmp_path / "main.py").read_bytes(), **earlier)

    second = migrate(tmp_path, first.path.read_bytes(), **FLAGS)

    assert len(second.code.splitlines()) == len(first.code.splitlines())
    assert not second.of("npu-option", "manual")
    assert not migrate(tmp_path, second.path.read_bytes()).changed
    assert_all_have_the_options(run_script(second.path), tmp_path, 14)
    assert not (tmp_path / "old").exists()
    assert (tmp_path / "configs.py").read_bytes() == neighbour


def test_a_file_gets_the_same_result_alone_and_with_its_folder(tmp_path):
    files = {file.name: file.read_bytes() for file in (ROOT / "fixtures" / "tuning" / "sessions").glob("*.py")}
    write_project(tmp_path / "alone", files)

    alone = migrate(tmp_path / "alone", files["main.py"], **FLAGS)
    together = migrate_project(tmp_path / "together", files, **FLAGS)

    assert alone.code == together["main.py"].code
    assert "force_fp16" not in together["configs.py"].code


@pytest.mark.tensorflow
def test_npu_run_config_gets_arguments(tmp_path):
    first = migrate(tmp_path, NPU_ESTIMATOR, **{**FLAGS, "profiling": "old", "precision": "force_fp32"})

    second = migrate(tmp_path, first.path.read_bytes(), **FLAGS)

    assert_all_have_the_options(run_script(second.path), tmp_path, 4)
    assert '"old"' not in second.code


def test_a_key_that_npu_run_config_lacks_is_a_finding(tmp_path):
    result = migrate(tmp_path, NPU_ESTIMATOR, npu_option=("lower_functional_ops=true",))

    assert "lower_functional_ops" not in result.code
    assert len(result.of("npu-option", "manual")) == 4


def test_an_npu_run_config_in_a_file_that_is_not_named_is_a_finding(tmp_path):
    imports = "from npu_bridge.npu_init import *\n"
    write_project(tmp_path, {"settings.py": imports + "CONFIG = NPURunConfig()\n"})

    result = migrate(tmp_path, imports + "import settings\nNPUEstimator(f, config=settings.CONFIG)\n", aoe="2")

    assert ["settings.py" in note.message for note in result.of("npu-option", "manual")] == [True]


def test_a_session_in_a_file_that_is_not_named_is_a_finding_until_it_has_the_options(tmp_path):
    write_project(tmp_path, {"trainer.py": BY_HAND.format('op.parameter_map["aoe_mode"].s = b"2"')})

    notes = {mode: migrate(tmp_path, "import trainer\n", aoe=mode).of("npu-option") for mode in "12"}

    assert ["trainer.py" in note.message for note in notes["1"]] == [True]
    assert not notes["2"]


def test_taking_all_options_out_gives_back_the_plain_migration(tmp_path):
    plain = migrate(tmp_path, PLAIN)
    tuned = migrate(tmp_path, plain.code, precision="force_fp32", profiling="prof", aoe="2")

    undone = migrate(tmp_path, tuned.code, profiling="off", aoe="off", npu_option=("precision_mode=",))

    assert undone.code == plain.code != tuned.code


def test_one_run_takes_an_option_out_and_puts_another_in(tmp_path):
    profiled = migrate(tmp_path, PLAIN, profiling="prof", no_obs=True)  # no block to upload the folder

    swapped = migrate(tmp_path, profiled.code, profiling="off", aoe="2")

    assert swapped.code == migrate(tmp_path, PLAIN, aoe="2").code


@pytest.mark.tensorflow
def test_a_new_profiling_folder_keeps_the_other_settings(tmp_path):
    options = """op.parameter_map["profiling_options"].s = b'{"output": "a", "aic_metrics": "Memory", "l2": "on"}'"""

    result = migrate(tmp_path, BY_HAND.format(options), profiling="b\\c")

    (session,) = run_script(result.path).sessions
    recorded = json.loads(session.options["profiling_options"])
    assert (recorded["output"], recorded["aic_metrics"], recorded["l2"]) == ("b/c", "Memory", "on")
    assert "Only --aic-metrics PipeUtilization" in result.of("npu-option")[0].message
    assert list(profiling_folders(new_project().load(result.path))) == ["b/c"]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("op.parameter_map['aoe_mode'].i = 1", "op.parameter_map['aoe_mode'].s = b\"2\""),
        ("op.parameter_map['aoe_mode'].s = tf.compat.as_bytes(args.aoe)  # why", 'as_bytes("2")  # why'),
        ("op.parameter_map['aoe_mode'].s = '1'.encode()", '"2".encode()'),
        (
            "if a:\n        op.parameter_map['aoe_mode'].s = b'1'\n"
            "    else:\n        op.parameter_map['aoe_mode'].s = x",
            "else:\n    op.parameter_map['aoe_mode'].s = b\"2\"",
        ),
    ],
)
def test_an_option_written_by_hand_is_updated_in_place(tmp_path, written, expected):
    result = migrate(tmp_path, BY_HAND.format(written), aoe="2", select=("npu-option",))

    assert expected in result.code
    assert result.code.count("aoe_mode") == written.count("aoe_mode")


@pytest.mark.parametrize(
    "code",
    [
        """
        import tensorflow as tf
        trt = tf.ConfigProto().graph_options.rewrite_options.custom_optimizers.add()
        trt.name = "TensorRTOptimizer"
        trt.parameter_map["precision_mode"].s = b"FP16"
        """,
        """
        from npu_bridge.npu_init import *
        sess = tf.Session(config=npu_config_proto())  # npumigrate: ignore[npu-option]
        """,
        "import requests\nimport tensorflow\nsession = requests.Session()\n",
    ],
)
def test_what_is_not_the_npus_stays(tmp_path, code):
    assert not migrate(tmp_path, code, precision="force_fp32", select=("npu-option",)).changed


@pytest.mark.tensorflow
def test_the_gpu_branch_of_a_script_stays_off_the_npu(tmp_path):
    chooser = """
        import sys
        from npu_bridge.npu_init import *

        def config():
            if sys.argv[1] == "npu":
                return npu_config_proto()
            return tf.ConfigProto()
    """
    write_project(tmp_path, {"chooser.py": chooser})
    main = "import tensorflow as tf\nimport chooser\nsess = tf.Session(config=chooser.config())\n"

    result = migrate(tmp_path, main, aoe="2")

    assert run_script(result.path, "npu").sessions[0].options == {"aoe_mode": "2"}
    assert not run_script(result.path, "gpu").sessions[0].optimizers


def test_generated_code_follows_the_files_layout_and_python(tmp_path):
    code = b"import tensorflow as tf\r\ndef f():\r\n\tprint 'x'\r\n\treturn [tf.Session()]\r\n"

    data = migrate(tmp_path, code, **FLAGS).path.read_bytes()

    assert data.isascii() and b"\n" not in data.replace(b"\r\n", b"") and b"    " not in data
    assert b'\t\t\tcustom_op.parameter_map["aoe_mode"].s = b"2"\r\n' in data


@pytest.mark.tensorflow
def test_a_script_that_loads_tensorflow_late_still_does(tmp_path):
    code = "def main():\n    import tensorflow as tf\n    return [tf.Session()]\n\nmain()\n"

    result = migrate(tmp_path, code, profiling="prof", select=("session", "npu-option"))

    assert not re.search("^(import|from) ", result.code, re.MULTILINE)
    assert run_script(result.path).sessions[0].options["profiling_mode"] and (tmp_path / "prof").is_dir()


@pytest.mark.tensorflow
def test_a_notebook_gets_the_function_in_the_cell_of_its_imports(tmp_path):
    cells = [{"cell_type": "code", "source": [code]} for code in ("import tensorflow as tf", "s = [tf.Session()]")]
    notebook = json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=1)

    result = migrate_project(tmp_path, {"a.ipynb": notebook}, aoe="2")["a.ipynb"]

    (tmp_path / "a.py").write_text("\n".join("".join(cell["source"]) for cell in json.loads(result.code)["cells"]))
    assert run_script(tmp_path / "a.py").sessions[0].options == {"aoe_mode": "2"}


@pytest.mark.parametrize(
    ("written", "flags", "cause"),
    [
        ('op.parameter_map["precision_mode_v2"].s = b"fp16"', ["--precision=force_fp32"], "cannot both be set"),
        (
            'op.parameter_map["modify_mixlist"].s = b"a"; '
            'op.parameter_map["precision_mode"].s = b"allow_mix_precision"',
            ["--precision=force_fp32"],
            "modify_mixlist needs a mixed precision mode",
        ),
        (
            'op.parameter_map["enable_dump"].b = True; op.parameter_map["dump_path"].s = b"d"',
            ["--npu-option=dump_path="],
            "enable_dump needs dump_path",
        ),
        ("NPURunConfig(iterations_per_loop=10)", ["--npu-option=mix_compile_mode=true"], "iterations_per_loop=1"),
    ],
)
def test_a_clash_with_the_files_own_options_leaves_it_whole(tmp_path, written, flags, cause):
    write_project(tmp_path, {"main.py": BY_HAND.format(written)})
    before = (tmp_path / "main.py").read_bytes()

    printed = command("main.py", "--inplace", *flags, cwd=tmp_path)

    assert (printed.status, (tmp_path / "main.py").read_bytes()) == (2, before)
    assert cause in " ".join(printed.errors.split())


def test_a_clash_with_a_config_from_another_file_is_refused_too(tmp_path):
    main = "import tensorflow as tf\nfrom made import config\nsess = tf.Session(config=config)\n"
    write_project(tmp_path, {"made.py": BY_HAND.format('op.parameter_map["precision_mode_v2"].s = b"fp16"')})
    write_project(tmp_path, {"main.py": main})

    printed = command("main.py", "--inplace", "--precision=force_fp32", cwd=tmp_path)

    assert (printed.status, (tmp_path / "main.py").read_text()) == (2, main)
    assert "made.py" in printed.errors


def test_changing_a_value_that_depends_on_a_condition_is_reported(tmp_path):
    code = """
        import sys
        import tensorflow as tf

        config = tf.ConfigProto()
        op = config.graph_options.rewrite_options.custom_optimizers.add()
        op.name = "NpuOptimizer"
        if "--fp32" in sys.argv:
            op.parameter_map["precision_mode"].s = b"force_fp32"
        sess = tf.Session(config=config)
    """
    write_project(tmp_path, {"main.py": code})

    printed = command("main.py", "--inplace", "--precision", "force_fp16", cwd=tmp_path)

    assert """`"--fp32" in sys.argv` changes too: it was 'force_fp32'""" in " ".join(printed.errors.split())


FIRST_RELEASE = '''
    import tensorflow.compat.v1 as tf
    from npu_bridge.npu_init import *


    def _with_npu_run_options(run_config):
        """Set the NPU options on an Estimator's config, and return it."""
        for custom_op in run_config.session_config.graph_options.rewrite_options.custom_optimizers:
            if custom_op.name == "NpuOptimizer":
                custom_op.parameter_map["aoe_mode"].s = b"2"
        return run_config


    def _with_npu_options(config):
        """Set the NPU options on a session config, and return it."""
        for custom_op in config.graph_options.rewrite_options.custom_optimizers:
            if custom_op.name == "NpuOptimizer":
                custom_op.parameter_map["aoe_mode"].s = b"2"
        return config


    sessions = [tf.Session(config=_with_npu_options(npu_config_proto()))]
    tf.estimator.Estimator(f, config=_with_npu_run_options(npu_run_config_init(tf.estimator.RunConfig())))
'''


def test_the_functions_of_the_first_release_are_updated_removed_and_written_again(tmp_path):
    same = migrate(tmp_path, FIRST_RELEASE, aoe="2")
    assert not same.changed

    updated = migrate(tmp_path, FIRST_RELEASE, aoe="1")
    assert updated.code == same.code.replace('b"2"', 'b"1"')
    assert not any(note.shown for note in updated.of("npu-option"))

    removed = migrate(tmp_path, FIRST_RELEASE, aoe="off")
    assert "_with_npu" not in removed.code and "\n\n\n" not in removed.code
    assert migrate(tmp_path, removed.code, aoe="2").code == same.code


def test_the_function_gets_another_name_where_the_user_has_its_own(tmp_path):
    plain = migrate(tmp_path, "import tensorflow as tf\n\n_with_npu_options = True\nsessions = [tf.Session()]\n")

    tuned = migrate(tmp_path, plain.code, aoe="2")

    assert "config=_with_npu_options_2(npu_config_proto())" in tuned.code
    assert migrate(tmp_path, tuned.code, aoe="off").code == plain.code
