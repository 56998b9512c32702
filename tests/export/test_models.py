"""Each frozen graph is compared, in plain TensorFlow, with predictions that the fixture computed by itself."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from migrating import ROOT, command
from running import real_runtime, run_script, warm_starts

pytestmark = pytest.mark.tensorflow


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "fixtures/export", tmp_path, dirs_exist_ok=True)
    (tmp_path / "pyproject.toml").write_text(f'[tool.npumigrate]\nruntime = "{real_runtime().kind}"\nsteps = 4\n')
    monkeypatch.chdir(tmp_path)
    with warm_starts():
        yield


def export(script, checkpoint, *words, status=0):
    result = command("export", script, "--checkpoint", checkpoint, "--to", "model.pb", "--format", "json", *words)
    assert result.status == status, result.errors + result.text
    assert Path("model.pb").exists() == (status == 0)
    return json.loads(result.text)


def compare(report, expected="expected.npz"):
    (source,) = report["inputs"]
    run_script("compare.py", "model.pb", source["name"], report["outputs"][0]["name"], expected, stand_ins=False)
    Path("model.pb").unlink()


def rules(report):
    return {finding["rule"] for finding in report["findings"]}


def code_at(item):
    return Path(item["path"]).read_text("utf-8").splitlines()[item["line"] - 1].strip()


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_switches_are_folded_and_the_users_files_stay():
    run_script("switches.py")
    before = files()

    report = export("switches.py", "模型 [1]")

    compare(report)
    assert files() == before
    assert report["checkpoint"].endswith("model-29")
    assert {switch["label"]: switch["value"] for switch in report["switches"]} == {"keep": 1.0, "mode": False}
    (output,) = report["outputs"]
    assert code_at(output) == "logits = tf.layers.dense(net, 3)"
    assert 0 < output["fp16"]["difference"] < 0.1
    assert output["fp16"]["accuracy"] > 0.6
    (finding,) = report["findings"]
    assert finding["rule"] == "atc-control-flow"
    assert "dynamic_rnn" in code_at(finding)


def test_a_graph_for_training_only_becomes_one_for_inference():
    run_script("constants.py", "save")
    with open("constants.py", "a") as script:
        script.write("print 'Python 2'\n")

    report = export("constants.py", "out/model.ckpt.meta")
    compare(report)
    assert rules(report) == {"batch-norm", "moving-averages"}
    assert "Switch" not in report["op_types"]
    assert report["outputs"][0]["name"] == "Softmax"

    assert command("constants.py", "--inplace", "--shared-helpers", "--loss-scale", "dynamic").status == 0
    assert list(Path().glob("npumigrate_*.py"))
    report = export("constants.py", "out/model.ckpt", "--moving-averages", "--", "queue")
    compare(report, "averaged.npz")
    assert "--input_shape=input:8,3,3,1" in shlex.split(report["atc"])


def test_an_estimator_that_has_finished_its_training():
    run_script("estimator.py", "save")

    report = export("estimator.py", "model", "--soc", "310P3")
    compare(report)
    assert shlex.split(report["atc"]) == [
        *("atc", "--model=model.pb", "--framework=3", "--output=model", "--soc_version=Ascend310P3"),
        *("--input_shape=pixel_values:1,3", "--out_nodes=scores:0;classes:0"),
    ]
    scores, classes = (output["fp16"] for output in report["outputs"])
    assert scores["accuracy"] == classes["accuracy"] is not None
    assert scores["difference"] == classes["difference"] > 0

    report = export("estimator.py", "model", "--", "no-predict")
    assert rules(report) == {"no-predict-mode"}
    assert [one["name"] for one in report["inputs"]] == ["pixel_values"]
    assert code_at(report["outputs"][0]).startswith("logits = ")


def test_keras_weights_in_both_formats_and_of_another_model():
    run_script("keras_model.py", 4, "save")

    for checkpoint in ("weights.hdf5", "objects"):
        report = export("keras_model.py", checkpoint, "--", 4)
        compare(report)
        assert "Switch" not in report["op_types"]
        assert report["outputs"][0]["fp16"]["accuracy"] is not None

    assert "does not fit the script's model" in export("keras_model.py", "weights.hdf5", "--", 5, status=2)["error"]


def test_the_checkpoint_chooses_among_graphs_and_the_check_can_fail():
    run_script("graphs.py", "save")
    steps = ("--steps", 9)

    compare(export("graphs.py", "autoencoder", *steps), "autoencoder.npz")

    report = export("graphs.py", "recurrent", *steps)
    Path("model.pb").unlink()
    assert [code_at(one)[:5] for one in report["inputs"]] == ["ids =", "start"]
    assert [code_at(one)[:5] for one in report["outputs"]] == ["guess", "hidde"]
    assert rules(report) == {"host-input"}

    for checkpoint, code in (("gan", "fake = "), ("siamese", "left = ")):
        failure = export("graphs.py", checkpoint, *steps, status=2)
        assert "--outputs" in failure["error"]
        assert any(code_at(candidate).startswith(code) for candidate in failure["candidates"])

    result = command("export", "graphs.py", "--checkpoint", "gan", "--to", "my gan.pb", "--outputs", "fake", *steps)
    assert result.status == 0, result.errors
    assert "atc '--model=my gan.pb'" in result.text
    assert "We have not run atc." in result.text

    # The script's graph adds to its counter in each run, and a frozen graph cannot.
    report = export("graphs.py", "counter", *steps, status=1)
    assert report["outputs"][0]["difference"] == pytest.approx(1, abs=0.01)

    data = next(Path("autoencoder").glob("*.data-*"))
    data.write_bytes(data.read_bytes()[:10])
    assert "damaged" in export("graphs.py", "autoencoder", "--steps", 1, status=2)["error"]
