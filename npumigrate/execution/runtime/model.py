"""What a caller asks for, and the interpreter that it gets."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# These tie a process to the Python that runs npumigrate.
_PARENT_VARIABLES = (
    "PYTHONHOME",
    "PYTHONEXECUTABLE",
    "PYTHONPLATLIBDIR",
    "VIRTUAL_ENV",
    "VIRTUAL_ENV_PROMPT",
    "__PYVENV_LAUNCHER__",
)
_CONDA_DLL_FOLDERS = ("Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts")


@dataclass(frozen=True)
class RuntimeRequest:
    python: str | None = None
    kind: str | None = None
    packages: tuple[str, ...] = ()
    channel: str | None = None
    # Whether to install the well-known packages that a script needs.
    install: bool = True


@dataclass(frozen=True)
class Runtime:
    python: Path
    kind: str
    description: str
    # True if npumigrate installed it, and False for the user's own --python.
    managed: bool = True
    added_packages: tuple[Path, ...] = ()
    # Folders above the script that hold packages of its project.
    project_roots: tuple[Path, ...] = ()

    def environment(self) -> dict[str, str]:
        """The whole environment for a process of this interpreter."""
        # The project comes first, because the added packages may include a release of it that another script needed.
        return child_environment(self.python, self.managed, (*self.project_roots, *self.added_packages))


def child_environment(python: Path, managed: bool, folders: Sequence[Path] = ()) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name not in _PARENT_VARIABLES}
    import_path = _split(environment.pop("PYTHONPATH", ""))
    if managed:
        # A project's own folders stay importable. Packages built for another Python would break ours.
        import_path = [entry for entry in import_path if not _holds_installed_packages(entry)]
        environment["PYTHONNOUSERSITE"] = "1"
    import_path += map(str, folders)
    if import_path:
        environment["PYTHONPATH"] = os.pathsep.join(import_path)
    programs = [entry for entry in _split(environment.get("PATH", os.defpath)) if not _is_our_venv(entry)]
    environment["PATH"] = os.pathsep.join([*map(str, _program_folders(python)), *programs])
    return environment


def interpreter_in(prefix: Path) -> Path:
    """The interpreter of a conda or virtual environment."""
    if os.name != "nt":
        return prefix / "bin" / "python"
    if (prefix / "conda-meta").is_dir():
        return prefix / "python.exe"
    return prefix / "Scripts" / "python.exe"


def is_x86_64() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def _program_folders(python: Path) -> list[Path]:
    folder = python.parent
    # Only on Windows is conda's python in the prefix itself. It finds its DLLs through PATH.
    if (folder / "conda-meta").is_dir():
        return [folder, *(folder / name for name in _CONDA_DLL_FOLDERS)]
    return [folder]


def _split(search_path: str) -> list[str]:
    return search_path.split(os.pathsep) if search_path else []


def _holds_installed_packages(entry: str) -> bool:
    return Path(entry).name in ("site-packages", "dist-packages")


def _is_our_venv(entry: str) -> bool:
    return sys.prefix != sys.base_prefix and Path(entry).parent == Path(sys.prefix)
