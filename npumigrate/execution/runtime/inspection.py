"""Asks an interpreter what it is and what it has installed."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from npumigrate.errors import NpumigrateError
from npumigrate.execution.runtime.model import child_environment, interpreter_in
from npumigrate.execution.runtime.requirements import TENSORFLOW_DISTRIBUTIONS

_MARK = "npumigrate-facts:"
_TIMEOUT_SECONDS = 120
# This code runs on any Python, so that an old one gets a clear message. It reads versions from folder names,
# because importing TensorFlow takes seconds.
_QUESTION = f"""
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import json, os
facts = dict(version=sys.version_info[:2], metadata=[], has_tensorflow=False)
if sys.version_info >= (3, 7):
    import importlib.util, pkgutil
    facts["modules"] = [module.name for module in pkgutil.iter_modules()] + list(sys.builtin_module_names)
    standard = (os.path.dirname(os.__file__), "lib-dynload", "DLLs", sys.base_prefix)
    facts["path"] = [entry for entry in sys.path if not entry.endswith(standard)]
    facts["has_tensorflow"] = getattr(importlib.util.find_spec("tensorflow"), "origin", None) is not None
    for folder in filter(os.path.isdir, sys.path):
        if os.access(folder, os.R_OK):
            facts["metadata"] += [name for name in os.listdir(folder) if name.endswith("-info")]
print("{_MARK}" + json.dumps(facts))
"""
_VERSION_QUESTION = f"import tensorflow; print({_MARK!r} + tensorflow.__version__)"


@dataclass(frozen=True)
class Interpreter:
    tensorflow: str
    installed: dict[str, str]
    import_path: list[str]  # Without the standard library.
    modules: frozenset[str]  # The top-level names that it can import.


def find_interpreter(name: str) -> Path:
    """`name` is a program on PATH, a file, or an environment's folder."""
    path = os.path.expanduser(name)
    if os.path.isdir(path) and interpreter_in(Path(path)).exists():
        path = str(interpreter_in(Path(path)))
    found = shutil.which(path)
    if not found:
        cause = "is not a program" if os.path.exists(path) else "was not found"
        raise NpumigrateError(f"--python {name} {cause}. Give the path of a Python that has TensorFlow.")
    # Not resolved: the link's target would be outside its virtual environment.
    return Path(os.path.abspath(found))


def inspect_interpreter(python: Path, managed: bool, folders: Sequence[Path] = ()) -> Interpreter:
    environment = child_environment(python, managed, folders)
    facts = json.loads(_ask(python, environment, _QUESTION, "does not work as a Python interpreter"))
    if facts["version"] < [3, 7]:
        major, minor = facts["version"]
        raise NpumigrateError(f"{python} is Python {major}.{minor}; scripts are run on Python 3.7 or later.")
    if not facts["has_tensorflow"]:
        raise NpumigrateError(
            f"{python} has no TensorFlow. Install it there, or leave out --python "
            "and npumigrate installs a runtime of its own."
        )
    installed = installed_versions(facts["metadata"])
    versions = {installed[name] for name in TENSORFLOW_DISTRIBUTIONS if name in installed}
    if len(versions) != 1:
        versions = {_ask(python, environment, _VERSION_QUESTION, "cannot import TensorFlow")}
    return Interpreter(versions.pop(), installed, facts["path"], frozenset(facts["modules"]))


def installed_versions(metadata_folders: list[str]) -> dict[str, str]:
    """Read names such as "numpy-1.18.5.dist-info". The first of a package wins, as on the import path."""
    installed: dict[str, str] = {}
    for folder in metadata_folders:
        name, _, rest = Path(folder).stem.partition("-")
        if rest:
            installed.setdefault(canonicalize_name(name), rest.partition("-")[0])
    return installed


def _ask(python: Path, environment: dict[str, str], code: str, failure: str) -> str:
    try:
        result = subprocess.run(
            [python, "-c", code],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise NpumigrateError(f"{python} gave no answer in {_TIMEOUT_SECONDS} seconds") from None
    except OSError as error:
        raise NpumigrateError(f"{python} cannot be started: {error.strerror}") from None
    for line in result.stdout.decode(errors="replace").splitlines():
        if line.startswith(_MARK):
            return line.removeprefix(_MARK)
    last_error = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if last_error:
        failure += f": {last_error}"
    raise NpumigrateError(f"{python} {failure}")
