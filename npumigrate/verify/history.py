"""Finds the newest version of a program in git that is not migrated."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

_MOST_COMMITS, _MOST_RENAMES, _MOST_CANDIDATES = 200, 10, 100
_KEPT_SHARE = 0.6


def newest_unmigrated(
    script: Path, modules: Sequence[Path], is_migrated: Callable[[bytes], bool]
) -> tuple[str, dict[Path, bytes]] | None:
    """The short name of that commit, and what the script and its modules held in it."""
    top = _git(script.parent, "rev-parse", "--show-toplevel")
    if not top:
        return None
    root = Path(os.path.realpath(os.fsdecode(top.rstrip(b"\r\n"))))
    names = {file: [file.relative_to(root).as_posix()] for file in (script, *modules) if file.is_relative_to(root)}
    return _search(root, script, names, is_migrated) or _search(
        root, script, {file: _all_names(root, name) for file, (name,) in names.items()}, is_migrated
    )


def _search(
    root: Path, script: Path, names: dict[Path, list[str]], is_migrated: Callable[[bytes], bool]
) -> tuple[str, dict[Path, bytes]] | None:
    paths = [name for known in names.values() for name in known]
    log = _git(root, "log", f"-{_MOST_COMMITS}", "--format=%h", "--", *paths) or b""
    for commit in log.decode().split():
        files: dict[Path, bytes] = {}
        for file, known in names.items():
            blobs = (_git(root, "cat-file", "blob", f"{commit}:{name}") for name in known)
            content = next((blob for blob in blobs if blob is not None), None)
            if content is not None and is_migrated(content):
                break
            if content is not None:
                files[file] = content
        else:
            if script in files:
                return commit, {**_deleted_since(root, commit, script.parent), **files}
    return None


def _all_names(root: Path, name: str) -> list[str]:
    """A file's name, and then those that it had before, whether or not the last rename is committed.

    Git's own measure of likeness misses a short script that gained a staging block as it was renamed.
    """
    names, newest = [name], "HEAD"
    while len(names) <= _MOST_RENAMES:
        content = _git(root, "cat-file", "blob", f"{newest}:{names[-1]}")
        if content is None:
            change, content = ["HEAD"], (root / name).read_bytes()
        else:
            log = _git(root, "log", "-1", "--no-renames", "--diff-filter=A", "--format=%H", newest, "--", names[-1])
            added = (log or b"").decode().strip()
            change, content = [f"{added}^", added], _git(root, "cat-file", "blob", f"{added}:{names[-1]}") or b""
        newest = change[0]
        listing = _git(root, "diff", "--no-renames", "--diff-filter=D", "--name-only", "-z", *change, "--") or b""
        gone = [old for old in os.fsdecode(listing).split("\0") if old.endswith(Path(name).suffix) and old]
        gone.sort(key=lambda old: Path(old).name != Path(names[-1]).name)
        likeness = {
            old: _likeness(_git(root, "cat-file", "blob", f"{newest}:{old}") or b"", content)
            for old in gone[:_MOST_CANDIDATES]
        }
        former = max(likeness, key=lambda old: likeness[old], default=None)
        if former is None or not likeness[former]:
            break
        names.append(former)
    return names


def _likeness(old: bytes, new: bytes) -> float:
    """Zero unless most of the old lines are still there."""
    before, after = ({line.strip() for line in code.splitlines()} - {b""} for code in (old, new))
    kept = len(before & after)
    return kept / len(before | after) if kept > _KEPT_SHARE * len(before) else 0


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
