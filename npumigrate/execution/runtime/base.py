"""Installs the two runtimes that npumigrate keeps: a Python, then TensorFlow in it."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from npumigrate.execution.runtime.cache import cache_folder, cached_environment
from npumigrate.execution.runtime.installer import pip_install
from npumigrate.execution.runtime.model import child_environment, interpreter_in, is_x86_64
from npumigrate.execution.runtime.steps import StepError, run_step, say

# The oldest py-rattler that is known to read SSL_CERT_FILE. 0.2.1 and 0.5 do not.
_RATTLER_WITH_SSL_CERT_FILE = Version("0.9.1")


@dataclass(frozen=True)
class Recipe:
    kind: str
    tensorflow: str
    pythons: tuple[str, ...]  # The versions that work. The first is the one to download.
    pip_arguments: tuple[str, ...]
    disk_space: str


# Only x86-64 has a separate, smaller package without GPU code.
_TF2_NAME = "tensorflow-cpu" if is_x86_64() else "tensorflow"
RECIPES = {
    # TensorFlow 1.15 does not cap protobuf, and cannot be imported with version 4. gast 0.2.2 has no wheel.
    "tf1": Recipe("tf1", "1.15.5", ("3.7",), ("tensorflow==1.15.5", "protobuf==3.20.3", "--no-binary=gast"), "800 MB"),
    # 2.15 is the last with Estimator and the version 1 Keras.
    # NumPy 1.23 is the last with np.float and ragged arrays, which TensorFlow 1 scripts use.
    "tf2": Recipe(
        "tf2",
        "2.15.1",
        ("3.11", "3.10"),
        (f"{_TF2_NAME}==2.15.1", "tf-slim==1.1.0", "numpy==1.23.5"),
        "1.3 GB",
    ),
}


def install_base(recipe: Recipe, channel: str | None) -> Path:
    """Return the recipe's interpreter, installing it if the cache lacks it."""
    inputs = (recipe.pip_arguments, sys.platform, platform.machine())
    return interpreter_in(cached_environment(recipe.kind, inputs, lambda prefix: _build(recipe, channel, prefix)))


def _build(recipe: Recipe, channel: str | None, prefix: Path) -> None:
    say(f"Installing TensorFlow {recipe.tensorflow}, once ({recipe.disk_space}), in {cache_folder()}")
    if not _reuse_our_python(recipe, prefix):
        download_python(recipe.pythons[0], channel or "conda-forge", prefix)
    python = interpreter_in(prefix)
    environment = child_environment(python, managed=True)
    try:
        pip_install("Installing TensorFlow", prefix, recipe.pip_arguments, environment)
    except StepError as error:
        raise error.with_advice(
            "If pip is set to use a mirror, it may lack these versions: name another with PIP_INDEX_URL. "
            "Or give --python a Python that has TensorFlow."
        ) from None
    try:
        run_step("Checking that it starts", [python, "-I", "-c", "import tensorflow"], environment)
    except StepError as error:
        raise error.with_advice(
            "TensorFlow's builds for Intel need a CPU with AVX and, on Windows, the Visual C++ "
            "redistributable. If you have a build that works here, name its Python with --python."
        ) from None


def _reuse_our_python(recipe: Recipe, prefix: Path) -> bool:
    """Make a virtual environment from the Python that runs npumigrate. Return False if that is not possible."""
    if f"{sys.version_info.major}.{sys.version_info.minor}" not in recipe.pythons:
        return False
    try:
        run_step("Creating an environment", [sys.executable, "-I", "-m", "venv", prefix], os.environ)
    except StepError:
        # Debian's Python may lack ensurepip, which venv needs.
        shutil.rmtree(prefix)
        prefix.mkdir()
        return False
    return True


def download_python(version: str, channel: str, prefix: Path) -> None:
    downloads = prefix / "downloads"
    if os.path.isdir(channel) and channel != "conda-forge":
        channel = Path(channel).resolve().as_uri()
    program = Path(__file__).with_name("fetch_python.py")
    try:
        run_step(
            f"Downloading Python {version}",
            [sys.executable, program, channel, version, prefix, downloads],
            os.environ,
        )
    except StepError as error:
        if error.certificate_failed:
            raise error.with_advice(_certificate_advice()) from None
        raise error.with_advice(
            "Python comes from the conda-forge channel. Check the network, set HTTPS_PROXY, or name a "
            "mirror of that channel with --channel URL (the address that has noarch/ under it). "
            "With no network, give --python a Python that has TensorFlow."
        ) from None
    shutil.rmtree(downloads, ignore_errors=True)


def _certificate_advice() -> str:
    version = importlib.metadata.version("py-rattler")
    if Version(version) >= _RATTLER_WITH_SSL_CERT_FILE:
        return "The channel's certificate is not trusted. Set SSL_CERT_FILE to your network's CA bundle."
    return (
        f"The channel's certificate is not trusted, and py-rattler {version} does not read SSL_CERT_FILE. "
        "Upgrade py-rattler if your system has a newer one. Otherwise install npumigrate on Python 3.10 or 3.11, "
        "where --runtime tf2 downloads no Python, or give --python a Python that has TensorFlow."
    )
