"""Decides which code is the reference and which is the migrated program. Nothing here writes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from npumigrate.engine.files import FileResult, migrate_bytes
from npumigrate.engine.registry import rules
from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.names import new_project
from npumigrate.settings import Settings
from npumigrate.verify.history import newest_unmigrated

Files = dict[Path, bytes]

IMPORT_FIXES = Settings(select=("deprecated-import", "removed-api"))
_MIGRATED = re.compile(rb"""^[^#\r\n]*(\b(from|import)\s+npu_bridge\b|["']NpuOptimizer["'])""", re.M)


@dataclass(frozen=True)
class Original:
    kind: Literal["script", "file", "git"]
    # The file's name, or the commit's.
    name: str
    # By the place that each file has in the migrated project.
    files: Files
    # The folder of --original, where that is not the script's.
    folder: Path | None = None


@dataclass(frozen=True)
class Versions:
    script: Path
    migrated: Files
    original: Original | None
    # What the rewriter did to the scratch copy. Empty if the user's files run as they are.
    rewrites: list[FileResult] = field(default_factory=list)
    # What the session rules would still do to the user's files, where those run as they are.
    session_work: list[FileResult] = field(default_factory=list)

    @property
    def are_the_same(self) -> bool:
        return self.original is not None and all(
            _lines(content) == _lines(self.migrated.get(file, content)) for file, content in self.original.files.items()
        )


def is_migrated(content: bytes) -> bool:
    return bool(_MIGRATED.search(content.replace(b"\r", b"\n")))


def find_versions(script: Path, original: Path | None, settings: Settings, switched: bool) -> Versions:
    """With `switched`, the user asked for `settings` even on code that is migrated already."""
    files = _program_files(script)
    if original is None and _needs_migrating(script, files):
        rewrites = rewrite_all(files, settings)
        return Versions(script, _results(rewrites), Original("script", script.name, files), rewrites)
    rewrites = rewrite_all(files, settings) if switched else []
    reference = _from_file(original, script) if original else _from_git(script, files)
    return Versions(
        script, {**files, **_results(rewrites)}, reference, rewrites, [] if switched else _session_work(files, settings)
    )


def _session_work(files: Files, settings: Settings) -> list[FileResult]:
    names = tuple(rule.name for rule in rules() if rule.opens_sessions and settings.wants(rule.name))
    project = new_project({str(file) for file in files})
    return [migrate_bytes(code, file, Settings(select=names), project) for file, code in files.items() if names]


def rewrite_all(files: Files, settings: Settings) -> list[FileResult]:
    """The first file is the script. A module that cannot be migrated runs as it is, and is judged by that."""
    project = new_project({str(file) for file in files})
    results = [migrate_bytes(content, file, settings, project) for file, content in files.items()]
    if results[0].status == "failed" and settings != IMPORT_FIXES:
        raise NpumigrateError(f"{results[0].path}: {results[0].error}")
    return results


def _needs_migrating(script: Path, files: Files) -> bool:
    """A script with no trace of a migration may have needed none, if its sessions are in its modules."""
    if not any(map(is_migrated, files.values())):
        return True
    if is_migrated(files[script]):
        return False
    (result,) = rewrite_all({script: files[script]}, Settings(no_obs=True))
    return is_migrated(result.migrated)


def _results(rewrites: Iterable[FileResult]) -> Files:
    return {result.path: result.migrated for result in rewrites}


def _program_files(script: Path) -> Files:
    return {file: file.read_bytes() for file in (script, *new_project().imported_files(script))}


def _from_file(original: Path, script: Path) -> Original:
    real = Path(os.path.realpath(original))
    files = {
        script if file == real else _moved(file, real.parent, script.parent): content
        for file, content in _program_files(real).items()
    }
    return Original("file", str(original), files, real.parent if real.parent != script.parent else None)


def _moved(file: Path, old_folder: Path, new_folder: Path) -> Path:
    return Path(os.path.normpath(new_folder / os.path.relpath(file, old_folder)))


def _from_git(script: Path, files: Files) -> Original | None:
    found = newest_unmigrated(script, [file for file in files if file != script], is_migrated)
    return Original("git", *found) if found else None


def _lines(content: bytes) -> list[bytes]:
    return [line.rstrip() for line in content.splitlines() if line.strip()]
