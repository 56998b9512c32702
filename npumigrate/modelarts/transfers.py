"""Copies many files to or from OBS: several at a time, and only those that differ."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from npumigrate.modelarts.files import Source, size_of
from npumigrate.terminal import console

if TYPE_CHECKING:
    from npumigrate.modelarts.storage import Storage, StoredObject

_THREADS = 8
_WORTH_A_COPY = 2**18  # in bytes
Item = TypeVar("Item")


class Folder(NamedTuple):
    """Files that go to one folder in OBS."""

    title: str
    url: str  # it ends in a slash
    files: Mapping[str, Source]
    may_replace: bool = True  # False for a folder that others may use


class Comparison(NamedTuple):
    changed: Folder  # the files that OBS lacks, or has in another version
    only_in_obs: list[str]
    kept: list[str]  # the files that OBS has in another version, which may not be replaced


class Fetched(NamedTuple):
    downloaded: int
    unchanged: int
    refused: list[str]  # names that would lead out of the folder, or that cannot be files there


def compare(storage: Storage, folder: Folder) -> Comparison:
    stored = {item.name: item for item in storage.objects(folder.url)}
    changed = {
        name: source
        for name, source in folder.files.items()
        if name not in stored or not stored[name].has_content_of(source)
    }
    kept = [] if folder.may_replace else [name for name in changed if name in stored]
    for name in kept:
        del changed[name]
    return Comparison(folder._replace(files=changed), sorted(stored.keys() - folder.files.keys()), kept)


def copy_unchanged(storage: Storage, code: Folder, versions_url: str) -> Folder:
    """Has OBS copy the large files that an earlier version of the code has too. Returns the rest."""
    rest = dict(code.files)
    if any(size_of(source) >= _WORTH_A_COPY for source in rest.values()):
        for item in storage.objects(versions_url):
            name = item.name.split("/", 2)[-1]  # below VERSION/PROJECT/
            if name in rest and item.size >= _WORTH_A_COPY and item.has_content_of(rest[name]):
                storage.copy(versions_url + item.name, code.url + name)
                del rest[name]
    return code._replace(files=rest)


def upload(storage: Storage, folders: Sequence[Folder]) -> None:
    sizes = {
        (folder.url + name, source): size_of(source) for folder in folders for name, source in folder.files.items()
    }
    _in_parallel("Uploading", sizes, lambda item, on_bytes: storage.upload(item[1], item[0], on_bytes))


def fetch(storage: Storage, url: str, folder: Path) -> Fetched:
    """Nothing is written outside the folder, whatever the objects are called and whatever links it holds."""
    root = Path(os.path.realpath(folder))
    stored = list(storage.objects(url))
    folder_names = {parent for item in stored for parent in Path(item.name).parents}
    refused, wanted = [], {}
    for item in stored:
        if Path(item.name) in folder_names or not _can_be_written(root, item.name):
            refused.append(item.name)
        elif not ((root / item.name).is_file() and item.has_content_of(root / item.name)):
            wanted[item] = item.size

    def download(item: StoredObject, on_bytes: Callable[[int], None]) -> None:
        target = root / item.name
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".npumigrate-{os.urandom(4).hex()}.part")
        try:
            storage.download(f"{url.rstrip('/')}/{item.name}", partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    _in_parallel("Downloading", wanted, download)
    return Fetched(len(wanted), len(stored) - len(wanted) - len(refused), refused)


def _can_be_written(root: Path, name: str) -> bool:
    parts = name.split("/")
    forbidden = r'[\x00-\x1f\\:*?"<>|]' if os.name == "nt" else r"[\x00-\x1f\\]"
    if re.search(forbidden, name) or any(part in ("", ".", "..") or len(os.fsencode(part)) > 255 for part in parts):
        return False
    target = root / name
    is_blocked = target.is_dir() or any(parent.is_file() for parent in target.parents)
    return not is_blocked and Path(os.path.realpath(target)).is_relative_to(root)


def _in_parallel(title: str, sizes: Mapping[Item, int], copy: Callable[[Item, Callable[[int], None]], None]) -> None:
    """`copy` is given a function to call with the bytes of its item that are done."""
    terminal = console(stderr=True)
    columns = (title, BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=terminal, transient=True, disable=not terminal.is_terminal) as progress:
        task = progress.add_task(title, total=sum(sizes.values()))

        def copy_one(item: Item) -> None:
            counted = 0

            def on_bytes(done: int) -> None:
                nonlocal counted
                if done > counted:  # the SDK's reports can come late
                    progress.advance(task, done - counted)
                    counted = done

            copy(item, on_bytes)
            on_bytes(sizes[item])

        # This pool's threads do not keep the process alive, so Ctrl-C ends it at once.
        with ThreadPool(_THREADS) as pool:
            for _ in pool.imap_unordered(copy_one, sizes):
                pass
