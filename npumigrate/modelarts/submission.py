"""Decides what goes up and what the job is asked to do. Nothing here opens a connection."""

from __future__ import annotations

import json
import os
import re
import secrets
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from npumigrate.errors import NpumigrateError
from npumigrate.execution.invocation import Invocation
from npumigrate.execution.needs import ProgramImports
from npumigrate.modelarts import contents
from npumigrate.modelarts.account import Keys
from npumigrate.modelarts.arguments import option_values, parameters, without_options
from npumigrate.modelarts.contents import BOOT_FILE, Code
from npumigrate.modelarts.files import FileChooser
from npumigrate.modelarts.hardware import Hardware
from npumigrate.modelarts.jobs import RESULTS_VARIABLE
from npumigrate.modelarts.program import JobProgram, job_program
from npumigrate.modelarts.requirements import requirement_lines
from npumigrate.modelarts.transfers import Folder
from npumigrate.settings import Settings
from npumigrate.source.display import shown
from npumigrate.staging.requests import DATA_URL, JOB, TRAIN_URL, obs_url

_START_VARIABLE = "NPUMIGRATE_START"
_LONGEST_VARIABLE = 4096
_LONGEST_NAME = 64


class Places(NamedTuple):
    """What the user said about folders."""

    obs: str
    results: str | None = None
    code_dir: Path | None = None


class Input(NamedTuple):
    local: Path | None
    folder: Folder


