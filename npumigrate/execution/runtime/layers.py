"""Keeps the well-known packages of one runtime in a stack of environments, which all scripts share.

Each layer sees the layers below it, so pip installs only what they lack. A finished layer never changes. A script
uses the stack up to the first layer at which it has all its packages, so later installs do not affect it.
"""

from __future__ import annotations

import subprocess
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from packaging.specifiers import SpecifierSet

from npumigrate.execution.runtime.added import constraints_for, create_environment, site_packages
from npumigrate.execution.runtime.cache import cached_environment, finished_environment
from npumigrate.execution.runtime.inspection import Interpreter, installed_versions
from npumigrate.execution.runtime.installer import pip_install
from npumigrate.execution.runtime.known_packages import known_packages, table_versions
from npumigrate.execution.runtime.model import Runtime, interpreter_in
from npumigrate.execution.runtime.steps import StepError, run_step, say

# A version specifier for each distribution, such as {"scipy": "==1.2.3"}.
Wanted = Mapping[str, str]

_LABEL = "known"
# Half of the files of SciPy and pandas are their own tests.
_TEST_FOLDERS = r"site-packages.*[/\\]tests[/\\]"


@dataclass(frozen=True)
class Stack:
    """Some layers, and the versions that a script sees through them."""

    folders: tuple[Path, ...]  # The top layer is first, as on the import path.
    installed: Mapping[str, str]

    def lacks(self, wanted: Wanted) -> list[str]:
        return [name for name, versions in wanted.items() if not self._has(name, versions)]

    def _has(self, name: str, versions: str) -> bool:
        return name in self.installed and SpecifierSet(versions).contains(self.installed[name], prereleases=True)

    def with_layer(self, prefix: Path) -> Stack:
        folder = site_packages(prefix)
        added = installed_versions([entry.name for entry in folder.glob("*-info")])
        return Stack((folder, *self.folders), {**self.installed, **added})


class Layers:
    def __init__(self, runtime: Runtime, base: Interpreter) -> None:
        """`runtime` has no added packages, and `base` describes it."""
        self._runtime = runtime
        self._base = base
        # Equal for runtimes that can share installs.
        self.identity = (str(runtime.python), None if runtime.managed else sorted(base.installed.items()))

    def find(self, wanted: Wanted) -> Stack:
        """The lowest of the installed stacks that lack the fewest of these packages."""
        return min(self._stacks(), key=lambda stack: len(stack.lacks(wanted)))

    def install(self, wanted: Wanted, check: Collection[str] = ()) -> Stack:
        """Return a stack that has these packages. A new layer is kept only if the modules in `check` import."""
        # Another process may build the next layer first, with other packages. Then ours goes above that one.
        while (found := self.find(wanted)).lacks(wanted):
            *_, top = self._stacks()
            cached_environment(_LABEL, self._key_above(top), partial(self._build, top, wanted, check))
        return found

    def _stacks(self) -> Iterator[Stack]:
        stack = Stack((), {})
        yield stack
        while prefix := finished_environment(_LABEL, self._key_above(stack)):
            stack = stack.with_layer(prefix)
            yield stack

    def _key_above(self, stack: Stack) -> object:
        return self.identity, [str(folder) for folder in stack.folders]

    def _build(self, below: Stack, wanted: Wanted, check: Collection[str], prefix: Path) -> None:
        requirements = [name + wanted[name] for name in below.lacks(wanted)]
        say(f"Adding {', '.join(requirements)}, once, beside {self._runtime.description}")
        import_path = [*map(str, below.folders), *self._base.import_path]
        arguments = create_environment(self._runtime, self._base, prefix, import_path, self._constraints(wanted))
        compiled = [name for name, package in known_packages().items() if package.compiled]
        # With pip's five retries, a machine with no network would wait for long before each run.
        arguments += ["--retries=2", "--no-compile", f"--only-binary={','.join(compiled)}"]
        pip_install("Installing packages", prefix, [*arguments, *requirements], self._runtime.environment())
        stack = below.with_layer(prefix)
        if lacking := stack.lacks(wanted):
            raise StepError("Installing packages", f"pip did not install {', '.join(lacking)}")
        self._compile(prefix)
        if check:
            environment = replace(self._runtime, added_packages=stack.folders).environment()
            # Nothing may be imported from the current folder, which is the user's project.
            code = f"import sys; sys.path = list(filter(None, sys.path)); import {', '.join(check)}"
            run_step("Checking that it imports", [self._runtime.python, "-c", code], environment)

    def _constraints(self, wanted: Wanted) -> list[str]:
        versions = table_versions(self._runtime.kind)
        limits = {name: limit for name, limit in versions.items() if name not in self._base.installed}
        if not self._runtime.managed:
            limits = {}  # The table's versions may have no wheel for this Python.
        own = [name + limit for name, limit in {**limits, **wanted}.items()]
        return [*constraints_for(self._base, self._runtime.kind), *own]

    def _compile(self, prefix: Path) -> None:
        """verify writes no bytecode. This is faster than pip's own compiling, and a failure only slows imports."""
        command = [str(interpreter_in(prefix)), "-I", "-m", "compileall", "-qq", "-j0", "-x", _TEST_FOLDERS]
        subprocess.run([*command, str(site_packages(prefix))], env=self._runtime.environment(), capture_output=True)
