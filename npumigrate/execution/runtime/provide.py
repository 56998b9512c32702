"""Turns a request into a runtime: the user's interpreter or ours, plus the packages asked for."""

from __future__ import annotations

import platform
import sys
from dataclasses import replace

from npumigrate.errors import NpumigrateError
from npumigrate.execution.runtime.added import install_added
from npumigrate.execution.runtime.base import RECIPES, install_base
from npumigrate.execution.runtime.inspection import find_interpreter, inspect_interpreter
from npumigrate.execution.runtime.model import Runtime, RuntimeRequest, is_x86_64
from npumigrate.execution.runtime.requirements import checked_requirement


def get_runtime(request: RuntimeRequest) -> Runtime:
    """Install what is missing, with progress on stderr. With a warm cache nothing is downloaded."""
    if request.kind not in (None, *RECIPES):
        raise NpumigrateError(f"--runtime must be tf1 or tf2, not {request.kind!r}")
    requirements = sorted({checked_requirement(text) for text in request.packages})
    runtime = _users_runtime(request.python, request.kind) if request.python else _our_runtime(request)
    if not requirements:
        return runtime
    return replace(runtime, added_packages=install_added(runtime, requirements))


def has_tf1_build() -> bool:
    return is_x86_64() and sys.platform in ("linux", "win32", "darwin")


def _our_runtime(request: RuntimeRequest) -> Runtime:
    no_build = f"TensorFlow 1.15 has no build for {platform.system()} on {platform.machine()}"
    if request.kind == "tf1" and not has_tf1_build():
        raise NpumigrateError(
            f"{no_build}. Name a Python that has it with --python, "
            "or use --runtime tf2 for TensorFlow 2.15 behind a TensorFlow 1 shim."
        )
    kind = request.kind or ("tf1" if has_tf1_build() else "tf2")
    recipe = RECIPES[kind]
    description = _describe(recipe.tensorflow, kind)
    if not has_tf1_build():
        description += f" ({no_build})"
    return Runtime(install_base(recipe, request.channel), kind, description)


def _users_runtime(name: str, wanted_kind: str | None) -> Runtime:
    python = find_interpreter(name)
    version = inspect_interpreter(python, managed=False).tensorflow
    # Vendors' builds have versions such as "1.15.5-custom", which `packaging` refuses.
    kind = "tf1" if version.startswith(("0.", "1.")) else "tf2"
    if wanted_kind not in (None, kind):
        raise NpumigrateError(
            f"--python {name} has TensorFlow {version}, but --runtime asks for {wanted_kind}. Give one of the two."
        )
    return Runtime(python, kind, f"{_describe(version, kind)} in {python}", managed=False)


def _describe(version: str, kind: str) -> str:
    if kind == "tf2":
        return f"TensorFlow {version} behind a TensorFlow 1 shim"
    return f"TensorFlow {version}"
