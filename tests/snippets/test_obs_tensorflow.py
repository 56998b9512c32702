"""rules/snippets/obs.py with real checkpoints, on the simulator."""

import shutil

import pytest
from migrating import ROOT
from running import run_source

pytestmark = pytest.mark.tensorflow

TRAIN = """
import os, time
import tensorflow.compat.v1 as tf
from obs import stage, resume_and_upload, sync_every
stage(__file__, resume_and_upload("模 型", "--train_url"), {more})
os.makedirs("模 型", exist_ok=True)
step = tf.Variable(0)
saver = tf.train.Saver(max_to_keep=2, sharded=True)
session = tf.Session()
session.run(step.initializer)
if tf.train.latest_checkpoint("模 型"):
    saver.restore(session, tf.train.latest_checkpoint("模 型"))
print(session.run(step), flush=True)
for _ in range(3):
    saver.save(session, os.path.abspath("模 型/权 重"), session.run(step.assign_add(1)))
"""
KILL = """
def has_arrived(state="../obs/b/out/checkpoint"):
    return os.path.exists(state) and "-%d" % session.run(step) in open(state).readline()
while not has_arrived():
    time.sleep(0.02)
os.kill(os.getpid(), 9)
"""


def run_job(source, folder, **options):
    folder.mkdir()
    shutil.copy(ROOT / "rules/snippets/obs.py", folder)
    (folder.parent / "obs/b").mkdir(parents=True, exist_ok=True)
    return run_source(source, folder, "--train_url=obs://b/out", obs_root=folder.parent / "obs", **options)


@pytest.mark.parametrize(("more", "ending"), [("", ""), ("sync_every(0.02)", KILL)], ids=["exit", "kill"])
def test_a_checkpoint_with_absolute_paths_resumes_in_another_folder(tmp_path, more, ending):
    source = TRAIN.format(more=more)
    assert run_job(source + ending, tmp_path / "first", check=False).stdout == "0\n"
    shutil.rmtree(tmp_path / "first")
    assert run_job(source, tmp_path / "second").stdout == "3\n"


def test_what_npu_close_writes_at_exit_is_uploaded(tmp_path):
    source = """
import npu_bridge
from npu_bridge.estimator.npu import npu_plugin
from obs import stage, upload

class Device:
    def __setattr__(self, name, value):
        with open("profile.data", "w") as file:
            file.write("the end")

npu_plugin.groups = Device()  # npu_close marks the device as stopped
stage(__file__, upload("model", "--train_url"))
"""
    run_job(source, tmp_path / "code")
    assert (tmp_path / "obs/b/out/profile.data").read_text() == "the end"


def test_npu_bridge_closes_the_device_at_exit(tmp_path):
    source = """
import atexit
from npumigrate.simulator.ranks import groups
atexit.register(lambda: print(groups.started))
import npu_bridge
groups.started = True
"""
    assert run_source(source, tmp_path).stdout == "False\n"
