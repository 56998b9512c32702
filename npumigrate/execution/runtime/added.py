"""Installs `--with` packages beside a runtime, without changing the runtime.

They go in a virtual environment that sees the runtime's packages. pip then installs only what is
missing, and it never removes anything from outside the environment that it runs in.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

from npumigrate.errors import NpumigrateError
from npumigrate.execution.runtime.cache import cached_environment
from npumigrate.execution.runtime.inspection import Interpreter, inspect_interpreter
from npumigrate.execution.runtime.installer import pip_install
from npumigrate.execution.runtime.model import Runtime
from npumigrate.execution.runtime.requirements import (
    KERAS_VERSION_FOR_TF1,
    TENSORFLOW_DISTRIBUTIONS,
    VENDOR_DISTRIBUTIONS,
    is_local,
    requirement_name,
)
from npumigrate.execution.runtime.steps import StepError, run_step, say

# TensorFlow breaks when another version of one of these hides its own.
_HELD = ("gast", "h5py", "keras", "ml-dtypes", "numpy", "protobuf", "tensorboard", "tensorflow-estimator")
_COPY_PREFIX = "npumigrate-build-"
_LARGEST_COPY_BYTES = 1_000_000


def install_added(runtime: Runtime, requirements: list[str]) -> tuple[Path, ...]:
    """Return the folders to put on the runtime's import path."""
    base = inspect_interpreter(runtime.python, runtime.managed)
    if runtime.kind == "tf2":
        requirements = _without_keras(requirements, base)
    if not requirements:
        return ()
    constraints = constraints_for(base, runtime.kind)
    changed = [_last_change(Path(item)) for item in requirements if is_local(item)]
    installed = None if runtime.managed else sorted(base.installed.items())
    inputs = (str(runtime.python), requirements, changed, constraints, installed)
    prefix = cached_environment("with", inputs, lambda prefix: _build(runtime, base, requirements, prefix))
    return (site_packages(prefix),)


def _without_keras(requirements: list[str], base: Interpreter) -> list[str]:
    """TensorFlow 2 runs only with its own Keras. This is not an error, so that one setting works on both runtimes."""
    others = [item for item in requirements if requirement_name(item) != "keras"]
    if others != requirements:
        say(f"Keras is not added: TensorFlow {base.tensorflow} has its own, which is used instead.")
    return others


def _held_versions(base: Interpreter) -> list[str]:
    return [f"{name}=={base.installed[name]}" for name in _HELD if name in base.installed]


def constraints_for(base: Interpreter, kind: str) -> list[str]:
    constraints = _held_versions(base)
    constraints += [f"{name}=={base.tensorflow}" for name in TENSORFLOW_DISTRIBUTIONS]
    # No version is below zero, so pip cannot install these, even as a dependency.
    constraints += [f"{name}<0" for name in VENDOR_DISTRIBUTIONS if name not in base.installed]
    if kind == "tf1" and "keras" not in base.installed:
        constraints.append(f"keras<={KERAS_VERSION_FOR_TF1}")
    return constraints


def _build(runtime: Runtime, base: Interpreter, requirements: list[str], prefix: Path) -> None:
    say(f"Adding {', '.join(requirements)}, once, beside {runtime.description}")
    arguments = create_environment(runtime, base, prefix, base.import_path, constraints_for(base, runtime.kind))
    try:
        with tempfile.TemporaryDirectory(prefix=_COPY_PREFIX, ignore_cleanup_errors=True) as scratch:
            for number, item in enumerate(requirements):
                is_folder = is_local(item) and os.path.isdir(item)
                arguments.append(_copy_to_build(Path(item), Path(scratch, str(number))) if is_folder else item)
            pip_install("Installing packages", prefix, arguments, runtime.environment())
    except StepError as error:
        held = ", ".join(["TensorFlow", *_held_versions(base)])
        raise error.with_advice(
            f"Check the names and versions given to --with. They must suit {runtime.description} and its "
            f"Python, and cannot replace {held}. The runtime is unchanged."
        ) from None


def create_environment(
    runtime: Runtime, base: Interpreter, prefix: Path, import_path: list[str], constraints: list[str]
) -> list[str]:
    """Make an empty environment that sees `import_path`. Return the arguments that give pip the constraints."""
    pip_flags = ["--without-pip"] if "pip" in base.installed else []
    run_step("Creating an environment", [runtime.python, "-I", "-m", "venv", *pip_flags, prefix], runtime.environment())
    (site_packages(prefix) / "runtime.pth").write_text(f"import sys; sys.path.extend({import_path!a})\n", "ascii")
    file = prefix / "constraints.txt"
    file.write_text("\n".join(constraints), "utf-8")
    return ["--constraint", str(file)]


def _copy_to_build(folder: Path, parent: Path) -> str:
    """pip writes build/ and *.egg-info into the folder that it builds, so it gets a copy."""
    copy = parent / folder.name
    left_out = shutil.ignore_patterns(f"{_COPY_PREFIX}*", "__pycache__")
    try:
        shutil.copytree(folder, copy, ignore=left_out, copy_function=_copy_or_link, ignore_dangling_symlinks=True)
    except shutil.Error as error:
        file, _, cause = error.args[0][0]
        raise NpumigrateError(f"--with {folder}: cannot copy {file} to build the package: {cause}") from None
    return str(copy)


def _copy_or_link(source: str, target: str) -> None:
    """A project's folder may hold its datasets, which a build at most reads."""
    if os.name != "nt" and os.path.getsize(source) > _LARGEST_COPY_BYTES:
        os.symlink(source, target)
    else:
        shutil.copy2(source, target)


def site_packages(prefix: Path) -> Path:
    if os.name == "nt":
        return prefix / "Lib" / "site-packages"
    return next(prefix.glob("lib/*/site-packages"))


def _last_change(path: Path) -> int:
    # The user's own builds write into the folder, so only its sources count.
    sources = [file for file in path.rglob("*.py") if "build" not in file.relative_to(path).parts]
    return max(file.stat().st_mtime_ns for file in sources or [path])
