import os
import platform
import sys

import pytest

from npumigrate.errors import NpumigrateError
from npumigrate.execution.runtime import RuntimeRequest, get_runtime, provide


@pytest.fixture
def on_arm(monkeypatch, tmp_path):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(provide, "install_base", lambda recipe, channel: tmp_path / recipe.tensorflow)


def test_arm_gets_tensorflow_2_and_is_told_why(on_arm):
    runtime = get_runtime(RuntimeRequest())
    assert (runtime.kind, runtime.python.name) == ("tf2", "2.15.1")
    assert "no build" in runtime.description


def test_arm_cannot_have_tensorflow_1(on_arm):
    with pytest.raises(NpumigrateError, match="--runtime tf2"):
        get_runtime(RuntimeRequest(kind="tf1"))


@pytest.mark.tensorflow
def test_a_users_python_is_used_as_it_is(cache, users_python):
    for name in (users_python, users_python.parents[1]):
        runtime = get_runtime(RuntimeRequest(python=str(name)))
        assert (runtime.python, runtime.kind) == (users_python, "tf1")
    assert not cache.exists()


@pytest.mark.tensorflow
def test_a_users_python_must_be_of_the_kind_asked_for(users_python):
    with pytest.raises(NpumigrateError, match=r"has TensorFlow 1\.15\.5, but --runtime asks for tf2"):
        get_runtime(RuntimeRequest(python=str(users_python), kind="tf2"))


@pytest.mark.parametrize(
    ("python", "cause"),
    [
        ("no-such-python", "was not found"),
        (__file__, "is not a program"),
        (sys.executable, "has no TensorFlow"),
    ],
)
def test_a_python_that_will_not_do_is_named_with_the_cause(python, cause):
    with pytest.raises(NpumigrateError, match=cause):
        get_runtime(RuntimeRequest(python=python))


@pytest.mark.parametrize(
    ("package", "cause"),
    [
        ("MoXing>=1", "not Huawei's"),
        ("npu_bridge", "not Huawei's"),
        ("tensorflow-gpu==1.14", "the runtime has TensorFlow"),
        ("--upgrade", "neither a package"),
        ("", "neither a package"),
        ("scipy=1.5", "neither a package"),
        ("npu.bridge[all] ; python_version > '3'", "not Huawei's"),
    ],
)
def test_some_packages_are_refused_before_anything_is_installed(cache, package, cause):
    with pytest.raises(NpumigrateError, match=cause):
        get_runtime(RuntimeRequest(packages=(package,)))
    assert not cache.exists()


@pytest.mark.tensorflow
def test_our_runtime_keeps_the_projects_import_path_but_no_other_pythons_packages(monkeypatch, runtime):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(["/project/src", "/other/lib/site-packages"]))
    monkeypatch.setenv("PYTHONHOME", "/other")
    environment = runtime.environment()
    assert environment["PYTHONPATH"] == "/project/src"
    assert "PYTHONHOME" not in environment
