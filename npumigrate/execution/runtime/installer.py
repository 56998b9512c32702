"""Runs pip inside one of our environments, with the user's index, proxy and certificate settings."""

from __future__ import annotations

import ast
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from npumigrate.execution.runtime.cache import cache_folder
from npumigrate.execution.runtime.model import interpreter_in
from npumigrate.execution.runtime.steps import StepError, run_step

_FLAGS = (
    "--disable-pip-version-check",
    "--no-input",
    "--no-user",
    "--no-warn-script-location",
    "--progress-bar=off",
    # The newest release of many packages has no wheel for an old Python, and would need a compiler.
    "--prefer-binary",
)
# These say where and what to install, and are meant for the user's own packages.
_NOT_FOR_US = re.compile(
    "PIP_(TARGET|PREFIX|ROOT|(NO_)?USER|PYTHON|REPORT|REQUIRE_V.*|REQUIREMENT|EDITABLE|DRY_RUN|NO_DEP.*"
    "|UPGRADE|FORCE_REINSTALL|IGNORE_INSTALLED)"
)
_SETTING = re.compile(r"^(global|install)\.([\w-]+)=(['\"].*)$", re.MULTILINE)
# `pip config` obeys the settings that it lists: with `user = true` it would show one file alone.
_WHOLE_LISTING = {"PIP_USER": "0", "PIP_QUIET": "0"}
_SETTINGS_FILE = "pip.ini" if os.name == "nt" else "pip.conf"


def pip_install(title: str, prefix: Path, arguments: Sequence[str], environment: dict[str, str]) -> None:
    """Install into `prefix`. A network failure raises an error with advice, and any other raises StepError."""
    pip = [str(interpreter_in(prefix)), "-I", "-m", "pip"]
    environment = _without_destinations({**environment, "PYTHONPATH": ""})
    # Settings go in variables, not flags: pip starts other pips to build packages, and those inherit only variables.
    environment = {
        "PIP_CACHE_DIR": str(cache_folder() / "pip"),
        **_without_destinations(_settings_from_files(pip, prefix, environment)),
        **environment,
        "PIP_CONFIG_FILE": os.devnull,
    }
    try:
        run_step(title, [*pip, "install", *_FLAGS, f"--prefix={prefix}", *arguments], environment)
    except StepError as error:
        if error.certificate_failed:
            raise error.with_advice(
                "pip does not trust the index's certificate. Set PIP_CERT to your network's CA bundle."
            ) from None
        if error.network_failed:
            raise error.with_advice(
                "The package index could not be reached. Check the network, set HTTPS_PROXY, or name a "
                "mirror with PIP_INDEX_URL or `pip config set global.index-url URL`. With no network, "
                "give --python a Python that has TensorFlow and the script's packages."
            ) from None
        raise


def _without_destinations(variables: dict[str, str]) -> dict[str, str]:
    """Remove the pip variables that say where or what to install, and the empty ones."""
    kept = {}
    for name, value in variables.items():
        is_empty_pip_setting = name.startswith("PIP_") and not value
        if not is_empty_pip_setting and not _NOT_FOR_US.fullmatch(name.upper()):
            kept[name] = value
    return kept


def _settings_from_files(pip: list[str], prefix: Path, environment: dict[str, str]) -> dict[str, str]:
    """What pip's configuration files say to `pip install`, as environment variables."""
    # pip finds the system's and the user's settings by itself, but not those of npumigrate's environment.
    our_settings, borrowed_settings = Path(sys.prefix, _SETTINGS_FILE), prefix / _SETTINGS_FILE
    if our_settings.is_file():
        shutil.copy(our_settings, borrowed_settings)
    try:
        listing = subprocess.run(
            [*pip, "config", "list"],
            env={**environment, **_WHOLE_LISTING},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
    finally:
        borrowed_settings.unlink(missing_ok=True)
    if listing.returncode:
        raise StepError("Reading pip's configuration", listing.stdout + listing.stderr)
    variables = {}
    # After sorting, [install] comes after [global] and overrides it.
    for _section, key, literal in sorted(_SETTING.findall(listing.stdout)):
        if value := ast.literal_eval(literal):
            variables["PIP_" + key.upper().replace("-", "_")] = value
    return variables