class Submission:
    def __init__(self, invocation: Invocation, settings: Settings, places: Places, keys: Keys) -> None:
        if any(keys.hidden(word) != word for word in invocation.args):
            raise NpumigrateError("an argument of the script holds one of your keys, and a job's arguments are public")
        self._invocation = invocation
        self._options = option_values(invocation.args)
        self._base_url = _folder_url("--obs", places.obs)
        self.program: JobProgram = job_program(invocation.script, settings)
        self._script = self.program.results[0].path
        self.results_url = self._choose_results_url(places.results)
        self.log_url = f"{self._base_url}log/"

        imports = ProgramImports(invocation, self.program.files)
        self.requirements = requirement_lines(imports)
        self._import_roots = list(dict.fromkeys(imports.roots().values()))
        routes, outputs = self._input_routes(), self._output_folders()
        needed = [self._start_folder, *self._import_roots, *(path.parent for path in self.program.files)]
        if invocation.module:
            needed.append(invocation.cwd)
        roots = contents.possible_roots(self._script, needed, places.code_dir)
        chooser = FileChooser(keys)
        staged = [local for local, _ in routes if local]
        self.code: Code = contents.choose_code(roots, chooser, self.program.files, self.requirements, staged, outputs)
        self.versions_url = f"{self._base_url}code/"
        self.code_folder = Folder("Code", f"{self.versions_url}{self.code.folder_name}/", self.code.files)
        self.inputs = [self._input(local, url, chooser, outputs) for local, url in routes]
        self.credentials = list(dict.fromkeys(chooser.credentials))

    @property
    def folders(self) -> list[Folder]:
        return [self.code_folder, *(item.folder for item in self.inputs)]

    # Where things are

    @property
    def _start_folder(self) -> Path:
        block = self.program.block
        return Path(os.path.normpath(self._script.parent / (block.start_folder if block else ".")))

    def _local(self, folder: str) -> Path:
        """The job reads a relative path where it downloads it to, so here either starting place will do."""
        bases = (self._start_folder, self._invocation.cwd)
        paths = [Path(os.path.normpath(base / os.path.expanduser(folder))) for base in bases]
        return next((path for path in paths if path.exists()), paths[0])

    def _choose_results_url(self, asked: str | None) -> str:
        block = self.program.block
        if block and block.uploads and block.uploads[0].url != JOB:
            if asked or TRAIN_URL in self._options:
                raise NpumigrateError(
                    f"the script always writes to {block.uploads[0].url}. Add --obs-output job to choose another place."
                )
            return _folder_url("--obs-output", block.uploads[0].url)
        if TRAIN_URL in self._options and not asked:
            return _folder_url(TRAIN_URL, self._options[TRAIN_URL])
        return _folder_url("--results", asked) if asked else f"{self._base_url}output/"

    @property
    def _data_url(self) -> str:
        given = self._options.get(DATA_URL, "")
        return obs_url(DATA_URL, given) if "://" in given else f"{self._base_url}data/"

    def _input_routes(self) -> list[tuple[Path | None, str]]:
        """Each input's local place, if it is to go up, and its URL."""
        block = self.program.block
        routes = block.downloads_with(self._options) if block else ()
        found = [(route.folder and self._local(route.folder), route.url) for route in routes if route.url != JOB]
        if DATA_URL in self.program.url_options:
            folder = self._options.get(DATA_URL) or next((route.folder for route in routes if route.url == JOB), None)
            found.insert(0, (self._local(folder) if folder and "://" not in folder else None, self._data_url))
        return [(local or None, url) for local, url in found]

    def _output_folders(self) -> list[Path]:
        block = self.program.block
        folders = [*(route.folder for route in block.uploads), *block.other_outputs] if block else []
        return [self._local(folder) for folder in folders if folder]

    def _input(self, local: Path | None, url: str, chooser: FileChooser, outputs: list[Path]) -> Input:
        files = contents.input_files(local, chooser, self.code, outputs) if local else {}
        folder_url = url.rstrip("/") + "/"
        return Input(local, Folder("Data", folder_url, files, may_replace=folder_url.startswith(self._base_url)))

    def carries_its_data(self, item: Input) -> bool:
        """Whether an input's files all travel in the code folder."""
        return item.local is not None and self._script.is_relative_to(item.local) and not item.folder.files

    # What would waste a job

    def missing_data(self, empty: list[Input]) -> list[str]:
        """`empty` are the inputs with no files here, and none in OBS."""
        return [
            f"There is no data in {f'{shown(item.local)} or in ' if item.local else ''}{item.folder.url}. "
            "Put it there, or name its folder with --obs-data LOCAL=job."
            for item in empty
            if not self.carries_its_data(item)
        ]

    def obstacles(self, devices: int) -> list[str]:
        found = []
        if any(result.error or any(note.blocking for note in result.findings) for result in self.program.results):
            found.append("The migration is not ready: see the findings above.")
        if devices > 1 and not self.program.is_distributed:
            found.append(f"The script trains on one device, and you would pay for {devices}. Add --distribute.")
        block = self.program.block
        if not (self.program.copies_by_itself or (block and (block.uploads or block.is_edited))):
            found.append("Nothing would upload the job's results. Name their folder with --obs-output LOCAL=job.")
        for path in self.code.missing:
            found.append(f"The job needs {shown(path)}, which .gitignore lists or which holds one of your keys.")
        for path in self._files_named_but_not_sent():
            found.append(f"An argument names {shown(path)}, which would not be in the job. Add --obs-data LOCAL=URL.")
        return found

    def _files_named_but_not_sent(self) -> list[Path]:
        sent = {self.code.root / name for name in self.code.files}
        staged = [item.local for item in self.inputs if item.local]
        found = []
        for word in self._invocation.args:
            value = word.partition("=")[2] if word.startswith("--") else word
            path = Path(os.path.normpath(self._invocation.cwd / value))
            is_sent = path in sent and not os.path.isabs(value)
            if os.path.isfile(path) and not is_sent and not any(path.is_relative_to(folder) for folder in staged):
                found.append(path)
        return found

    # The request

    def request(self, hardware: Hardware, name: str | None, empty: Sequence[Input] = ()) -> dict[str, Any]:
        words = without_options(self._invocation.args, self.program.url_options)
        if DATA_URL in self.program.url_options and self.inputs[0] not in empty:
            words.append(f"{DATA_URL}={self._data_url}")
        if TRAIN_URL in self.program.url_options:
            words.append(f"{TRAIN_URL}={self.results_url}")
        code_path = _as_path(self.code_folder.url)
        return {
            "kind": "job",
            "metadata": {"name": _unique_name(name or self._script.stem), "workspace_id": "0"},
            "algorithm": {
                "code_dir": code_path,
                "boot_file": code_path + BOOT_FILE,
                "engine": hardware.engine,
                "parameters": parameters(words),
                "environments": {_START_VARIABLE: self._start(words), RESULTS_VARIABLE: self.results_url},
            },
            "spec": {"resource": hardware.resource, "log_export_path": {"obs_url": _as_path(self.log_url)}},
        }

    def _start(self, words: list[str]) -> str:
        """What the boot file reads."""
        root, module = self.code.root, self._invocation.module
        folder = self._invocation.cwd if self._invocation.cwd.is_relative_to(root) else self._start_folder
        script = os.path.relpath(self._script, folder).replace(os.sep, "/")
        start = {
            "path": [path.relative_to(root).as_posix() for path in self._import_roots],
            "folder": folder.relative_to(root).as_posix(),
            "program": ["-m", module] if module else [f"./{script}"],
            "arguments": words,
        }
        text = json.dumps(start)
        if len(text) > _LONGEST_VARIABLE:
            raise NpumigrateError(f"the script's arguments are too long: a job takes {_LONGEST_VARIABLE:,} characters")
        return text


def _folder_url(flag: str, given: str) -> str:
    return obs_url(flag, given).rstrip("/") + "/"


def _as_path(url: str) -> str:
    """The API names a place in OBS as /bucket/key."""
    return "/" + url.partition("://")[2]


def _unique_name(start: str) -> str:
    """After a request with no answer, the job is found again by this name."""
    end = time.strftime("-%m%d-%H%M%S-") + secrets.token_hex(2)
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", start).strip("_-") or "job"
    return plain[: _LONGEST_NAME - len(end)] + end
