import pstats
import shutil
from pathlib import Path

import pytest
from migrating import command
from rich.cells import cell_len
from running import real_runtime, run_source, warm_starts

from npumigrate.execution.records import Outcome
from npumigrate.profiling.host.figures import host_profile

pytestmark = pytest.mark.tensorflow

LOOP = """\
import time
import numpy as np
import tensorflow as tf
x = tf.placeholder(tf.float32, [None, 2])
train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(x * tf.Variable(1.0)))
sess = tf.Session()
sess.run(tf.global_variables_initializer())
{}
for step in range(16):
    batch = np.random.rand(16, 2)
    {}
    sess.run(train, {{x: batch}})
    {}
"""


@pytest.fixture(autouse=True)
def project(fixtures, tmp_path, monkeypatch):
    shutil.copytree(fixtures, tmp_path, dirs_exist_ok=True)
    (tmp_path / "pyproject.toml").write_text(f'[tool.npumigrate]\nruntime = "{real_runtime().kind}"\n')
    monkeypatch.chdir(tmp_path)
    with warm_starts():
        yield


def loop(start="", before="", after=""):
    Path("loop.py").write_text(LOOP.format(start, before, after))
    return "loop.py"


def advice(result):
    """Each rule, with the code that it points at."""
    return {
        finding["rule"]: Path(finding["path"]).read_text().splitlines()[finding["line"] - 1].strip()
        for finding in result["findings"]
    }


def test_a_slow_loader_gets_its_line_and_advice(report):
    result = report("slow_loader.py", "--steps", 30, "--save", "out.pstats")

    assert (result["steps"], result["batch_size"]) == (27, 16)
    assert result["lines"][0]["code"] == "spectrum = np.abs(np.fft.rfft(frames))"
    assert result["lines"][0]["statement"] == {"path": str(Path("slow_loader.py").resolve()), "line": 16}
    assert advice(result) == {
        "repeated-reads": "with wave.open(path) as file:",
        "repeated-features": result["lines"][0]["code"],
        "no-prefetch": result["lines"][0]["code"],
    }
    assert result["max_speedup"] == pytest.approx(result["step_us"] / result["host_us"], rel=1e-3)
    profiled = {name for _, _, name in pstats.Stats("out.pstats").stats}
    assert profiled & {"features", "record", "model"} == {"features"}


def test_its_fixed_version_gets_none(report):
    assert report("mended_loader.py")["findings"] == []


def test_the_text_report_fits_80_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = command("profile", "slow_loader.py", "--steps", 12).text
    assert max(map(cell_len, text.splitlines())) <= 80
    for expected in ("slow_loader.py:16", "clips.py:30", "samples a second", "[repeated-reads]"):
        assert expected in text


def test_an_estimators_pipeline_is_judged_and_so_is_its_fixed_version(report):
    found = advice(report("pipeline_faults.py", "--steps", 8))
    assert found.keys() == {"no-prefetch", "small-batch", "changing-shapes"}
    assert found["no-prefetch"] == "return words.padded_batch(4, [None])"
    assert report("pipeline_faults.py", "--", "--mended")["findings"] == []


def test_librosa_is_found_on_a_keras_worker_thread(monkeypatch, report):
    monkeypatch.setenv("PYTHONPATH", str(Path("slow_librosa").resolve()))
    found = advice(report("keras_librosa.py", "--steps", 12))
    assert found.keys() == {"librosa-load", "repeated-reads", "slow-workers"}
    assert "librosa.load(path)" in found["librosa-load"]


def test_start_up_warm_up_and_the_ending_are_left_out(report):
    script = loop("def idle(): time.sleep(0.05)\nidle()", "if step < 3: idle()", "if step == 15: idle()")
    result = report(script)
    assert result["findings"] == []
    assert "idle" not in [function["name"] for function in result["functions"]]
    assert not any("time.sleep" in line["code"] for line in result["lines"])


def test_a_cache_that_fills_in_the_first_epoch_is_no_fault(report):
    cached = "import functools\n@functools.lru_cache()\ndef load(i): time.sleep(0.02); return np.full([16, 2], i)"
    assert report(loop(cached, "batch = load(step % 6)"))["findings"] == []


def test_files_that_are_each_read_once_are_not_called_repeats(report):
    start = "for i in range(16): np.save(str(i), np.full([16, 2], i))"
    found = advice(report(loop(start, "batch = np.load('%d.npy' % step); time.sleep(0.02)")))
    assert found.keys() == {"reads-in-loop", "no-prefetch"}


def test_slow_logging_is_not_taken_for_loading(report):
    script = loop(before="batch = np.ones([16, 2])", after="time.sleep(\n0.02)")
    assert advice(report(script)) == {"host-work": "time.sleep("}


def test_runs_that_only_prepare_data_stay_on_the_host(report):
    decode = "tf.py_func(lambda _: time.sleep(0.02) or 1., [tf.read_file(name)], tf.float64)"
    start = f"name = tf.placeholder(tf.string)\nslow = {decode}"
    result = report(loop(start, "sess.run(slow, {name: 'pyproject.toml'})"))
    assert advice(result).keys() == {"repeated-reads", "no-prefetch"}
    staying = result["host_us"] + result["tensorflow"]["preparation_us"]
    assert result["max_speedup"] == pytest.approx(result["step_us"] / staying, rel=1e-3)


