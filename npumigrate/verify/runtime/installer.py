"""Runs pip inside one of our environments, with the user's index, proxy and certificate settings."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from npumigrate.verify.runtime.model import interpreter_in
from npumigrate.verify.runtime.steps import StepError, run_step

_FLAGS = (
    "--disable-pip-version-check",
    "--no-input",
    "--no-warn-script-location",
    "--progress-bar=off",
    # The newest release of many packages has no wheel for an old Python, and would need a compiler.
    "--prefer-binary",
    # pip's configuration may name a destination, which is meant for the user's own packages.
    "--no-user",
    "--target=",
)
_SETTINGS_FILE = "pip.ini" if os.name == "nt" else "pip.conf"


def pip_install(title: str, prefix: Path, arguments: Sequence[str], environment: dict[str, str]) -> None:
    """Raises StepError, unless the cause is the network: then the error says what to do."""
    elsewhere = ("PIP_PYTHON", "PIP_ROOT", "PYTHONPATH")
    environment = {name: value for name, value in environment.items() if name not in elsewhere}
    environment["PIP_REQUIRE_VIRTUALENV"] = "0"
    # pip finds the system's and the user's settings by itself, but not those of npumigrate's environment.
    our_settings, borrowed_settings = Path(sys.prefix, _SETTINGS_FILE), prefix / _SETTINGS_FILE
    if our_settings.is_file():
        shutil.copy(our_settings, borrowed_settings)
    try:
        pip = [str(interpreter_in(prefix)), "-I", "-m", "pip"]
        run_step(title, [*pip, "install", *_FLAGS, f"--prefix={prefix}", *arguments], environment)
    except StepError as error:
        if error.certificate_failed:
            raise error.advising(
                "pip does not trust the index's certificate. Set PIP_CERT to your network's CA bundle."
            ) from None
        if error.network_failed:
            raise error.advising(
                "The package index could not be reached. Check the network, set HTTPS_PROXY, or name a "
                "mirror with PIP_INDEX_URL or `pip config set global.index-url URL`. With no network, "
                "give --python a Python that has TensorFlow and the script's packages."
            ) from None
        raise
    finally:
        borrowed_settings.unlink(missing_ok=True)
