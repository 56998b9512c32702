"""What the migrated run did with files, seen as a ModelArts job."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from npumigrate.execution.file_use import FileUse
from npumigrate.execution.records import Outcome
from npumigrate.simulator.probes.transfers import SCRATCH_PREFIX
from npumigrate.simulator.sandbox.overlay import is_inside
from npumigrate.staging.block import Block
from npumigrate.verify.job_arguments import argument_value
from npumigrate.verify.transfers import DOWNLOAD, READ, SAVE, UPLOAD, Download, Read, Save, Upload
from npumigrate.verify.versions import Versions

_CACHES = ("__pycache__", ".git", "kernel_meta", SCRATCH_PREFIX)


@dataclass(frozen=True)
class Rehearsal:
    # One for each rank. Any rank may download, and rank 0 saves and uploads.
    outcomes: Sequence[Outcome]
    files: FileUse
    versions: Versions
    args: Sequence[str]
    cwd: Path
    obs_root: Path | None
    has_real_obs: bool

    @cached_property
    def downloads(self) -> list[Download]:
        return [record for outcome in self.outcomes for record in outcome.events(DOWNLOAD)]

    @cached_property
    def reads(self) -> list[Read]:
        return [record for outcome in self.outcomes for record in outcome.events(READ)]

    @cached_property
    def uploads(self) -> list[Upload]:
        return [record for outcome in self.outcomes for record in outcome.events(UPLOAD)]

    @cached_property
    def saves(self) -> list[Save]:
        return self.outcomes[0].events(SAVE)

    @property
    def block(self) -> Block | None:
        return self.versions.staging_block

    @property
    def train_url(self) -> str:
        return argument_value(self.args, "train_url") or ""

    @property
    def local_urls(self) -> list[str]:
        """The folders that ModelArts itself fills before the job, or uploads after it."""
        values = (argument_value(self.args, name) for name in ("data_url", "train_url"))
        return [self.absolute(value) for value in values if value and "://" not in value]

    @property
    def imports_moxing(self) -> bool:
        return any("moxing" in module.imported_packages for module in self.versions.migrated_modules.values())

    @property
    def is_for_modelarts(self) -> bool:
        """False for a script that stages nothing on purpose, as on the user's own server."""
        original, settings = self.versions.original, self.versions.settings
        was_unmigrated = original is not None and original.kind == "script"
        wants_staging = was_unmigrated and settings.wants("obs-staging") and not settings.no_obs
        has_copies = bool(self.downloads or self.uploads)
        return wants_staging or has_copies or self.block is not None or self.imports_moxing or "://" in self.train_url

    @cached_property
    def code_folder(self) -> str:
        folders = [file.parent for file in self.versions.migrated]
        if self.versions.script.is_relative_to(self.cwd) and not Path.home().is_relative_to(self.cwd):
            folders.append(self.cwd)
        return os.path.commonpath(folders)

    def absolute(self, path: str) -> str:
        return os.path.normpath(self.cwd / os.path.expanduser(path))

    def is_data(self, path: str) -> bool:
        """False for code, for caches, and for the files that stand in for OBS."""
        if path.endswith((".py", ".pyc")) or any(part.startswith(_CACHES) for part in Path(path).parts):
            return False
        return not (self.obs_root and is_inside(path, os.path.abspath(self.obs_root)))

    def is_library_cache(self, path: str) -> bool:
        """Whether a file is in a hidden folder of the home folder, such as ~/.cache or ~/.keras."""
        return path.startswith(os.path.join(os.path.expanduser("~"), ".")) and not is_inside(path, self.code_folder)
