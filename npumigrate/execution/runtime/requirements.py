"""Package names: what a value of `--with` names, and which ones are refused."""

from __future__ import annotations

import os
import re

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from npumigrate.errors import NpumigrateError

TENSORFLOW_DISTRIBUTIONS = (
    "tensorflow",
    "tensorflow-cpu",
    "tensorflow-cpu-aws",
    "tensorflow-gpu",
    "tensorflow-intel",
    "tensorflow-macos",
    "tf-nightly",
)
# Huawei ships these with ModelArts and CANN. A package of the same name on a public index is not Huawei's.
VENDOR_DISTRIBUTIONS = ("hccl", "moxing", "moxing-framework", "moxing-tensorflow", "npu-bridge", "npu-device")
# The last Keras that has its own TensorFlow 1 backend.
KERAS_VERSION_FOR_TF1 = "2.3.1"

_URL = re.compile(r"[a-z][a-z+]*://")


def is_local(requirement: str) -> bool:
    """Whether this is a file or folder to install. A bare name is a package, even if a folder has that name."""
    looks_like_path = re.search(r"[/\\]|^\.|\.(whl|zip|tar\.gz)$", requirement)
    return bool(looks_like_path) and os.path.exists(requirement)


def requirement_name(requirement: str) -> str | None:
    """Return the canonical package name of a requirement, a file or a URL. Return None for anything else."""
    if is_local(requirement) or _URL.match(requirement):
        # Wheels, archives and unpacked folders are named NAME-VERSION.
        return canonicalize_name(re.sub(r"-\d.*", "", os.path.basename(requirement)))
    try:
        return canonicalize_name(Requirement(requirement).name)
    except InvalidRequirement:
        return None


def checked_requirement(text: str) -> str:
    """Return a value of `--with` in the form to give to pip, or refuse it."""
    requirement = text.strip()
    if is_local(requirement):
        requirement = os.path.abspath(requirement)
    name = requirement_name(requirement)
    if name is None:
        raise NpumigrateError(f"--with {text!r} is neither a package, such as scipy==1.5.4, nor an existing file")
    if name in VENDOR_DISTRIBUTIONS:
        raise NpumigrateError(
            f"--with {text}: a package of that name on a public index is not Huawei's, so it is never "
            "installed. Leave it out: scripts get stand-ins for moxing, npu_bridge and hccl."
        )
    if name in TENSORFLOW_DISTRIBUTIONS:
        raise NpumigrateError(f"--with {text}: the runtime has TensorFlow. Pick another with --runtime or --python.")
    return requirement
