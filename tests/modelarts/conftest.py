"""Every test here has a home folder of its own, made-up keys, no proxy, and a network that ends at loopback."""

import os
import secrets
import socket
from typing import NamedTuple

import pytest
from fake_modelarts import ACCESS_KEY, PROJECT_ID, SECRET_KEY, FakeModelArts
from fake_obs import FakeObs, serving
from migrating import command, write_project

from npumigrate.modelarts import logs, retries

SCRIPT = """
    import numpy as np
    import tensorflow as tf

    rows = np.loadtxt("data/rows.txt")
    weight = tf.Variable(0.0)
    step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(weight - rows.mean()))
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(step)
        tf.train.Saver().save(sess, "ckpt/model")
"""


@pytest.fixture
def outside_environment():
    """The variables as they were, with which a job finds the cached TensorFlow runtime."""
    return dict(os.environ)


@pytest.fixture(autouse=True)
def connections(outside_environment, monkeypatch, tmp_path):
    """The hosts that were looked up."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("HUAWEICLOUD_", "OBS_", "AWS_")):
            monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    for name in ("HOME", "USERPROFILE", "NPUMIGRATE_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    for name, value in {"AK": ACCESS_KEY, "SK": SECRET_KEY, "PROJECT_ID": PROJECT_ID}.items():
        monkeypatch.setenv(f"HUAWEICLOUD_SDK_{name}", value)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(retries, "PAUSES", (0.0,) * len(retries.PAUSES))
    monkeypatch.setattr(logs, "FIRST_PAUSE", 0.0)

    hosts, look_up = [], socket.getaddrinfo

    def only_loopback(host, *arguments, **keywords):
        hosts.append(host)
        if host != "127.0.0.1" and not host.endswith(".test"):
            raise OSError(f"a test may not reach {host}")
        return look_up("127.0.0.1", *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    yield hosts
    assert [host for host in hosts if host != "127.0.0.1" and not host.endswith(".test")] == []


@pytest.fixture
def project(tmp_path):
    write_project(tmp_path / "project", {"train.py": SCRIPT, "data/rows.txt": "1\n3\n"})
    return tmp_path / "project"


class Cloud(NamedTuple):
    obs: FakeObs
    modelarts: FakeModelArts
    folder: object

    def run(self, *words):
        printed = command(*words, cwd=self.folder)
        for secret in (ACCESS_KEY, SECRET_KEY):
            assert secret not in printed.text + printed.errors
        return printed

    def submit(self, *words, script="train.py"):
        return self.run("submit", script, "--obs", self.obs.url("p"), "--region", "cn-north-4", *words)

    def code(self):
        """The files of the last job's code folder."""
        folder = self.modelarts.jobs[-1].request["algorithm"]["code_dir"]
        return self.obs.files(folder.removeprefix(f"/{self.obs.bucket}/"))


@pytest.fixture
def cloud(connections, monkeypatch, project):
    obs = FakeObs(f"bucket-{secrets.token_hex(4)}")  # moto's servers in one process share their buckets
    modelarts = FakeModelArts(obs)
    with serving(obs) as obs_port, serving(modelarts) as modelarts_port:
        obs.start(f"http://127.0.0.1:{obs_port}")
        monkeypatch.setenv("NPUMIGRATE_OBS_ENDPOINT", obs.endpoint)
        monkeypatch.setenv("NPUMIGRATE_MODELARTS_ENDPOINT", f"http://127.0.0.1:{modelarts_port}")
        yield Cloud(obs, modelarts, project)
    assert modelarts.faults == []
