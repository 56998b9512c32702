"""The script and its imports as the job will run them: migrated in memory, and with staging."""

from __future__ import annotations

import ast
import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from npumigrate.engine.batch import migrate_contents
from npumigrate.engine.files import FileResult
from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.names import new_project
from npumigrate.frameworks.ranks import hccl_calls
from npumigrate.semantics.module import Module
from npumigrate.settings import Settings
from npumigrate.source.display import shown
from npumigrate.staging.block import Block, find_block
from npumigrate.staging.requests import DATA_URL, JOB, TRAIN_URL

SYNC_SECONDS = "300"


class JobProgram(NamedTuple):
    results: list[FileResult]  # the script first, and the helper files last
    block: Block | None
    url_options: frozenset[str]  # which of --data_url and --train_url it takes
    copies_by_itself: bool  # it calls moxing, and has no block
    is_distributed: bool
    # The texts in its code, among which are the names of its options. None if it declares no option.
    texts: frozenset[str] | None

    def lacks_option(self, name: str) -> bool:
        """Allows for argparse's abbreviations, and for absl's --noflag."""
        word = name.lstrip("-")
        return self.texts is not None and not any(
            text.lstrip("-").startswith(word) or f"no{text}" == word for text in self.texts
        )

    @property
    def files(self) -> dict[Path, bytes]:
        return {result.path: result.migrated for result in self.results}


def job_program(script: Path, settings: Settings) -> JobProgram:
    script = Path(os.path.realpath(script))
    files = {script: script.read_bytes()}
    module = _open(script, files[script])
    own_modules = [module, *module.program.imported]
    files.update((other.path, other.path.read_bytes()) for other in own_modules[1:] if other.path)
    earlier = find_block(module)
    copies_by_itself = earlier is None and any(_calls_moxing(other) for other in own_modules)
    may_stage = not (copies_by_itself or settings.no_obs) and settings.wants("obs-staging")
    if may_stage and (earlier is None or not (earlier.is_edited or earlier.sync_seconds)):
        settings = replace(settings, obs_sync=settings.obs_sync or SYNC_SECONDS)
    if earlier is None:
        settings = replace(settings, shared_helpers=True)
    results, migrated = _migrated(files, settings)
    if may_stage and find_block(migrated[0]) is None:
        # A script that was migrated by hand is staged only on request.
        asked = replace(settings, obs_data=settings.obs_data or (JOB,), obs_output=settings.obs_output or (JOB,))
        results, migrated = _migrated(files, asked)
    block = find_block(migrated[0])
    texts = frozenset(node.value for it in migrated for node in it.nodes(ast.Constant) if isinstance(node.value, str))
    declared = frozenset(option for option in (DATA_URL, TRAIN_URL) if texts & {option, option.lstrip("-")})
    is_distributed = any(hccl_calls(other) for other in migrated)
    return JobProgram(
        results,
        block,
        url_options=block.job_options if block else declared,
        copies_by_itself=copies_by_itself and block is None,
        is_distributed=is_distributed,
        texts=texts if any(map(_declares_options, own_modules)) else None,
    )


def _migrated(files: dict[Path, bytes], settings: Settings) -> tuple[list[FileResult], list[Module]]:
    results = migrate_contents(files, settings)
    if results[0].error:
        raise NpumigrateError(f"{shown(results[0].path)}: {results[0].error}")
    return results, [_open(result.path, result.migrated) for result in results if not result.error]


def _open(path: Path, content: bytes) -> Module:
    try:
        return new_project().open(content, path)[1]
    except NpumigrateError as error:
        raise NpumigrateError(f"{shown(path)}: {error}") from None


def _calls_moxing(module: Module) -> bool:
    return "moxing" in module.imported_packages and find_block(module) is None


def _declares_options(module: Module) -> bool:
    return any(module.calls_named(name) for name in ("add_argument", "DEFINE_string", "DEFINE_integer"))