GENERATOR = """\
import threading, time
import numpy as np
import tensorflow as tf
def batches():
    while True:
        time.sleep({})
        yield np.random.rand(16, 2)
sess = tf.Session()
{}
train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(x * tf.Variable(1.0)))
sess.run(tf.global_variables_initializer())
for step in range(16):
    sess.run(train)
"""
DATASET = "x = tf.data.Dataset.from_generator(batches, tf.float32).prefetch(2).make_one_shot_iterator().get_next()"
QUEUE = """\
queue, fed = tf.FIFOQueue(2, tf.float32, [16, 2]), tf.placeholder(tf.float32)
put, x = queue.enqueue(fed), queue.dequeue()
threading.Thread(target=lambda: [sess.run(put, {fed: batch}) for batch in batches()], daemon=True).start()"""


@pytest.mark.parametrize("source", [DATASET, QUEUE], ids=["dataset", "queue"])
def test_a_slow_generator_on_another_thread_limits_the_gain(report, source):
    Path("gen.py").write_text(GENERATOR.format(0.05, source))
    result = report("gen.py")
    assert advice(result) == {"slow-workers": "time.sleep(0.05)"}
    assert result["max_speedup"] == pytest.approx(result["step_us"] / result["input_us"], rel=1e-3)


KERAS_INPUT = """\
import queue, threading, time
import numpy as np
import tensorflow as tf
def load():
    time.sleep(0.04)
    return np.random.rand(16, 2), np.zeros(16)
class Batches(tf.keras.utils.Sequence):
    __len__ = lambda self: 100
    __getitem__ = lambda self, index: load()
model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=(2,))])
model.compile("sgd", "mse")
"""
LOADERS = {
    "generator": "model.fit_generator((load() for _ in range(100)), 100, max_queue_size=1)",
    "processes": "model.fit_generator(Batches(), max_queue_size=2, workers=2, use_multiprocessing=True)",
    "own-thread": """\
made = queue.Queue(1)
threading.Thread(target=lambda: [made.put(load()) for _ in range(100)], daemon=True).start()
while True: model.train_on_batch(*made.get())""",
}


@pytest.mark.parametrize(("loader", "workers"), [("generator", 1), ("processes", 2), ("own-thread", 1)])
def test_input_that_workers_make_for_keras_is_counted_once(report, loader, workers):
    Path("fit.py").write_text(KERAS_INPUT + LOADERS[loader])
    result = report("fit.py", "--steps", 18)
    # Each batch sleeps for 40 ms, which a busy machine can only make longer.
    assert result["input_us"] > 40_000 / workers / 2
    assert result["max_speedup"] <= result["step_us"] / result["input_us"] * 1.001
    assert [finding["rule"] for finding in result["findings"]].count("slow-workers") <= 1


SAMPLES = """\
import numpy as np
from npumigrate.simulator.probes.host_profile.inputs import Batches
images, ids = np.random.rand(64, 20), lambda: np.random.randint(10, size=64)
for make in (
    lambda order: {"x": images[order], "name": order.astype(str).astype(object), "constant": np.ones(3)},
    lambda order: {"x": images[order], "negative": np.random.randint(1 << 30, size=64)},
    lambda order: {"x": images[order], "negatives of the batch": np.random.rand(5)},
    lambda order: {"user": ids(), "item": ids()},
):
    batches = Batches()
    print([batches.describe(make(np.random.permutation(64)))["repeated"] for _ in range(3)][-1])
"""


def test_a_sample_repeats_only_if_all_its_inputs_do(tmp_path):
    assert run_source(SAMPLES, tmp_path).stdout.split() == ["1.0", "0.0", "0.0", "0.0"]


def test_changing_shapes_name_only_the_flags_that_apply(report):
    start = """\
x = tf.placeholder(tf.float32, [None, 2])
train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.map_fn(tf.sin, x * tf.trainable_variables()[0]))"""
    findings = report(loop(start, "batch = np.ones([16 + step % 2, 2])"))["findings"]
    (remedy,) = [finding["remedy"] for finding in findings if finding["rule"] == "changing-shapes"]
    assert ("--control-flow-v2" in remedy, "--static-batch" in remedy) == (True, False)


def test_a_quick_generator_and_a_sleeping_thread_are_no_fault(report):
    sleeper = "\nthreading.Thread(target=lambda: time.sleep(60), daemon=True).start()"
    slow_model = "\nx += tf.reduce_mean(tf.matrix_inverse(tf.random_normal([900, 900]))) * 1e-9"
    Path("gen.py").write_text(GENERATOR.format(0, DATASET + sleeper + slow_model))
    assert report("gen.py")["findings"] == []


def test_what_cprofile_costs_is_taken_off():
    def step(profiled, python):
        seconds = {"python": python, "training": 1.0}
        facts = {"warmup": False, "stack": [], "samples": [], "elapsed": 9, "input": 0}
        return {"event": "host-step", "pid": 1, "profiled": profiled, "seconds": seconds, **facts}

    records = [step(False, 1), step(True, 3), step(True, 3), step(False, 1), step(True, 8)]
    profile = host_profile(Outcome(0, False, "", "", records))
    assert [step.host for step in profile.steps] == [1, 1, 1, 1, 6]


def test_a_crash_is_shown_after_the_figures_that_there_are():
    result = command("profile", loop(after="assert step < 8, 'bad batch'"))
    assert result.status == 2
    assert "A step takes" in result.text
    assert "AssertionError: bad batch" in result.errors


def test_a_run_without_figures_says_why(refusal):
    assert "has no absent_module" in refusal(loop("import absent_module"))
    assert "without a training step" in refusal(loop("raise SystemExit"))
    assert "lower --warmup" in refusal(loop(after="if step == 1: break"))
    assert "more than the warm-up" in refusal("loop.py", "--steps", 1)
    assert "not a folder" in refusal("loop.py", "--save", "nowhere/out.pstats")
    assert "overwrite a script" in refusal("loop.py", "--save", "loop.py")
