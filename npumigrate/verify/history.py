"""Finds the newest version of a program in git that is not migrated."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

_MOST_COMMITS = 200


def newest_unmigrated(
    script: Path, modules: Sequence[Path], is_migrated: Callable[[bytes], bool]
) -> tuple[str, dict[Path, bytes]] | None:
    """The short name of that commit, and what the script and its modules held in it."""
    top = _git(script.parent, "rev-parse", "--show-toplevel")
    if not top:
        return None
    root = Path(os.path.realpath(os.fsdecode(top.rstrip(b"\r\n"))))
    names = {file: file.relative_to(root).as_posix() for file in (script, *modules) if file.is_relative_to(root)}
    log = _git(root, "log", f"-{_MOST_COMMITS}", "--format=%h", "--", *names.values()) or b""
    for commit in log.decode().split():
        files: dict[Path, bytes] = {}
        for file, name in names.items():
            content = _git(root, "cat-file", "blob", f"{commit}:{name}")
            if content is not None and is_migrated(content):
                break
            if content is not None:
                files[file] = content
        else:
            if script in files:
                return commit, {**_deleted_since(root, commit, script.parent), **files}
    return None


def _deleted_since(root: Path, commit: str, folder: Path) -> dict[Path, bytes]:
    """Modules that only the old version imports."""
    listing = _git(root, "ls-tree", "-r", "-z", "--name-only", commit, "--", str(folder)) or b""
    names = [name for name in os.fsdecode(listing).split("\0") if name.endswith(".py")]
    gone = [name for name in names if ".." not in name.split("/") and not (root / name).exists()]
    return {root / name: _git(root, "cat-file", "blob", f"{commit}:{name}") or b"" for name in gone}


def _git(folder: Path, *arguments: str) -> bytes | None:
    # A hook sets these for its own repository.
    environment = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    command = ["git", "--literal-pathspecs", "-c", "log.showSignature=false", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return None
    return done.stdout if done.returncode == 0 else None
