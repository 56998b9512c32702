"""Decides which code is the reference and which is the migrated program. Nothing here writes."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from npumigrate.engine.batch import migrate_contents
from npumigrate.engine.files import FileResult
from npumigrate.engine.registry import rules
from npumigrate.errors import NpumigrateError
from npumigrate.execution.workspace import program_files
from npumigrate.frameworks.configs.state import has_npu_code
from npumigrate.frameworks.ranks import calls_init_ranks
from npumigrate.semantics.module import Module
from npumigrate.settings import Settings
from npumigrate.staging.block import Block, find_block
from npumigrate.verify.history import newest_unmigrated
from npumigrate.verify.sources import Files, parse, parse_all


@dataclass(frozen=True)
class Original:
    kind: Literal["script", "file", "git"]
    # The file's name, or the commit's.
    name: str
    # The keys are the paths that these files have in the migrated project.
    files: Files
    # The folder of --original, if that is not the script's folder.
    folder: Path | None = None

    @cached_property
    def modules(self) -> list[Module]:
        return list(parse_all(self.files).values())

    def imports_any(self, *packages: str) -> bool:
        return any(not module.imported_packages.isdisjoint(packages) for module in self.modules)


@dataclass(frozen=True)
class Versions:
    script: Path
    migrated: Files
    original: Original | None
    # What the rewriter did to the scratch copy. Empty if the user's files run as they are.
    rewrites: list[FileResult] = field(default_factory=list)
    # What the session rules would still do to the user's files, where those run as they are.
    session_work: list[FileResult] = field(default_factory=list)
    # The same for the staging rule.
    staging_work: list[FileResult] = field(default_factory=list)
    # What the rewriter was asked for, if it ran.
    settings: Settings = field(default_factory=Settings)

    @property
    def users_files(self) -> Files:
        """The program as it is on disk. Findings have its line numbers."""
        return {**self.migrated, **{file.path: file.original for file in self.rewrites}}

    @cached_property
    def migrated_modules(self) -> dict[Path, Module]:
        return parse_all(self.migrated)

    @property
    def staging_block(self) -> Block | None:
        """The OBS block that the rewriter wrote into the migrated script."""
        module = self.migrated_modules.get(self.script)
        return find_block(module) if module else None

    @property
    def is_distributed(self) -> bool:
        """Whether --distribute or --npu-strategy has made a job of ranks from a script for one process."""
        return _is_distributed(self.migrated_modules.get(self.script)) or self.has_strategy

    @property
    def has_strategy(self) -> bool:
        modules = self.migrated_modules.values()
        return any(module.calls_named("hccl_strategy") and calls_init_ranks(module) for module in modules)

    @property
    def are_the_same(self) -> bool:
        """Whether the two versions differ only in blank lines and trailing spaces."""
        if self.original is None:
            return False
        return all(
            _lines(content) == _lines(self.migrated.get(file, content)) for file, content in self.original.files.items()
        )


def _is_distributed(script: Module | None) -> bool:
    return script is not None and (calls_init_ranks(script) or "npumigrate_distribute" in script.imported_packages)


def _is_migrated(content: bytes) -> bool:
    module = parse(content)
    return module is not None and has_npu_code(module)


def _is_unmigrated(content: bytes) -> bool:
    """A file that cannot be parsed is neither migrated nor unmigrated."""
    module = parse(content)
    return module is not None and not has_npu_code(module)


def find_versions(script: Path, original: Path | None, settings: Settings, switches: Collection[str]) -> Versions:
    """`switches` names the settings on the command line. They apply even to code that is already migrated."""
    files = program_files(script)
    if _is_distributed(parse(files[script])):
        # A second --distribute would put back what was removed by hand, and the faulty script would pass.
        switches = set(switches) - {"distribute"}
        settings = replace(settings, distribute=False)
    if original is None and _needs_migrating(script, files):
        rewrites = rewrite_all(files, settings)
        return Versions(script, _results(rewrites), Original("script", script.name, files), rewrites, settings=settings)
    reference = _from_file(original, script) if original else _from_git(script, files)
    if switches:
        rewrites = rewrite_all(files, settings)
        return Versions(script, _results(rewrites), reference, rewrites, settings=settings)
    staging_work = []
    if settings.wants("obs-staging") and not settings.no_obs:
        staging_work = migrate_contents({script: files[script]}, Settings(select=("obs-staging",)))
    return Versions(script, files, reference, session_work=_session_work(files, settings), staging_work=staging_work)


def _session_work(files: Files, settings: Settings) -> list[FileResult]:
    names = tuple(rule.name for rule in rules() if rule.opens_sessions and settings.wants(rule.name))
    if not names:
        return []
    return migrate_contents(files, Settings(select=names))


def rewrite_all(files: Files, settings: Settings) -> list[FileResult]:
    """The first file is the script, which must migrate. Any other file that cannot be migrated runs as it is."""
    results = migrate_contents(files, settings)
    if results[0].status == "failed":
        raise NpumigrateError(f"{results[0].path}: {results[0].error}")
    return results


def _needs_migrating(script: Path, files: Files) -> bool:
    """A script without NPU code may still be migrated: all of its sessions may be in its modules."""
    if not any(map(_is_migrated, files.values())):
        return True
    if _is_migrated(files[script]):
        return False
    result = rewrite_all({script: files[script]}, Settings(no_obs=True))[0]
    return _is_migrated(result.migrated)


def _results(rewrites: Iterable[FileResult]) -> Files:
    return {result.path: result.migrated for result in rewrites}


def _from_file(original: Path, script: Path) -> Original:
    real = Path(os.path.realpath(original))
    files = {}
    for file, content in program_files(real).items():
        new_path = script if file == real else _moved(file, real.parent, script.parent)
        files[new_path] = content
    other_folder = real.parent if real.parent != script.parent else None
    return Original("file", str(original), files, other_folder)


def _moved(file: Path, old_folder: Path, new_folder: Path) -> Path:
    return Path(os.path.normpath(new_folder / os.path.relpath(file, old_folder)))


def _from_git(script: Path, files: Files) -> Original | None:
    commit = newest_unmigrated(script, [file for file in files if file != script], _is_unmigrated)
    return Original("git", commit.short_name, commit.files) if commit else None


def _lines(content: bytes) -> list[bytes]:
    return [line.rstrip() for line in content.splitlines() if line.strip()]
