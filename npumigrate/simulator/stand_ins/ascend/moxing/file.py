"""`mox.file` over a folder: obs://bucket/key is ROOT/bucket/key.

Where MoXing's behaviour is undocumented this does the least helpful thing, so that code which works here
does not depend on the answer.
"""

from __future__ import annotations

import collections
import glob as globbing
import logging
import os
import shutil
from typing import IO, Any, Iterator

from npumigrate.simulator import plan

_SCHEMES = ("obs://", "s3://")
_Stat = collections.namedtuple("_Stat", "length mtime_nsec is_directory")


# As in MoXing, these are not subclasses of OSError.
class MoxFileNotExistsException(Exception):
    pass


class MoxFileRespException(Exception):
    def __init__(self, resp: Any, message: str = "") -> None:
        super().__init__(message or resp)
        self.resp = resp


class MoxFileReadException(Exception):
    pass


class MoxFileNameDuplicateException(Exception):
    pass


def _in_obs(url: Any) -> bool:
    return os.fspath(url).startswith(_SCHEMES)  # type: ignore[no-any-return]


def _path(url: Any) -> str:
    text: str = os.fspath(url)
    if not _in_obs(text):
        return text
    if plan.current.obs_root is None:
        raise MoxFileRespException(403, f"{text}: no local folder stands in for OBS. Name one with --obs-root.")
    parts = text.partition("://")[2].split("/")
    if not parts[0] or ".." in parts:
        raise MoxFileRespException(400, f"{text}: not a bucket and key")
    return os.path.join(plan.current.obs_root, *parts)


def _writable(url: Any) -> str:
    path = _path(url)
    if _in_obs(url):  # OBS has no real folders, so a parent is never missing.
        os.makedirs(os.path.dirname(path), exist_ok=True)
    return path


def exists(url: str) -> bool:
    return os.path.exists(_path(url))


def is_directory(url: str) -> bool:
    return os.path.isdir(_path(url))


def list_directory(url: str, recursive: bool = False) -> list[str]:
    if not is_directory(url):
        raise MoxFileNotExistsException(f"{url} is not a folder")
    names = os.listdir(_path(url))
    if recursive:
        folders = [name for name in names if is_directory(_join(url, name))]
        names += [f"{name}/{inner}" for name in folders for inner in list_directory(_join(url, name), True)]
    return sorted(names, reverse=True)  # No order is promised.


def _join(url: Any, name: str) -> str:
    return f"{os.fspath(url).rstrip('/')}/{name}"


def make_dirs(url: str) -> None:
    os.makedirs(_path(url), exist_ok=True)


def mk_dir(url: str) -> None:
    os.mkdir(_path(url))


def remove(url: str, recursive: bool = False) -> None:
    if is_directory(url):
        if recursive:
            shutil.rmtree(_path(url))
    elif exists(url):
        os.remove(_path(url))


def rename(src_url: str, dst_url: str) -> None:
    shutil.move(_path(src_url), _writable(dst_url))


def copy(src_url: str, dst_url: str) -> None:
    if is_directory(src_url) or is_directory(dst_url):
        raise IsADirectoryError(f"mox.file.copy takes two file names, not a folder: {src_url}, {dst_url}")
    if not exists(src_url):
        raise MoxFileNotExistsException(f"{src_url} does not exist")
    _transfer(_path(src_url), _writable(dst_url))
    _record(src_url, dst_url, [""])


def copy_parallel(
    src_url: str,
    dst_url: str,
    file_list: list[str] | None = None,
    threads: int = 16,
    is_processing: bool = True,
    use_queue: bool = False,
) -> None:
    if os.path.isfile(_path(src_url)):
        raise NotADirectoryError(f"mox.file.copy_parallel takes a folder, not a file: {src_url}")
    if file_list is None:
        found = list_directory(src_url, recursive=True) if exists(src_url) else []
        file_list = [name for name in found if not is_directory(_join(src_url, name))]
    if not file_list:
        logging.warning("No files to copy from %s", src_url)
    for name in file_list:
        target = _path(_join(dst_url, name))
        os.makedirs(os.path.dirname(target), exist_ok=True)
        _transfer(_path(_join(src_url, name)), target)
    _record(src_url, dst_url, file_list)


# The sandbox of `verify` replaces this with a function that links big files.
_transfer = shutil.copyfile


def _record(source: Any, target: Any, files: list[str]) -> None:
    source, target = (url if _in_obs(url) else os.path.abspath(url) for url in (source, target))
    plan.record("copy", source=source, target=target, files=len(files))


def File(name: str, mode: str) -> IO[Any]:
    if "r" in mode and not exists(name):
        raise MoxFileNotExistsException(f"{name} does not exist")
    return open(_path(name) if "r" in mode else _writable(name), mode, encoding=None if "b" in mode else "utf-8")


def read(url: str, binary: bool = False) -> Any:
    with File(url, "rb" if binary else "r") as file:
        return file.read()


def write(url: str, content: Any, binary: bool = False) -> None:
    with File(url, "wb" if binary else "w") as file:
        file.write(content)


def append(url: str, content: Any, binary: bool = False) -> None:
    with File(url, "ab" if binary else "a") as file:
        file.write(content)


def _url(path: str, like: str) -> str:
    if not _in_obs(like):
        return path
    return like.partition("://")[0] + "://" + os.path.relpath(path, plan.current.obs_root).replace(os.sep, "/")


def glob(url: str) -> list[str]:
    return [_url(path, url) for path in globbing.glob(_path(url))]


def walk(url: str) -> Iterator[tuple[str, list[str], list[str]]]:
    for folder, folders, files in os.walk(_path(url)):
        yield _url(folder, url), folders, files


def stat(url: str) -> _Stat:
    if not exists(url):
        raise MoxFileNotExistsException(f"{url} does not exist")
    status = os.stat(_path(url))
    return _Stat(0 if is_directory(url) else status.st_size, status.st_mtime_ns, is_directory(url))


def get_size(url: str, recursive: bool = False) -> int:
    if recursive and is_directory(url):
        return sum(stat(_join(url, name)).length for name in list_directory(url, recursive=True))
    return int(stat(url).length)


def set_auth(*args: Any, **kwargs: Any) -> None:
    """A folder needs no keys."""


def shift(source: str, target: str) -> None:
    """Let `open` and the common `os` calls take OBS URLs. As in MoXing, TensorFlow's own do not."""
    import builtins

    from npumigrate.simulator.patching import wrap

    def translated(original: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        return original(_path(path) if isinstance(path, str) else path, *args, **kwargs)

    wrap(builtins, "open", translated)
    for name in ("stat", "listdir", "scandir", "makedirs", "mkdir", "remove"):
        wrap(os, name, translated)
