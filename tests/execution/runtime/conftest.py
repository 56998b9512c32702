"""A package index and a Python "with TensorFlow", both made here, so that no test downloads anything."""

import os
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NPUMIGRATE_CACHE_DIR", str(tmp_path / "缓存 folder"))
    return tmp_path / "缓存 folder"


@pytest.fixture
def closed_address():
    """A port that is ours and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def pip_settings(tmp_path, tmp_path_factory, monkeypatch, closed_address):
    """Replaces the machine's settings for pip with a file whose text the test gives."""
    for name in list(os.environ):
        if name.upper().startswith("PIP_") or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_CACHE_HOME", "PYTHONUSERBASE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    # Should the file be ignored, pip must still not reach a public index.
    monkeypatch.setenv("HTTPS_PROXY", f"http://{closed_address}")
    # pip asks rustc for its version, and rustup then writes its settings.
    monkeypatch.setenv("RUSTUP_HOME", str(tmp_path_factory.getbasetemp() / "rustup"))
    file = tmp_path / "pip.conf"
    monkeypatch.setenv("PIP_CONFIG_FILE", str(file))
    return file.write_text


def write_wheel(folder, name, version, needs="", code=""):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"__version__ = {version!r}\ndef main(): pass\n{code}")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name}-tool = {name}:main\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    write_wheel(folder, "tensorflow", "1.15.5")
    write_wheel(folder, "greeter", "1.0")
    write_wheel(folder, "sneaky", "1.0", needs="Requires-Dist: moxing\n")
    write_wheel(folder, "moxing", "1.0")
    # These have the names of well-known packages.
    for name, version in (("tqdm", "4.41.1"), ("tqdm", "4.0"), ("tqdm", "9.0"), ("toml", "0.10.0"), ("munch", "2.5.0")):
        write_wheel(folder, name, version)
    write_wheel(folder, "toml", "0.1", code="raise ImportError('too old')")
    return folder


@pytest.fixture(scope="session")
def users_python(tmp_path_factory, wheels):
    """A user's own environment, with pip and a module that calls itself TensorFlow 1.15.5."""
    folder = tmp_path_factory.mktemp("user") / "env"
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    with zipfile.ZipFile(next(wheels.glob("tensorflow-*"))) as wheel:
        wheel.extractall(next(folder.glob("lib/*/site-packages")))
    return Path(folder, "bin", "python")
