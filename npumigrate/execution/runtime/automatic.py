"""Chooses a version for each well-known package that a script needs, and installs as many as it can."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from npumigrate.errors import NpumigrateError
from npumigrate.execution.runtime.cache import marker_file
from npumigrate.execution.runtime.known_packages import known_packages
from npumigrate.execution.runtime.layers import Layers
from npumigrate.execution.runtime.steps import StepError, say

# For each distribution, the version specifiers to try, the best first. Each comes after the packages that it needs.
Choices = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Added:
    folders: tuple[Path, ...]
    # Says which packages are still missing, and why. Empty if none is.
    problem: str = ""


def add_known(layers: Layers, choices: Choices, pinned: Sequence[str], install: bool) -> Added:
    """`pinned` names the packages whose first choice is not from the table, and so may not import."""
    choices = {name: _not_refused(layers, name, versions) for name, versions in choices.items()}
    wanted = {name: versions[0] for name, versions in choices.items()}
    cause = "--no-install is given."
    if install:
        try:
            return _install(layers, choices, pinned)
        except NpumigrateError as error:
            cause = str(error)
    stack = layers.find(wanted)
    lacking = [name + wanted[name] for name in stack.lacks(wanted)]
    return Added(stack.folders, _problem(lacking, cause))


def _install(layers: Layers, choices: Choices, pinned: Sequence[str]) -> Added:
    """Raises an error if nothing can be installed, as when there is no network."""
    wanted = {name: versions[0] for name, versions in choices.items()}
    try:
        return Added(layers.install(wanted, _modules(pinned)).folders)
    except StepError:
        say("That failed, so the packages are tried one at a time.")
    accepted: dict[str, str] = {}
    failures: dict[str, StepError] = {}
    for name, versions in choices.items():
        for number, version in enumerate(versions, 1):
            try:
                layers.install({**accepted, name: version}, _modules([name]) if name in pinned else ())
            except StepError as error:
                if number == len(versions):
                    failures[name + version] = error
                else:
                    _say_refused(name, version)
                    _refusal(layers, name, version).touch()
            else:
                accepted[name] = version
                break
    cause = "\n".join(map(str, failures.values()))
    return Added(layers.find(accepted).folders, _problem(list(failures), cause))


def _modules(names: Sequence[str]) -> list[str]:
    return [known_packages()[name].imports[0] for name in names]


def _refusal(layers: Layers, name: str, version: str) -> Path:
    """Exists if this version has failed before. It is not tried again."""
    return marker_file("refused", (layers.identity, name, version))


def _not_refused(layers: Layers, name: str, versions: Sequence[str]) -> list[str]:
    remaining = list(versions)
    while len(remaining) > 1 and _refusal(layers, name, remaining[0]).is_file():
        _say_refused(name, remaining.pop(0))
    return remaining


def _say_refused(name: str, version: str) -> None:
    say(f"{name}{version} does not install or import here, so another version is used.")


def _problem(lacking: Sequence[str], cause: str) -> str:
    if not lacking:
        return ""
    return f"The script may need these packages, which were not installed: {', '.join(lacking)}\n{cause}"
