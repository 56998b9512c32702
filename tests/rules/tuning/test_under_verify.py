"""The flags as `verify` sees them, and the walk-through in docs/tuning.md."""

import json
import re
import shlex
import shutil

import pytest
from migrating import ROOT, command
from running import real_runtime, warm_starts

pytestmark = pytest.mark.tensorflow

FIXTURES = ROOT / "fixtures"


def run(folder, *arguments):
    runs_a_script = arguments[0] in ("verify", "profile") and arguments[1].endswith(".py")
    with warm_starts():
        return command(*arguments, *["--runtime", real_runtime().kind] * runs_a_script, cwd=folder)


@pytest.mark.parametrize("script", ["original.py", "frameworks/estimator.py", "frameworks/keras_fit.py"])
def test_each_flag_is_in_the_recorded_config(tmp_path, script):
    shutil.copy(FIXTURES / "verify" / script, tmp_path / "train.py")
    flags = "--precision force_fp32 --profiling prof --aic-metrics Memory --aoe 2 --npu-option hcom_parallel=true"

    printed = run(tmp_path, "verify", "train.py", "--steps=2", "--format=json", *flags.split())

    report = json.loads(printed.output)
    assert report["verdict"] == "pass", report["findings"]
    assert report["sessions"]
    for session in report["sessions"]:
        profiling = json.loads(session["options"].pop("profiling_options"))
        assert (profiling["output"], profiling["aic_metrics"]) == ("prof", "Memory")
        expected = {"precision_mode": "force_fp32", "profiling_mode": True, "aoe_mode": "2", "hcom_parallel": True}
        assert session["options"] == expected


@pytest.mark.parametrize("scale", [None, "32768", "dynamic"])
def test_loss_scale_rescues_a_net_whose_gradients_vanish(tmp_path, scale):
    shutil.copy(FIXTURES / "tuning" / "train.py", tmp_path)
    flags = ["--precision=allow_mix_precision", *([f"--loss-scale={scale}"] if scale else [])]

    report = json.loads(run(tmp_path, "verify", "train.py", "--format=json", "--steps=40", *flags).output)

    errors = [finding["rule"] for finding in report["findings"] if finding["severity"] == "error"]
    losses = report["losses"]["rounded"]["loss"]
    has_learnt = sum(losses[-10:]) < sum(losses[:10]) / 2
    assert (report["verdict"], errors, has_learnt) == (
        ("pass", [], True) if scale else ("fail", ["fp16-vanishing"], False)
    )


def test_the_walk_through(tmp_path):
    page = (ROOT / "docs" / "tuning.md").read_text("utf-8")
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    shutil.copy(FIXTURES / "tuning" / "train.py", tmp_path)
    # In place of the run on an NPU.
    shutil.copytree(FIXTURES / "profiling" / "msprof" / "synthetic-910", tmp_path / "prof")

    printed = [run(tmp_path, *shlex.split(line, comments=True)[1:]) for line in lines]

    assert [result.status for result in printed] == [int(line.endswith("# fails")) for line in lines]
    assert "small-batch" in printed[0].text
    code = (tmp_path / "train.py").read_text()
    assert re.findall(r'parameter_map\["(\w+)"\]', code) == ["precision_mode"]
    assert "NPULossScaleOptimizer" in code and "gfile.makedirs" not in code
