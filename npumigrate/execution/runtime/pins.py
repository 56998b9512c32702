"""Reads the versions that a project asks for. Its files are only read, never run or given to pip."""

from __future__ import annotations

import ast
import codecs
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.names import new_project
from npumigrate.source.encoding import decode_text

# These hold the same code as the table's package.
_OTHER_NAMES = {"opencv-python": "opencv-python-headless"}
# "- scipy=1.1.0=py36_0" for conda, or "- scipy==1.1.0" under "pip:".
_LIST_ITEM = re.compile(r"\s*-\s*['\"]?(?:[\w-]+::)?([^#'\"]+)")
_CONDA_PIN = re.compile(r"([\w.-]+)=([\d.]*\d)[.*]*(=.*)?")


def project_pins(folders: Iterable[Path]) -> dict[str, str]:
    return {name: specifier for name, specifier in project_requirements(folders).items() if specifier}


def project_requirements(folders: Iterable[Path]) -> dict[str, str]:
    """A version specifier, perhaps empty, for each package name. The first folder that gives one wins."""
    found: dict[str, str] = {}
    for folder in folders:
        for text in _requirement_texts(folder):
            try:
                requirement = Requirement(text.strip())
            except InvalidRequirement:
                continue
            # A marker is about another Python or system, as a rule.
            if not requirement.marker:
                name: str = canonicalize_name(requirement.name)
                name = _OTHER_NAMES.get(name, name)
                found[name] = found.get(name) or str(requirement.specifier)
    return found


def _requirement_texts(folder: Path) -> Iterator[str]:
    # The shortest name first: requirements.txt wins over requirements-dev.txt.
    for file in sorted(folder.glob("requirements*.txt"), key=lambda file: (len(file.name), file.name)):
        for line in _lines(file):
            yield re.split(r"#|\s--|\\", line)[0]
    yield from _from_setup(folder / "setup.py")
    for name in ("environment.yml", "environment.yaml"):
        yield from _from_conda(folder / name)


def _lines(file: Path) -> list[str]:
    try:
        data = file.read_bytes()
        # `pip freeze > requirements.txt` writes UTF-16 in PowerShell.
        text = data.decode("utf-16", "replace") if data.startswith(codecs.BOM_UTF16) else decode_text(data)
    except (OSError, NpumigrateError):
        return []
    return text.lstrip("\ufeff").splitlines()


def _from_setup(file: Path) -> Iterator[str]:
    module = new_project().load(file) if file.is_file() else None
    if module is None:
        return
    for keyword in module.nodes(ast.keyword):
        if keyword.arg != "install_requires":
            continue
        for value in module.values(keyword.value):
            for node in ast.walk(value.node):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    yield node.value


def _from_conda(file: Path) -> Iterator[str]:
    for line in _lines(file):
        if item := _LIST_ITEM.match(line):
            pin = _CONDA_PIN.fullmatch(item[1].strip())
            yield f"{pin[1]}=={pin[2]}.*" if pin else item[1]
