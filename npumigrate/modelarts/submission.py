"""Decides what goes up and what the job is asked to do. Nothing here opens a connection."""

from __future__ import annotations

import json
import os
import re
import secrets
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from npumigrate.errors import NpumigrateError
from npumigrate.execution.invocation import Invocation
from npumigrate.execution.needs import ProgramImports
from npumigrate.modelarts import contents
from npumigrate.modelarts.account import Keys
from npumigrate.modelarts.arguments import option_values, parameters, without_options
from npumigrate.modelarts.contents import BOOT_FILE, Code, Project
from npumigrate.modelarts.files import FileChooser
from npumigrate.modelarts.hardware import Hardware
from npumigrate.modelarts.jobs import RESULTS_VARIABLE
from npumigrate.modelarts.last_job import fetched_folders
from npumigrate.modelarts.named_paths import JOBS_OWN_FOLDERS, name_in_code, named_paths, with_job_paths
from npumigrate.modelarts.program import JobProgram, job_program
from npumigrate.modelarts.requirements import requirement_lines
from npumigrate.modelarts.transfers import Folder
from npumigrate.settings import Settings
from npumigrate.source.display import shown
from npumigrate.staging.block import Block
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
        self._block = self.program.block and self.program.block.with_options(self._options)
        self.versions_url, self.log_url = f"{self._base_url}code/", f"{self._base_url}log/"
        self.results_url = self._choose_results_url(places.results)
        self._words = without_options(invocation.args, self.program.url_options)
        self._named = list(named_paths(self._words, invocation.cwd, self._block.folder_options if self._block else ()))

        imports = ProgramImports(invocation, self.program.files)
        self._import_roots = list(dict.fromkeys(imports.roots().values()))
        routes = self._input_routes()
        self._refuse_results_among([self.versions_url, *(url for _, url in routes)])
        self.project = Project(
            self.program.files,
            requirement_lines(imports),
            inputs=[local for local, _ in routes if local],
            outputs=self._output_folders(),
            named_files=[file for item in self._named for file in item.files],
            fetched=fetched_folders(),
        )
        needed = [self._start_folder, *self._import_roots, *(path.parent for path in self.program.files)]
        if invocation.module:
            needed.append(invocation.cwd)
        roots = contents.possible_roots(self._script, needed, places.code_dir)
        chooser = FileChooser(keys)
        self.code: Code = contents.choose_code(roots, chooser, self.project)
        code_url = f"{self.versions_url}{self.code.folder_name}/"
        self.code_folder = Folder(f"Code from {_shown_folder(self.code.root)}", code_url, self.code.files)
        self.inputs = [self._input(local, url, chooser) for local, url in routes]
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

    def _refuse_results_among(self, urls: list[str]) -> None:
        for url in urls:
            if f"{url.rstrip('/')}/".startswith(self.results_url):
                raise NpumigrateError(
                    f"the results cannot go to {self.results_url}, which holds {url}. Give them a folder of their own."
                )

    def _input_routes(self) -> list[tuple[Path | None, str]]:
        """Each input's local place, if it is to go up, and its URL."""
        routes = self._block.downloads if self._block else ()
        found = [
            (self._local(route.folder) if route.folder else None, route.url) for route in routes if route.url != JOB
        ]
        if DATA_URL in self.program.url_options:
            found.insert(0, self._data_route())
        return found

    def _data_route(self) -> tuple[Path | None, str]:
        """Another folder than the script's usual one gets its own URL, so that a job never gets the data of another."""
        given = self._options.get(DATA_URL, "")
        if "://" in given:
            return None, obs_url(DATA_URL, given)
        folder, usual = given or _data_folder(self._block), _data_folder(self.program.block)
        if folder is None or f"{folder}/".startswith(JOBS_OWN_FOLDERS):
            return None, f"{self._base_url}data/"
        local = self._local(folder)
        if usual and local == self._local(usual):
            return local, f"{self._base_url}data/"
        checksum = zlib.crc32(os.fsencode(name_in_code(local, self._start_folder)))
        return local, f"{self._base_url}data-{_plain(local.name)}-{checksum:08x}/"

    def _output_folders(self) -> list[Path]:
        block = self._block
        folders = [*(route.folder for route in block.uploads), *block.other_outputs] if block else []
        return [self._local(folder) for folder in folders if folder]

    def _input(self, local: Path | None, url: str, chooser: FileChooser) -> Input:
        if local and local.is_file():
            raise NpumigrateError(
                f"{shown(local)} is a file, and --obs-data names folders. Name the one that holds it."
            )
        files = contents.input_files(local, chooser, self.code, self.project) if local else {}
        title = f"Data from {_shown_folder(local)}" if local else "Data"
        folder_url = url.rstrip("/") + "/"
        return Input(local, Folder(title, folder_url, files, may_replace=folder_url.startswith(self._base_url)))

    def carries_its_data(self, item: Input) -> bool:
        """Whether an input's files all travel in the code folder."""
        return item.local is not None and self._script.is_relative_to(item.local) and not item.folder.files

    # What would waste a job

    def missing_data(self, empty: list[Input]) -> list[str]:
        """`empty` are the inputs with no files here, and none in OBS."""
        return [
            f"There is no data in {f'{shown(item.local)} or in ' if item.local else ''}{item.folder.url}. "
            "Put it there, or name its folder with --obs-data FOLDER=job."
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
            found.append(f"The job needs {shown(path)}, which .gitignore lists or which may hold keys.")
        for item in self._named:
            has_local_data = any(it.local == item.path.parent and it.folder.files for it in self.inputs)
            if has_local_data and not (item.files or item.path.exists() or item.path in self.project.outputs):
                found.append(f"{item.option} names {shown(item.path)}, which does not exist.")
        if "--dry-run" in self._words and "--dry-run" not in (self.program.texts or ()):
            found.append("After --, the script would get --dry-run, and the job would be real. Put it before --.")
        return found

    def unknown_options(self) -> list[str]:
        names = (word.partition("=")[0] for word in self._words if word.startswith("--"))
        return [name for name in names if self.program.lacks_option(name)]

    # The request

    def request(self, hardware: Hardware, name: str | None, empty: Sequence[Input] = ()) -> dict[str, Any]:
        words = with_job_paths(self._words, self._named, self.code.root)
        if DATA_URL in self.program.url_options and self.inputs[0] not in empty:
            words.append(f"{DATA_URL}={self._data_route()[1]}")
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


def _data_folder(block: Block | None) -> str | None:
    """The folder that the job's --data_url is copied into."""
    return next((route.folder for route in block.downloads if route.url == JOB), None) if block else None


def _shown_folder(folder: Path) -> str:
    return os.path.join(shown(folder), "")


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")


def _folder_url(flag: str, given: str) -> str:
    return obs_url(flag, given).rstrip("/") + "/"


def _as_path(url: str) -> str:
    """The API names a place in OBS as /bucket/key."""
    return "/" + url.partition("://")[2]


def _unique_name(start: str) -> str:
    """After a request with no answer, the job is found again by this name."""
    end = time.strftime("-%m%d-%H%M%S-") + secrets.token_hex(2)
    return (_plain(start) or "job")[: _LONGEST_NAME - len(end)] + end
