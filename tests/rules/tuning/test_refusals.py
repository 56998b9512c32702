"""Flags that are refused before any file is read, and those that give a warning."""

import pytest
from migrating import command, write_project

SCRIPT = "import tensorflow as tf\nsess = tf.Session()\n"


def run(folder, flags):
    write_project(folder, {"main.py": SCRIPT})
    printed = command("main.py", "--inplace", *flags, cwd=folder)
    return printed.status, " ".join(printed.errors.split()), (folder / "main.py").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--precision=half"], "allow_mix_precision"),
        (["--precision=mixed_float16"], "--npu-option precision_mode_v2=mixed_float16"),
        (["--precision="], "--precision needs a mode"),
        (["--precision=force_fp32", "--npu-option=precision_mode=force_fp16"], "two different values"),
        (["--precision=force_fp32", "--npu-option=precision_mode_v2=fp16"], "cannot both be set"),
        (["--precision=force_fp32", "--npu-option=modify_mixlist=ops.json"], "needs a mixed precision mode"),
        (["--aoe=3"], "1, 2, 4"),
        (["--aic-metrics=Memory"], "needs --profiling"),
        (["--profiling=prof", "--aic-metrics=Pipes"], "PipeUtilization"),
        (["--profiling=obs://bucket/prof"], "a local folder"),
        (["--profiling=C:\\prof"], "Linux machine"),
        (["--profiling=a\nb"], "the name of a folder"),
        (["--profiling", "--no-obs"], "not '--no-obs'"),
        (["--profiling=true"], "write ./true"),
        (["--profiling="], "the name of a folder"),
        (["--npu-option=mix_compile_mode"], "KEY=VALUE"),
        (['--npu-option=a"]=1'], "KEY=VALUE"),
        (["--npu-option=mix_compile_mode=maybe"], "true or false"),
        (["--npu-option=iterations_per_loop=0"], "at least 1"),
        (["--npu-option=enable_dump=true"], "needs dump_path"),
        (["--npu-option=debug_dir=a\nimport os"], "cannot be printed"),
        *(([f"--loss-scale={scale}"], "dynamic, or a number") for scale in ("0", "0.5", "nan", "inf", "1e39", "x", "")),
    ],
)
def test_refused(tmp_path, flags, cause):
    status, errors, code = run(tmp_path, flags)

    assert (status, code) == (2, SCRIPT)
    assert cause in errors


@pytest.mark.parametrize(
    ("flags", "warning", "written"),
    [
        (["--npu-option=mix_compile_mod=true"], "Did you mean mix_compile_mode?", '["mix_compile_mod"].b = True'),
        (["--npu-option=jit_compile=false"], "r1.10.0 or later", '["jit_compile"].s = b"false"'),
        (["--npu-option=iterations_per_loop=10"], "set_iteration_per_loop", '["iterations_per_loop"].i = 10'),
        (["--profiling=prof", "--aic-metrics=Memory"], "mte1_time", '"aic_metrics": "Memory"'),
        (["--profiling=."], "will not go to OBS", '"output": "."'),
        (["--loss-scale=dynamic"], "older checkpoints lack", "NpuOptimizer"),
    ],
)
def test_written_with_a_warning(tmp_path, flags, warning, written):
    status, errors, code = run(tmp_path, flags)

    assert status == 0
    assert warning in errors
    assert written in code


@pytest.mark.parametrize("word", ["off", "OFF", "false"])
def test_profiling_off_leaves_no_trace_whatever_the_settings_file_says(tmp_path, word):
    script = SCRIPT + "tf.train.Saver().save(sess, 'model/w')\n"
    settings = '[tool.npumigrate]\nprofiling = "/cache/prof"\naic-metrics = "Memory"\n'
    write_project(tmp_path, {"main.py": script, "pyproject.toml": settings})
    command("main.py", "--inplace", cwd=tmp_path)
    assert 'also_upload("/cache/prof")' in (tmp_path / "main.py").read_text()

    printed = command("main.py", "--inplace", "--profiling", word, cwd=tmp_path)

    code = (tmp_path / "main.py").read_text()
    assert printed.status == 0
    assert not any(text in code for text in (f'"{word}"', '/prof"', "profiling_"))
