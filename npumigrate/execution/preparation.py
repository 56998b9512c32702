"""Gets a runtime ready for one program: with its packages, and with its own root on the import path."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from packaging.specifiers import SpecifierSet

from npumigrate.errors import NpumigrateError
from npumigrate.execution import events
from npumigrate.execution.crash_causes import module_that_lacks_a_name
from npumigrate.execution.endings import missing_package
from npumigrate.execution.needs import ProgramImports
from npumigrate.execution.report_parts import short_path
from npumigrate.execution.runtime import Runtime, RuntimeRequest, get_runtime
from npumigrate.execution.runtime.automatic import Added, add_known
from npumigrate.execution.runtime.inspection import Interpreter, inspect_interpreter
from npumigrate.execution.runtime.known_packages import KnownPackage, package_for_module, with_needs
from npumigrate.execution.runtime.layers import Layers
from npumigrate.execution.runtime.pins import project_pins
from npumigrate.execution.runtime.steps import say

# The simulator has stand-ins for these.
_NEVER_ADVISED = ("horovod", "moxing", "npu_bridge", "npu_device", "hccl")


class Preparation:
    def __init__(self, request: RuntimeRequest, program: ProgramImports) -> None:
        """Install what the program needs. A package that cannot be installed is no error yet: it may not be used."""
        self._install = request.install
        self._program = program
        # With the packages of --with, which win over the table's.
        self._given = get_runtime(request)
        self._packages = program.packages()
        self._roots = [root for name, root in program.roots().items() if name not in self._seen.modules]
        self._added = self._add_packages()

    def start(self) -> Runtime:
        """Return the runtime for a run, and say what it lacks."""
        if self._added.problem:
            say(self._added.problem)
        self._say_what_is_not_well_known()
        roots = tuple(dict.fromkeys(self._roots))
        description = self._given.description
        if roots:
            description += f", with the project's folder {' and '.join(map(short_path, roots))} on the import path"
        folders: tuple[Path, ...] = (*self._given.added_packages, *self._added.folders)
        return replace(self._given, description=description, added_packages=folders, project_roots=roots)

    def _say_what_is_not_well_known(self) -> None:
        options = [
            f'--with "{requirement}"'
            for module, requirement in self._program.listed_packages().items()
            if module not in self._seen.modules and module not in _NEVER_ADVISED
        ]
        if options:
            say(f"The project also lists packages that are not installed by themselves. Add them: {' '.join(options)}")

    def finish_install(self) -> int:
        """End a command that has --install-only, and return its exit status."""
        if self._added.problem:
            raise NpumigrateError(self._added.problem)
        say(f"Installed, and nothing was run: {self.start().description}")
        return 0

    def add_missing(self, records: Iterable[events.Record]) -> bool:
        """Add what a run failed to import, which reading had missed. Return whether to run again."""
        for error in filter(events.ERROR.matches, records):
            if added := self._add_root(error) or self._add_package(error) or self._drop_pin(error):
                say(f"The script also needs {added}, so it runs again.")
                return True
        return False

    def _add_root(self, error: events.UncaughtError) -> str | None:
        root = self._program.root_for((error["missing_module"] or "").partition(".")[0])
        if root is None or root in self._roots:
            return None
        self._roots.append(root)
        return f"the folder {short_path(root)}"

    def _add_package(self, error: events.UncaughtError) -> str | None:
        package = missing_package(error)
        if package is None or package in self._packages:
            return None
        self._packages.append(package)
        return package.name if self._update_packages() else None

    def _drop_pin(self, error: events.UncaughtError) -> str | None:
        """Use the table's version if the pinned one lacks a name. Projects often outgrow their requirements file."""
        package = package_for_module(module_that_lacks_a_name(error) or error["missing_module"] or "")
        if package is None or package.name not in self._pins:
            return None
        pin = self._pins.pop(package.name)
        if not self._update_packages():
            return None
        return f"another version than the project's {package.name}{pin}"

    def _update_packages(self) -> bool:
        """Install what is wanted now, and return whether anything changed. After a failure the last packages stay."""
        added = self._add_packages()
        if added.problem and added.problem != self._added.problem:
            say(added.problem)
            return False
        before, self._added = self._added, added
        return added.folders != before.folders

    @cached_property
    def _pins(self) -> dict[str, str]:
        return project_pins(self._program.folders)

    @cached_property
    def _seen(self) -> Interpreter:
        return inspect_interpreter(self._given.python, self._given.managed, self._given.added_packages)

    def _add_packages(self) -> Added:
        lacking = [package for package in with_needs(filter(self._lacks, self._packages)) if self._lacks(package)]
        if not lacking:
            return Added(())
        bare = replace(self._given, added_packages=())
        base = inspect_interpreter(bare.python, bare.managed) if self._given.added_packages else self._seen
        choices, pinned = {}, []
        for package in lacking:
            versions = [package.version_for(bare.kind, self._program.names)]
            if package.name in self._pins and not _allows(self._pins[package.name], versions[0]):
                versions.insert(0, self._pins[package.name])
                pinned.append(package.name)
            if not bare.managed:
                versions.append("")  # The table's version may have no wheel for this Python.
            choices[package.name] = list(dict.fromkeys(versions))
        return add_known(Layers(bare, base), choices, pinned, self._install)

    def _lacks(self, package: KnownPackage) -> bool:
        if self._given.kind not in package.versions:
            return False
        return package.name not in self._seen.installed and package.imports[0] not in self._seen.modules


def _allows(pin: str, table_version: str) -> bool:
    """Whether the table has one exact version, which the project's pin allows."""
    return table_version.startswith("==") and SpecifierSet(pin).contains(table_version.removeprefix("=="))
