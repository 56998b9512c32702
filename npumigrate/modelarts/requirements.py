"""The requirements.txt that ModelArts installs before it starts the job."""

from __future__ import annotations

import re

from packaging.utils import canonicalize_name

from npumigrate.execution.needs import ProgramImports
from npumigrate.execution.runtime.known_packages import with_needs
from npumigrate.execution.runtime.pins import project_requirements

FILE_NAME = "requirements.txt"
# The platform installs each of these, and a project's own usually asks for tensorflow-gpu.
INSTALLED_FILES = (FILE_NAME, "requirement.txt", "pip-requirements.txt", "pip-requirement.txt")
# The image has these, in the versions that the NPU adapter works with.
_FROM_THE_IMAGE = re.compile(
    r"tensorflow(-gpu|-cpu|-estimator)?|tf-nightly.*|tensorboard|numpy|protobuf|absl-py|horovod|moxing.*|npu-bridge"
)


def requirement_lines(imports: ProgramImports) -> list[str]:
    """The well-known packages that the program imports, and the others that its project lists too."""
    listed = project_requirements(imports.folders)
    imported = {canonicalize_name(name.partition(".")[0]) for name in imports.names if not name.startswith(".")}
    versions = {name: version for name, version in listed.items() if name in imported}
    for package in with_needs(imports.packages()):
        if "tf1" not in package.versions:
            continue
        version = package.version_for("tf1", imports.names)
        if not package.compiled:
            versions[package.name] = listed.get(package.name) or version
        elif version == package.older_version:
            versions[package.name] = version
        else:
            # Old versions seldom have wheels for the Arm hosts, so the image's own version is kept.
            versions[package.name] = ""
    return [name + version for name, version in sorted(versions.items()) if not _FROM_THE_IMAGE.fullmatch(name)]
