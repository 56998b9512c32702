"""The files and folders on this computer that a script's arguments name, and where the job has them."""

from __future__ import annotations

import glob
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

# The boot file puts the job's code folder in its place.
CODE_FOLDER = "<npumigrate-code>"
_FROM_OUTSIDE = "npumigrate_files"
# A user who names these means the job's own disk.
JOBS_OWN_FOLDERS = ("/cache/", "/home/ma-user/")


class NamedPath(NamedTuple):
    position: int  # of its word among the arguments
    option: str | None
    text: str
    path: Path
    files: list[Path]  # one file, the files of a checkpoint, or those that a pattern matches


def named_paths(words: Sequence[str], cwd: Path, folder_options: Collection[str]) -> Iterator[NamedPath]:
    """Each argument that names files, and each value of the options that say where the staged folders are."""
    for position, word in enumerate(words):
        option, text = None, word
        if word.startswith("-"):
            option, _, text = word.partition("=")
        elif position and words[position - 1].startswith("-") and "=" not in words[position - 1]:
            option = words[position - 1]
        if not text or "://" in text or f"{text}/".startswith(JOBS_OWN_FOLDERS):
            continue
        path = Path(os.path.normpath(cwd / os.path.expanduser(text)))
        files = _files_named(path)
        if files or option in folder_options:
            yield NamedPath(position, option, text, path, files)


def _files_named(path: Path) -> list[Path]:
    if os.path.isfile(path):
        return [path]
    if os.path.isfile(f"{path}.index"):
        pattern = f"{glob.escape(path.name)}.*"
    elif "*" in path.name and path.suffix:
        pattern = path.name
    else:
        return []
    found = map(Path, glob.glob(os.path.join(glob.escape(str(path.parent)), pattern)))
    return sorted(file for file in found if file.is_file())


def name_in_code(path: Path, root: Path) -> str:
    """A job can neither read nor make /home/me/data or D:\\data, so such a path moves into its code folder."""
    if path.is_relative_to(root):
        return path.relative_to(root).as_posix()
    drive = "".join(filter(str.isalnum, path.drive))
    return "/".join(filter(None, (_FROM_OUTSIDE, drive, *path.parts[1:])))


def with_job_paths(words: Sequence[str], named: Sequence[NamedPath], root: Path) -> list[str]:
    result = list(words)
    for item in named:
        text = item.text.replace(os.sep, "/")
        if text.startswith("~") or os.path.isabs(item.text) or not item.path.is_relative_to(root):
            ending = "/" if text.endswith("/") else ""
            text = f"{CODE_FOLDER}/{name_in_code(item.path, root)}{ending}"
        result[item.position] = words[item.position].removesuffix(item.text) + text
    return result
