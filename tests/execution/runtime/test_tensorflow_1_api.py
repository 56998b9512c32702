"""The same answers are expected of TensorFlow 1.15 and of the shim: NPUMIGRATE_TEST_RUNTIME picks which."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

import npumigrate

pytestmark = pytest.mark.tensorflow

FIXTURES = Path(__file__).parents[3] / "fixtures"
EXPECTED = {
    "imports": {},
    "semantics": ["1.15.5", False, "VariableV2", 1],
    "mnist": [[[3, 8, 0, 6], [3, 8, 3, 9], [9, 4, 6, 9], [0, 8, 4, 3]], 1, [400, 784], "float32", "uint8"],
    "text": [[[1, 2, 3, 0], [2, 4, 5, 6]], 8, [0, 3, 1]],
    "hparams": {"rate": 2.0, "layers": [3, 4], "bias": False, "name": "b"},
    "recurrent": [1.898, [[6.0], [6.0]]],
    "loss_scaling": 0.5,
    "keras": 0.75,
    "estimator": 0.75,
}


def test_scripts_get_tensorflow_1_and_the_lenet_learns(runtime, tmp_path):
    lenet = shutil.copytree(FIXTURES / "lenet", tmp_path / "lenet")
    arguments = [runtime.kind, Path(npumigrate.__file__).parent, lenet, "results.json"]
    command = [runtime.python, FIXTURES / "runtime" / "tf1_api.py", *arguments]
    subprocess.run(command, cwd=lenet, env=runtime.environment(), check=True)
    results = json.loads((lenet / "results.json").read_text())

    assert {check: results[check] for check in EXPECTED} == EXPECTED
    assert "cannot import name 'tutorials'" in results["old_import"]
    assert float(results["lenet"].removeprefix("test accuracy")) == pytest.approx(1, abs=0.1)
    assert (lenet / "checkpoint" / "variable.ckpt.index").exists()
