"""The program that the user named, and the folder to run it in."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from npumigrate.errors import NpumigrateError
from npumigrate.execution.launch import Launch

_PATH_LITERAL = re.compile(rb"""["']([\w.\x80-\xff][^"'\s\0*?<>|:]{0,200})["']""")
_MOST_NEIGHBOURS = 40


@dataclass(frozen=True)
class Program:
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
        inside = self.script.is_relative_to(self.cwd)
        script = str(self.script.relative_to(self.cwd) if inside else self.script)
        return [os.path.join(os.curdir, script) if script.startswith("-") else script, *self.args]

    def launch(self) -> Launch:
        return Launch(self.command, self.cwd)


def find_program(words: Sequence[str], module: str | None, cwd: Path | None) -> Program:
    """`words` are SCRIPT and its arguments, or only the arguments if there is a module."""
    if module:
        folder = Path(os.path.realpath(cwd or os.curdir))
        return Program(_file_of_module(module, folder), module, tuple(words), folder)
    if not words:
        raise NpumigrateError("name a script to run, or a module with -m")
    named = Path(words[0])
    if named.is_dir():
        raise NpumigrateError(f"{named} is a folder. Name the script in it that starts training.")
    if named.suffix == ".ipynb":
        raise NpumigrateError(f"{named} is a notebook. Export it first: jupyter nbconvert --to script")
    named.open("rb").close()
    script = Path(os.path.realpath(named.parent)) / named.name
    folder = Path(os.path.realpath(cwd)) if cwd else _working_folder(script, words[1:])
    return Program(script, None, tuple(words[1:]), folder)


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
    """The current folder, as for `python SCRIPT`, unless the paths in the code lie beside the script."""
    here, beside = Path(os.path.realpath(os.curdir)), script.parent
    if here == beside or _found_only_in(here, beside, (arg.rpartition("=")[2] for arg in args)):
        return here
    literals = {arg.rpartition("=")[2] for arg in args}
    for file in (script, *sorted(beside.glob("*.py"))[:_MOST_NEIGHBOURS]):
        if os.access(file, os.R_OK) and file.is_file():
            literals.update(text.decode("utf-8", "replace") for text in _PATH_LITERAL.findall(file.read_bytes()))
    return beside if _found_only_in(beside, here, literals) > _found_only_in(here, beside, literals) else here


def _found_only_in(folder: Path, other: Path, paths: Iterable[str]) -> int:
    return sum(os.path.exists(folder / path) and not os.path.exists(other / path) for path in paths)
