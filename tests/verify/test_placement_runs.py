"""The forecasts of placement and of arithmetic, on graphs that really ran."""

import json
import re

import pytest
from running import real_runtime

pytestmark = pytest.mark.tensorflow

# All that the fixtures run, but for the ops that they expect to be reported, and those of the simulator alone.
LISTED = """
    Add AddN AddV2 ApplyGradientDescent ApplyMomentum Assign AssignAdd BiasAdd BiasAddGrad BroadcastGradientArgs
    Cast ConcatV2 Conv2D Conv2DBackpropFilter ExpandDims Fill GatherV2 HcomAllReduce Identity MatMul Mean Mul Neg NoOp
    PartitionedCall RandomUniform RealDiv Reshape Shape Size Square StatefulPartitionedCall StopGradient StridedSlice
    Sub Sum Tile Unique UnsortedSegmentSum VariableV2 Merge Switch RefSwitch Prod Maximum FloorDiv SoftsignGrad
"""


def write_list(project):
    file = project.folder / "算子.json"
    file.write_text(json.dumps({name: {"isGray": False, "isHeavy": False} for name in LISTED.split()}))
    return file.name


def marked(script):
    lines = enumerate(script.read_text().splitlines(), 1)
    return {(match[1], number) for number, line in lines if (match := re.search(r"  # ([\w-]+)$", line))}


def places(report, *rules):
    return {(found["rule"], found["line"]) for found in report["findings"] if found["rule"] in rules}


def test_each_op_that_matters_is_found_at_its_line(project):
    script = project.add("placement/troubles.py")

    report = project.verify("troubles.py", "--no-obs", "--precision", "force_fp32", "--op-list", write_list(project))

    assert places(report, "host-op", "py-func") == marked(script)
    found = sorted((found for found in report["findings"]), key=lambda found: found["line"] or 0)
    embedding, middle, on_input, in_function = (item for item in found if item["rule"] in ("host-op", "py-func"))
    assert [item["severity"] for item in (embedding, middle, on_input)] == ["warning", "error", "note"]
    assert re.search("SparseApplyMomentum.* table, table/Momentum to the host", embedding["message"])
    assert "first/kernel" in middle["message"]
    assert "mix_compile_mode" in middle["remedy"]
    assert "Softsign" in in_function["message"]
    assert (report["verdict"], report["placement"]["training_step"]) == ("fail", "error")
    start, *steps, save = report["placement"]["runs"]
    assert [run["full"]["outcome"] for run in (start, steps[2], save)] == ["device"] * 3
    assert (steps[1]["full"]["outcome"], steps[1]["mixed"]["outcome"]) == ("error", "split")


CLEAN = """\
import numpy as np
import tensorflow as tf
from npu_bridge.npu_init import *

lines = tf.data.TextLineDataset("data.txt").repeat().map(tf.strings.to_number).batch(4, True)
image = tf.reshape(lines.make_one_shot_iterator().get_next(), [1, 1, 2, 2])
hidden = tf.layers.conv2d(image, 2, 1, data_format="channels_first")
hidden = npu_unary_ops.gelu(npu_ops.dropout(hidden, 0.9))
loss = tf.reduce_mean(tf.square(hidden - 1)) + hccl_ops.allreduce(tf.reduce_mean(hidden), "sum")
optimizer = NPULossScaleOptimizer(tf.train.MomentumOptimizer(0.1, 0.9), FixedLossScaleManager(8))
train_op = optimizer.minimize(loss)
sess = tf.Session(config=npu_config_proto())
sess.run(npu_ops.initialize_system())
sess.run(tf.global_variables_initializer())
for _ in range(2):
    sess.run(train_op)
"""


def test_what_the_simulator_adds_does_not_show(project, monkeypatch):
    """It has Python functions for HCCL, transposes for NCHW, gates for the order of updates, and its own paths."""
    (project.folder / "clean.py").write_text(CLEAN)
    (project.folder / "data.txt").write_text("1\n2\n")
    installed = project.folder.parent / "opp/built-in/framework/tensorflow/npu_supported_ops.json"
    installed.parent.mkdir(parents=True)
    (project.folder / write_list(project)).rename(installed)
    monkeypatch.setenv("ASCEND_OPP_PATH", str(project.folder.parent / "opp"))

    status, stdout, _ = project.command("clean.py", "--steps", 2)

    text = " ".join(stdout.split())
    assert status == 0, stdout
    assert "The training step stays on the device (forecast for full offload, by" in text, stdout
    assert not re.search("host-op|py-func|With no op list", text)
    assert ("TensorFlow 2 built the graph" in text) == (real_runtime().kind == "tf2")


def test_values_that_do_not_fit_are_found_where_they_begin(project):
    script = project.add("placement/ranges.py")

    report = project.verify("ranges.py", "--no-obs", "--precision", "force_fp16")

    assert report["verdict"] == "pass"
    assert places(report, "fp16-overflow", "fp16-underflow", "uint8-saturation") == marked(script)
    messages = " ".join(found["message"] for found in report["findings"])
    assert "reaches -40. A CPU wraps that around to 216, and an NPU stops at 0" in messages
    assert len(report["losses"]["rounded"]["loss"]) == 2
    assert any("With no op list" in limit for limit in report["limits"])


@pytest.mark.parametrize(("mode", "overflows"), [("allow_mix_precision", ["masked"]), ("force_fp32", [])])
def test_other_modes_lower_fewer_ops_and_still_saturate(project, mode, overflows):
    lines = project.add("placement/ranges.py").read_text().splitlines()

    report = project.verify("ranges.py", "--no-obs", "--precision", mode)

    assert [lines[line - 1].split()[0] for _, line in places(report, "fp16-overflow")] == overflows
    assert len(places(report, "uint8-saturation")) == 3
