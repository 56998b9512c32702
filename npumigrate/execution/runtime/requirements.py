"""Package names: which one holds a module, and which ones `--with` refuses."""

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
_PACKAGE_OF_MODULE = {
    "Bio": "biopython",
    "Crypto": "pycryptodome",
    "IPython": "ipython",
    "Levenshtein": "python-Levenshtein",
    "OpenGL": "PyOpenGL",
    "PIL": "pillow",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "gflags": "python-gflags",
    "gin": "gin-config",
    "git": "GitPython",
    "keras": f"keras=={KERAS_VERSION_FOR_TF1}",
    "mpl_toolkits": "matplotlib",
    "past": "future",
    "pkg_resources": "setuptools<81",
    "progressbar": "progressbar2",
    "pylab": "matplotlib",
    "pywt": "PyWavelets",
    "ruamel": "ruamel.yaml",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "skvideo": "scikit-video",
    "sonnet": "dm-sonnet<2",
    "tensorflow_datasets": "tensorflow-datasets<4",
    "tensorflow_hub": "tensorflow-hub<0.13",
    "tensorflow_probability": "tensorflow-probability==0.8.0",
    "tensorlayer": "tensorlayer<2",
    "tree": "dm-tree",
    "yaml": "PyYAML",
    "zmq": "pyzmq",
}


def package_for_module(name: str) -> str:
    """What to give `--with` so that `import name` works. It may hold `<`, so quote it for a shell."""
    top_level = name.partition(".")[0]
    return _PACKAGE_OF_MODULE.get(top_level, top_level.replace("_", "-"))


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
