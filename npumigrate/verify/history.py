"""Finds the newest version of a program in git that is not migrated."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from npumigrate.verify.sources import Files

# A short script that gains a staging block is far below git's default similarity of 50%.
_FIND_RENAMES = "--find-renames=1%"
# So git also pairs unrelated files. A migration mostly adds lines, and removes less than this share.
_REMOVED_SHARE = 0.4


class Commit(NamedTuple):
    short_name: str
    files: Files


def newest_unmigrated(script: Path, modules: Sequence[Path], is_unmigrated: Callable[[bytes], bool]) -> Commit | None:
    """Return the newest commit that has the script, and in which neither it nor its modules are migrated."""
    top = _git(script.parent, "rev-parse", "--show-toplevel")
    if not top:
        return None
    root = Path(os.path.realpath(os.fsdecode(top.rstrip(b"\r\n"))))
    names = {file: file.relative_to(root).as_posix() for file in (script, *modules) if file.is_relative_to(root)}
    commit = _search(root, script, {file: [name] for file, name in names.items()}, is_unmigrated)
    if commit:
        return commit
    return _search(root, script, {file: _all_names(root, name) for file, name in names.items()}, is_unmigrated)


def _search(
    root: Path, script: Path, names: dict[Path, list[str]], is_unmigrated: Callable[[bytes], bool]
) -> Commit | None:
    """`names` has, for each file, the names to look for in the repository."""
    paths = [name for files_names in names.values() for name in files_names]
    log = _git(root, "log", "--format=%h", "--", *paths) or b""
    for commit in log.decode().split():
        files = _unmigrated_files(root, commit, names, is_unmigrated)
        if script in files:
            return Commit(commit, {**_deleted_since(root, commit, script.parent), **files})
    return None


def _unmigrated_files(
    root: Path, commit: str, names: dict[Path, list[str]], is_unmigrated: Callable[[bytes], bool]
) -> Files:
    """Return the files as they were in a commit, or no files if any of them was migrated."""
    files = {}
    for file, files_names in names.items():
        content = _read(root, commit, *files_names)
        if content is None:
            continue
        if not is_unmigrated(content):
            return {}
        files[file] = content
    return files


def _all_names(root: Path, name: str) -> list[str]:
    """Return a file's name, and then its earlier names. The last rename need not be committed.

    `git log --follow` would not see an uncommitted rename, and would also follow copies.
    """
    names = [name]
    if _read(root, "HEAD", name) is None:
        former = _name_in_head(root, name)
        if former is None:
            return names
        names.append(former)
    newest = "HEAD"
    while log := _git(root, "log", "-1", "--no-renames", "--diff-filter=A", "--format=%H", newest, "--", names[-1]):
        added_in = log.decode().strip()
        newest = f"{added_in}^"
        former = _renamed_from(root, names[-1], [newest, added_in], {})
        if former is None:
            break
        names.append(former)
    return names


def _name_in_head(root: Path, name: str) -> str | None:
    """Return the committed name of a file that was renamed since."""
    # git compares only tracked files. A temporary index tracks this one and leaves the repository unchanged.
    with tempfile.TemporaryDirectory(prefix="npumigrate-") as folder:
        index = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
        add = ["-c", "core.splitIndex=false", "add", "--intent-to-add", "--force", "--", name]
        _git(root, *add, variables={**index, "GIT_OBJECT_DIRECTORY": folder})
        return _renamed_from(root, name, ["HEAD"], index)


def _renamed_from(root: Path, name: str, revisions: list[str], variables: Mapping[str, str]) -> str | None:
    """Ask `git diff REVISIONS` which deleted file became `name`."""
    listing = _git(root, "diff", "--no-renames", "--diff-filter=D", "--name-only", "-z", *revisions, "--")
    deleted = [old for old in _split(listing) if Path(old).suffix == Path(name).suffix]
    diff = ["diff", _FIND_RENAMES, "--diff-filter=R", "--ignore-all-space", "--numstat", "-z", *revisions]
    rename = _split(_git(root, *diff, "--", name, *deleted, variables=variables))
    if not rename:
        return None
    line_counts, former, _ = rename
    _, removed = line_counts.split()
    former_lines = (_read(root, revisions[0], former) or b"").splitlines()
    # git gives "-" as the count for a binary file.
    if removed.isdigit() and int(removed) < _REMOVED_SHARE * len(former_lines):
        return former
    return None


def _deleted_since(root: Path, commit: str, folder: Path) -> Files:
    """The Python files in a folder that a commit has and the disk does not. The old version may import them."""
    names = _split(_git(root, "ls-tree", "-r", "-z", "--name-only", commit, "--", str(folder)))
    files = {}
    for name in names:
        if name.endswith(".py") and ".." not in name.split("/") and not (root / name).exists():
            files[root / name] = _read(root, commit, name) or b""
    return files


def _read(root: Path, commit: str, *names: str) -> bytes | None:
    """Return the content of the first of these names that the commit has."""
    for name in names:
        content = _git(root, "cat-file", "blob", f"{commit}:{name}")
        if content is not None:
            return content
    return None


def _split(output: bytes | None) -> list[str]:
    """Split the output of a git command that was given -z."""
    return [field for field in os.fsdecode(output or b"").split("\0") if field]


def _git(folder: Path, *arguments: str, variables: Mapping[str, str] | None = None) -> bytes | None:
    """Return git's output, or None if it failed or is not installed."""
    # A git hook sets these for its own repository.
    environment = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    environment.update(variables or {})
    command = ["git", "--literal-pathspecs", "-c", "log.showSignature=false", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return None
    return done.stdout if done.returncode == 0 else None
