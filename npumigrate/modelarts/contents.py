"""Sorts a project's files into the job's code folder and its inputs."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from npumigrate.engine.snippets import snippet_text
from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.names import new_project
from npumigrate.modelarts import requirements
from npumigrate.modelarts.files import FileChooser, Source, refuse_too_much_code
from npumigrate.modelarts.named_paths import name_in_code
from npumigrate.source.display import shown

BOOT_FILE = "npumigrate_boot.py"
_TRAINING_OUTPUT = ("checkpoint", "*.index", "*.meta", "*.data-?????-of-?????", "events.out.tfevents.*", "graph.pbtxt")


class Code(NamedTuple):
    root: Path
    files: dict[str, Source]
    local_results: list[str]  # left out, so that the job does not go on from a trial on this computer
    missing: list[Path]  # files that the job needs, and that may not go up

    @property
    def folder_name(self) -> str:
        """Each version has its own folder, so that a later submit cannot change the code of a job that waits."""
        digest = hashlib.sha256()
        for name, source in sorted(self.files.items()):
            digest.update(f"{name}\0{_fingerprint(source)}\0".encode())
        name = re.sub(r"[^\w.-]+", "_", self.root.name, flags=re.ASCII).strip("_.") or "code"
        return f"{digest.hexdigest()[:12]}/{name}"


def _fingerprint(source: Source) -> str:
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    digest = hashlib.sha256()
    with source.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def possible_roots(script: Path, needed: Iterable[Path], given: Path | None) -> list[Path]:
    """The project's marked root, and then the smallest folder that has the `needed` folders."""
    smallest = Path(os.path.commonpath([script.parent, *needed]))
    if given:
        root = Path(os.path.realpath(given))
        if not smallest.is_relative_to(root):
            raise NpumigrateError(f"--code-dir must hold the script and what it imports, as {shown(smallest)} does")
        return [root]
    marked = new_project().paths.root_of(smallest)
    return [marked, smallest] if marked and marked != smallest else [smallest]


class Project(NamedTuple):
    """What is known about the files before the code folder is chosen."""

    program: Mapping[Path, bytes]  # the script first
    requirement_lines: list[str]
    inputs: list[Path]
    outputs: list[Path]
    named_files: list[Path]  # by the script's arguments
    fetched: list[Path]  # the folders that `job fetch` has filled

    def is_staged(self, path: Path) -> bool:
        """Whether a file travels as data. A data folder that holds the script is the code folder too."""
        script = next(iter(self.program))
        return path.suffix != ".py" and _is_in_any(path, (it for it in self.inputs if not script.is_relative_to(it)))


def choose_code(roots: list[Path], chooser: FileChooser, project: Project) -> Code:
    """Takes the first root that ModelArts accepts."""
    try:
        return _code_below(roots[0], chooser, project)
    except NpumigrateError:
        if len(roots) == 1:
            raise
    chooser.credentials.clear()
    return choose_code(roots[1:], chooser, project)


def _code_below(root: Path, chooser: FileChooser, project: Project) -> Code:
    files = chooser.code(root, project.is_staged)
    results = [name for name in files if _is_result(root / name, project) and root / name not in project.named_files]
    for name in (*results, *requirements.INSTALLED_FILES):
        files.pop(name, None)
    missing = []
    for path, content in project.program.items():
        name = path.relative_to(root).as_posix()
        if name in files or not path.exists():
            files[name] = content
        else:
            missing.append(path)
    for path in project.named_files:
        if name_in_code(path, root) in files or _is_in_any(path, project.inputs) or path in project.program:
            continue
        if chooser.may_send(path):
            files[name_in_code(path, root)] = path
        else:
            missing.append(path)
    files[BOOT_FILE] = snippet_text("boot").encode()
    if project.requirement_lines:
        files[requirements.FILE_NAME] = "".join(f"{line}\n" for line in project.requirement_lines).encode()
    refuse_too_much_code(root, files)
    return Code(root, files, results, missing)


def _is_result(path: Path, project: Project) -> bool:
    script = next(iter(project.program))
    fetched = (folder for folder in project.fetched if not script.is_relative_to(folder))
    is_fetched = path.suffix != ".py" and _is_in_any(path, fetched)
    return is_fetched or (_is_training_output(path) and _is_in_any(path, project.outputs))


def input_files(place: Path, chooser: FileChooser, code: Code, project: Project) -> dict[str, Source]:
    """The job downloads these over its code, so they hold neither code nor the results of a local run."""
    if not place.is_dir():
        return {}
    in_code = {code.root / name for name in (*code.files, *requirements.INSTALLED_FILES)}
    named = [path for path in project.named_files if path.is_relative_to(place)]
    if named and not place.is_relative_to(code.root) and all(path.parent == place for path in named):
        # The folder of ~/Downloads/poems.txt holds much that is not the job's.
        return {path.name: path for path in named if chooser.may_send(path)}
    elsewhere = project._replace(
        outputs=[folder for folder in project.outputs if folder != place],
        fetched=[folder for folder in project.fetched if not place.is_relative_to(folder)],
    )

    def is_left_out(path: Path) -> bool:
        is_code = path in in_code or (path.suffix == ".py" and path.is_relative_to(code.root))
        return is_code or (_is_result(path, elsewhere) and path not in named)

    return chooser.data(place, is_left_out)


def _is_in_any(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _is_training_output(path: Path) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in _TRAINING_OUTPUT)
