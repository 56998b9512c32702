"""The script or module that the user named, its arguments, and the folder to run it in."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from npumigrate.errors import NpumigrateError
from npumigrate.execution.launch import Launch
from npumigrate.frameworks.names import new_project

_RELATIVE_PATH = re.compile(r"[\w.][^\s\0*?<>|:]*")


@dataclass(frozen=True)
class Invocation:
    # The file that becomes `__main__`. It is absolute, as `cwd` is.
    script: Path
    # The dotted name, if it runs with -m.
    module: str | None
    args: tuple[str, ...]
    cwd: Path

    @property
    def command(self) -> list[str]:
        """What follows `python`."""
        if self.module:
            return ["-m", self.module, *self.args]
        script = str(self.script)
        if self.script.is_relative_to(self.cwd):
            script = str(self.script.relative_to(self.cwd))
        if script.startswith("-"):
            script = os.path.join(os.curdir, script)  # Python would read it as an option.
        return [script, *self.args]

    def launch(self) -> Launch:
        return Launch(self.command, self.cwd)


def find_invocation(words: Sequence[str], module: str | None, cwd: Path | None) -> Invocation:
    """`words` are SCRIPT and its arguments, or only the arguments if there is a module."""
    if module:
        folder = Path(os.path.realpath(cwd or os.curdir))
        return Invocation(_file_of_module(module, folder), module, tuple(words), folder)
    if not words:
        raise NpumigrateError("name a script to run, or a module with -m")
    named = Path(words[0])
    if named.is_dir():
        raise NpumigrateError(f"{named} is a folder. Name the script in it that starts training.")
    if named.suffix == ".ipynb":
        raise NpumigrateError(f"{named} is a notebook. Export it first: jupyter nbconvert --to script")
    named.open("rb").close()  # Fail now if it cannot be read.
    script = Path(os.path.realpath(named.parent)) / named.name
    folder = Path(os.path.realpath(cwd)) if cwd else _working_folder(script, words[1:])
    return Invocation(script, None, tuple(words[1:]), folder)


def _file_of_module(module: str, cwd: Path) -> Path:
    if not all(re.fullmatch(r"[\w-]+", part) for part in module.split(".")):
        raise NpumigrateError(f"-m {module}: not a module name, such as package.train")
    for root in ("", *os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        base = Path(os.path.realpath(cwd / root), *module.split("."))
        for file in (base / "__main__.py", base.with_name(base.name + ".py")):
            if file.is_file():
                return file
    raise NpumigrateError(f"-m {module}: no such module in {cwd} or on PYTHONPATH")


def _working_folder(script: Path, args: Sequence[str]) -> Path:
    """Return the current folder, as for `python SCRIPT`, unless the paths in the code exist beside the script."""
    current, scripts_folder = Path(os.path.realpath(os.curdir)), script.parent
    argument_values = {arg.rpartition("=")[2] for arg in args}
    if current == scripts_folder or _count_only_in(current, scripts_folder, argument_values):
        return current
    paths = {*argument_values, *_path_literals({script, *scripts_folder.glob("*.py")})}
    if _count_only_in(scripts_folder, current, paths) > _count_only_in(current, scripts_folder, paths):
        return scripts_folder
    return current


def _path_literals(files: Iterable[Path]) -> Iterator[str]:
    """The strings in these files that could be relative paths."""
    for file in files:
        module = new_project().load(file)
        if module is None:
            continue
        for constant in module.nodes(ast.Constant):
            if isinstance(constant.value, str) and _RELATIVE_PATH.fullmatch(constant.value):
                yield constant.value


def _count_only_in(folder: Path, other: Path, paths: Iterable[str]) -> int:
    """How many of the paths exist in `folder` but not in `other`."""
    return sum(os.path.exists(folder / path) and not os.path.exists(other / path) for path in paths)
