"""Which files the paths on a command line stand for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from npumigrate.errors import NpumigrateError
from npumigrate.source.encoding import decode_text

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

SUFFIXES = (".py", ".pyw", ".ipynb")
_TOOL_FOLDERS = frozenset(
    (".git", ".hg", ".svn", ".tox", ".nox", ".eggs", ".ipynb_checkpoints", "__pycache__", "__MACOSX",
     "node_modules", "site-packages", "dist-packages")
)  # fmt: skip
_ENVIRONMENT_MARKS = frozenset(("pyvenv.cfg", "conda-meta"))


class Found(NamedTuple):
    path: Path
    error: str | None = None  # for a folder that could not be listed


class _Patterns(NamedTuple):
    """gitignore-style patterns, and the absolute folder that they are relative to."""

    folder: str
    spec: GitIgnoreSpec

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """True if a pattern lists the path, False if a `!` pattern takes it back, and None if none matches."""
        prefix = os.path.join(self.folder, "")
        relative = path.removeprefix(prefix).replace(os.sep, "/")
        if is_folder:
            relative += "/"
        return self.spec.check_file(relative).include


def discover(
    paths: Sequence[Path],
    exclude: Sequence[str] = (),
    exclude_root: Path | None = None,
    skip: Path | None = None,
) -> list[Found]:
    """Files in a stable order, each once.

    `exclude` also applies to files that are named directly, since a commit hook names every file. Its patterns are
    relative to `exclude_root`, and to each folder given. The folder `skip` is not entered.
    """
    spec = _exclusions(exclude)
    found: dict[str, Found] = {}
    for path in paths:
        absolute = os.path.abspath(path)
        is_folder = os.path.isdir(path)
        roots = [os.path.abspath(exclude_root or "."), os.getcwd()]
        if is_folder:
            roots.append(absolute)
        excludes = [_Patterns(root, spec) for root in dict.fromkeys(roots)] if spec else []
        if is_folder:
            candidates = list(_walk(path, _is_source_name, excludes, os.path.realpath(skip) if skip else None))
        elif _is_excluded(excludes, absolute, is_folder=False):
            continue
        else:
            candidates = [Found(path)]
        for candidate in candidates:
            # When a file is found under two names, keep the one that is not a link: git can patch only that.
            real = os.path.realpath(candidate.path)
            if real not in found or os.path.islink(found[real].path):
                found[real] = candidate
    return list(found.values())


def all_files(root: Path, for_data: bool) -> Iterator[Path]:
    """The files of every kind, without tools' folders. Data is often ignored by git, and reached through links."""
    for path, error in _walk(root, lambda name: name not in _TOOL_FOLDERS, [], None, for_data):
        if error:
            raise NpumigrateError(f"{path} {error}")
        if path.is_file():
            yield path


def _compiled(patterns: Iterable[str]) -> GitIgnoreSpec:
    """Raises `ValueError` for a malformed pattern."""
    # pathspec is slow to import, and a run on single files seldom needs it.
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns)


def _exclusions(exclude: Sequence[str]) -> GitIgnoreSpec | None:
    if not exclude:
        return None
    try:
        return _compiled(pattern.replace("\\", "/").removeprefix("./") for pattern in exclude)
    except ValueError as error:
        raise NpumigrateError(f"--exclude: {error}") from None


def _is_excluded(excludes: list[_Patterns], path: str, is_folder: bool) -> bool:
    inside = [patterns for patterns in excludes if path.startswith(os.path.join(patterns.folder, ""))]
    if excludes and not inside:
        inside = [excludes[0]._replace(folder=os.path.dirname(path))]
    return any(patterns.verdict(path, is_folder) for patterns in inside)


def _is_ignored(ignores: list[_Patterns], path: str, is_folder: bool) -> bool:
    """As in git, the nearest file with a matching pattern decides."""
    for patterns in reversed(ignores):
        verdict = patterns.verdict(path, is_folder)
        if verdict is not None:
            return verdict
    return False


def _walk(
    root: Path, is_wanted: Callable[[str], bool], excludes: list[_Patterns], skip: str | None, for_data: bool = False
) -> Iterator[Found]:
    pending = [(root, [] if for_data else _inherited_ignores(Path(os.path.abspath(root))))]
    while pending:
        folder, ignores = pending.pop()
        absolute = os.path.abspath(folder)
        try:
            with os.scandir(absolute) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            yield Found(folder, f"cannot be listed: {error.strerror}")
            continue
        names = {entry.name for entry in entries}
        if folder != root and names & _ENVIRONMENT_MARKS:
            continue
        if ".gitignore" in names and not for_data:
            ignores = ignores + _read_ignores(Path(absolute), ".gitignore")
        subfolders = []
        for entry in entries:
            # In code, links to folders are not followed: they lead to data sets, or out of the project.
            is_folder = entry.is_dir(follow_symlinks=for_data)
            if is_folder and entry.is_symlink() and _leads_back(folder / entry.name):
                continue
            wanted = entry.name not in _TOOL_FOLDERS if is_folder else is_wanted(entry.name)
            if not wanted or (skip and is_folder and os.path.realpath(entry.path) == skip):
                continue
            if _is_ignored(ignores, entry.path, is_folder) or _is_excluded(excludes, entry.path, is_folder):
                continue
            if is_folder:
                subfolders.append((folder / entry.name, ignores))
            else:
                yield Found(folder / entry.name)
        pending += reversed(subfolders)


def _leads_back(link: Path) -> bool:
    target = os.path.realpath(link)
    return any(Path(os.path.realpath(parent)).is_relative_to(target) for parent in link.parents)


def _is_source_name(name: str) -> bool:
    # macOS leaves "._name.py" files of metadata in archives.
    return name.lower().endswith(SUFFIXES) and not name.startswith("._")


def _inherited_ignores(folder: Path) -> list[_Patterns]:
    """The git patterns from the folders above this one. There are none if they ignore this folder itself."""
    chain = [folder, *folder.parents]
    top = next((parent for parent in chain if os.path.exists(parent / ".git")), None)
    if top is None:
        return []
    ignores = _read_ignores(top, ".git/info/exclude")
    for parent in reversed(folder.parents):
        if parent.is_relative_to(top):
            ignores += _read_ignores(parent, ".gitignore")
    if folder != top and _is_ignored(ignores, str(folder), is_folder=True):
        return []
    return ignores


def _read_ignores(folder: Path, name: str) -> list[_Patterns]:
    try:
        lines = decode_text((folder / name).read_bytes()).splitlines()
    except (OSError, NpumigrateError):
        return []
    try:
        spec = _compiled(lines)
    except ValueError:
        # Git skips a malformed pattern, such as a Windows path that ends in a backslash.
        spec = _compiled(line for line in lines if _is_pattern(line))
    return [_Patterns(str(folder), spec)]


def _is_pattern(line: str) -> bool:
    try:
        _compiled([line])
    except ValueError:
        return False
    return True
