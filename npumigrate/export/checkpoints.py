"""Finds the checkpoint that the user means by a folder, a prefix, or one of its files."""

from __future__ import annotations

import codecs
import os
import re
from dataclasses import dataclass
from pathlib import Path

from npumigrate.errors import NpumigrateError
from npumigrate.terminal import listed

STATE_FILE = "checkpoint"
_PART = re.compile(r"(.*)(\.index|\.meta|\.data-\d{5}-of-(\d{5}))")
_NEWEST = re.compile(rb'^\W*model_checkpoint_path:\s*"(.*)"', re.MULTILINE)
_H5_START = b"\x89HDF\r\n\x1a\n"
# The last bytes of an index file, and of the single file that TensorFlow wrote before 0.12.
_TABLE_END = bytes.fromhex("57fb808b247547db")
_FORMS = "Name a TensorFlow checkpoint by its folder, its prefix or one of its files, or name a Keras .h5 file."


@dataclass(frozen=True)
class Checkpoint:
    # The prefix, or the one file.
    path: Path
    # Its files, by the ending that TensorFlow or Keras expects of each.
    files: dict[str, Path]


def find_checkpoint(given: Path) -> Checkpoint:
    if re.search(r"(^|[/\\])(obs|s3):[/\\]", str(given)):
        raise NpumigrateError("--checkpoint must be on this machine, and not in OBS. Download it first.")
    if given.is_dir():
        return _in_folder(given)
    if os.path.isfile(f"{given}.index"):
        return _with_prefix(given)
    if given.is_file():
        return _with_file(given)
    similar = [path.name for path in _prefixes_in(given.parent)] if given.parent.is_dir() else []
    if given.parent.is_dir() and any(_prefix_of(file) == given for file in given.parent.iterdir()):
        return _with_prefix(given)
    hint = f" The folder has {listed(similar)}." if similar else ""
    raise NpumigrateError(f"--checkpoint {given}: there is no such checkpoint.{hint}")


def _in_folder(folder: Path) -> Checkpoint:
    if (folder / "saved_model.pb").is_file():
        return _with_prefix(folder / "variables" / "variables")
    prefixes = _prefixes_in(folder)
    state = folder / STATE_FILE
    if state.is_file() and (found := _NEWEST.search(state.read_bytes())):
        # The state file has the path on the machine that trained, and writes other alphabets as escapes.
        newest = os.fsdecode(codecs.escape_decode(found[1])[0])
        prefix = folder / re.split(r"[/\\]", newest)[-1]
        if prefix in prefixes or prefix.is_file():
            return find_checkpoint(prefix)
    choices = prefixes or sorted(path for path in folder.iterdir() if path.suffix in (".h5", ".hdf5"))
    if not choices:
        raise NpumigrateError(f"--checkpoint {folder}: this folder has no checkpoint. {_FORMS}")
    if len(choices) > 1:
        names = listed([path.name for path in choices], most=5)
        raise NpumigrateError(f"--checkpoint {folder}: this folder has several checkpoints. Name one: {names}")
    return find_checkpoint(choices[0])


def _prefixes_in(folder: Path) -> list[Path]:
    return sorted(path.with_suffix("") for path in folder.iterdir() if path.suffix == ".index")


def _prefix_of(file: Path) -> Path | None:
    part = _PART.fullmatch(file.name)
    return file.parent / part[1] if part else None


def _with_file(file: Path) -> Checkpoint:
    if prefix := _prefix_of(file):
        return _with_prefix(prefix)
    start, end = _ends_of(file)
    if start.startswith(_H5_START):
        return Checkpoint(file, {".h5": file})
    if end == _TABLE_END:
        return Checkpoint(file, {"": file})
    if file.name in (STATE_FILE, "saved_model.pb"):
        return _in_folder(file.parent)
    raise NpumigrateError(f"--checkpoint {file}: this file is not a checkpoint. {_FORMS}")


def _with_prefix(prefix: Path) -> Checkpoint:
    index = Path(f"{prefix}.index")
    if not index.is_file():
        raise NpumigrateError(f"--checkpoint {prefix}: its file {index.name} is missing")
    if _ends_of(index)[1] != _TABLE_END:
        raise NpumigrateError(f"--checkpoint {prefix}: its file {index.name} is damaged, or was not copied whole")
    parts = [_PART.fullmatch(file.name) for file in prefix.parent.iterdir()]
    count = max((int(part[3]) for part in parts if part and part[3] and part[1] == prefix.name), default=1)
    endings = [".index", *(f".data-{number:05}-of-{count:05}" for number in range(count))]
    files = {ending: Path(f"{prefix}{ending}") for ending in endings}
    for file in files.values():
        if not file.is_file():
            raise NpumigrateError(f"--checkpoint {prefix}: its file {file.name} is missing")
        _ends_of(file)
    return Checkpoint(prefix, files)


def _ends_of(file: Path) -> tuple[bytes, bytes]:
    """Return the first and the last bytes. Raise an error for a file that only stands for the real one."""
    with file.open("rb") as opened:
        start = opened.read(64)
        opened.seek(max(0, file.stat().st_size - len(_TABLE_END)))
        end = opened.read()
    if start.startswith(b"version https://git-lfs"):
        raise NpumigrateError(f"{file} is a Git LFS pointer, and not the file itself. Run: git lfs pull")
    return start, end
