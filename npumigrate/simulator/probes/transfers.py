"""Records what a script reads, saves, downloads and uploads. verify/transfers.py describes the records."""

from __future__ import annotations

import contextlib
import functools
import glob
import importlib
import os
import shutil
import sys
import threading
import time
import zlib
from typing import Any, Iterator

from npumigrate.simulator import plan
from npumigrate.simulator.locations import caller, is_users, stack
from npumigrate.simulator.patching import after_import, wrap
from npumigrate.simulator.probe import Probe
from npumigrate.simulator.sandbox import redirection
from npumigrate.simulator.sandbox.overlay import SMALL_FILE_BYTES, is_inside, link
from npumigrate.simulator.sandbox.redirection import PathUse, redirect

# Where real uploads go, below the URL that the script names: they must not replace a real checkpoint.
UPLOAD_FOLDER = "npumigrate-verify"
# The names of the staging helper's own files and folders start with this.
SCRATCH_PREFIX = ".obs-staging-"
_MODEL_FILES = (".h5", ".hdf5", ".keras", ".pb")
# What any host has, and so is no input of the job.
_SYSTEM_FOLDERS = ("/etc/", "/proc/", "/sys/", "/usr/lib", "/usr/share/", "/usr/local/Ascend/")
# The function of the staging helper that lists every folder, to find the results.
_SEARCH_FOR_RESULTS = "files_in"
# A copy gets this old date, so that it is taken neither for a file of the user nor for a result.
_TIME_OF_COPIES = 1_000_000_000


def create(options: dict[str, Any]) -> Probe:
    probe = _Transfers(options["real_obs"], tuple(options["assumed"]), options["local_urls"])
    if options["watch"]:
        redirection.listeners.append(probe.note_use)
    after_import("moxing", probe.follow)
    _replay(options["replay"])
    if options["local_urls"]:
        wrap(shutil, "copyfile", probe.copy_locally)
    return probe


def content_key(path: str) -> str:
    """Return a text that is equal for two files with the same content."""
    checksum = 0
    with open(path, "rb") as file:
        for chunk in iter(lambda: file.read(1 << 20), b""):
            checksum = zlib.crc32(chunk, checksum)
        return f"{file.tell()} {checksum}"


def is_unchanged_copy(copy: str, original: str) -> bool:
    try:
        ours, theirs = os.stat(copy), os.stat(original)
    except OSError:
        return False
    return (ours.st_size, ours.st_mtime_ns) == (theirs.st_size, theirs.st_mtime_ns)


def _replay(downloads: list[list[str]]) -> None:
    """Give the original script the data that the migrated one got from OBS. Only the first process does it."""
    done = os.path.join(redirection.overlay.folder, "replayed")
    if not downloads:
        return
    with redirection.overlay.lock("replay"):
        if os.path.exists(done):
            return
        for function, url, target in downloads:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            if function == "local":
                _link_if_big(url, target)
            else:
                getattr(importlib.import_module("moxing").file, function)(url, target)
        os.makedirs(done, exist_ok=True)


class _Transfers(Probe):
    def __init__(self, real_obs: bool, assumed: tuple[str, ...], local_urls: list[str]) -> None:
        self._real_obs, self._assumed, self._local_urls = real_obs, assumed, local_urls
        self._thread = threading.local()
        # With the real OBS: where each upload really went.
        self._moved_uploads: dict[str, str] = {}
        self._read_paths: set[str] = set()
        self._read_folders: set[str] = set()

    @property
    def _is_copying(self) -> bool:
        return getattr(self._thread, "is_copying", False)

    @contextlib.contextmanager
    def _copying(self) -> Iterator[None]:
        self._thread.is_copying = True
        try:
            yield
        finally:
            self._thread.is_copying = False

    # Reading and saving

    def note_use(self, use: PathUse, path: str) -> None:
        if self._is_copying:
            return
        if use is PathUse.SAVE or (use is PathUse.REPLACE and path.endswith(_MODEL_FILES)):
            plan.record("save", path=path, temporary=not is_inside(path, redirection.overlay.root), where=caller())
        elif use in (PathUse.READ, PathUse.MATCH) and path not in self._read_paths and _may_be_input(path):
            for found in _paths_meant_by(path):
                self._note_read(found)

    def _note_read(self, path: str) -> None:
        is_file = os.path.isfile(path)
        if path in self._read_paths or not (is_file or _is_listed_by_script()):
            return
        self._read_paths.add(path)
        # Finding the line takes time, and a dataset has many files in one folder.
        folder = os.path.dirname(path) if is_file else None
        where = None if folder in self._read_folders else caller()
        if folder:
            self._read_folders.add(folder)
        is_users_file = is_file and self._is_users_file(path)
        plan.record("read", path=path, is_file=is_file, is_users=is_users_file, time=time.time(), where=where)

    def _is_users_file(self, path: str) -> bool:
        overlay = redirection.overlay
        source = os.path.realpath(path)
        if is_inside(source, overlay.folder):
            return is_inside(source, overlay.root) and is_unchanged_copy(source, overlay.real_names(source))
        # A big download is a link to its source.
        sources = filter(None, (plan.current.obs_root, *self._local_urls))
        return not any(is_inside(source, os.path.realpath(folder)) for folder in sources)

    # Copies

    def follow(self, moxing: Any) -> None:
        if not self._real_obs:
            moxing.file._transfer = _link_if_big
            for name in ("exists", "is_directory"):
                wrap(moxing.file, name, lambda plain, url: self._is_assumed(url) or plain(url))
            wrap(moxing.file, "list_directory", self._list)
        else:
            for name in ("exists", "remove"):
                if hasattr(moxing.file, name):
                    wrap(moxing.file, name, self._use_upload)
            if hasattr(moxing.file, "rename"):
                wrap(moxing.file, "rename", self._rename_upload)
        for name in ("copy", "copy_parallel"):
            wrap(moxing.file, name, functools.partial(self._copy, name))

    def _use_upload(self, original: Any, url: Any, *args: Any, **kwargs: Any) -> Any:
        return original(self._moved_uploads.get(url, url), *args, **kwargs)

    def _rename_upload(self, original: Any, src_url: Any, dst_url: Any) -> Any:
        if src_url in self._moved_uploads:
            self._moved_uploads[dst_url] = _in_upload_folder(dst_url, is_file=True)
            return original(self._moved_uploads.pop(src_url), self._moved_uploads[dst_url])
        return original(src_url, dst_url)

    def _is_assumed(self, url: Any) -> bool:
        """Whether the URL is assumed to hold what its local folder has already, because there is no --obs-root."""
        text = os.fspath(url)
        return not self._is_copying and text.startswith(self._assumed) and SCRATCH_PREFIX not in text

    def _list(self, original: Any, url: Any, *args: Any, **kwargs: Any) -> Any:
        return ["assumed"] if self._is_assumed(url) else original(url, *args, **kwargs)

    def _copy(self, function: str, original: Any, src_url: Any, dst_url: Any, *args: Any, **kwargs: Any) -> Any:
        if self._is_copying or _in_obs(src_url) == _in_obs(dst_url):
            return original(src_url, dst_url, *args, **kwargs)
        assumed = self._is_assumed(src_url)
        if self._real_obs and _in_obs(dst_url):
            self._moved_uploads[dst_url] = _in_upload_folder(dst_url, is_file=function == "copy")
            dst_url = self._moved_uploads[dst_url]
        elif self._real_obs:
            src_url = self._moved_uploads.get(src_url, src_url)
            dst_url = redirect(dst_url, PathUse.CHANGE)
        with self._copying():
            result = None if assumed else original(src_url, dst_url, *args, **kwargs)
        if _in_obs(dst_url):
            file_list = args[0] if args else kwargs.get("file_list")
            _record_upload(_view(src_url), os.fspath(dst_url), file_list if function == "copy_parallel" else None)
        else:
            self._record_download(function, os.fspath(src_url), _view(dst_url), assumed)
        return result

    def copy_locally(self, original: Any, src: Any, dst: Any, **kwargs: Any) -> Any:
        """Follow a copy from or to --data_url or --train_url, which newer ModelArts sets to local folders."""
        if redirection.is_suspended():
            return original(src, dst, **kwargs)
        source, target = _view(src), _view(dst)
        if any(is_inside(source, _view(folder)) for folder in self._local_urls):
            _link_if_big(source, target)
            self._record_download("local", source, target, assumed=False)
            return dst
        if not any(is_inside(target, _view(folder)) for folder in self._local_urls):
            return original(src, dst, **kwargs)
        with self._copying():
            result = original(src, dst, **kwargs)
        _record_upload(source, target)
        return result

    def _record_download(self, function: str, url: str, local: str, assumed: bool) -> None:
        with redirection.suspended():
            filled = os.path.isfile(local) or any(names for _, _, names in os.walk(local))
        self._read_paths.clear()
        facts = {"function": function, "assumed": assumed, "filled": filled, "time": time.time()}
        plan.record("download", url=url, local=local, where=caller(), **facts)


def _may_be_input(path: str) -> bool:
    real = redirection.overlay.real_names(path)
    is_installed = not is_users(real) or real.startswith((*_SYSTEM_FOLDERS, os.path.join(sys.prefix, "lib", "")))
    return not (is_installed or real.endswith((".py", ".pyc")))


def _paths_meant_by(path: str) -> list[str]:
    """A script may name a file or folder, a pattern, or the prefix of a checkpoint's files."""
    if os.path.isfile(path) or os.path.isdir(path):
        return [path]
    if os.path.exists(path + ".index"):
        return [path + ".index", *glob.glob(glob.escape(path) + ".data-*")]
    return glob.glob(path) if glob.has_magic(path) else []


def _is_listed_by_script() -> bool:
    functions = (frame.f_code.co_name for frame in stack() if is_users(frame.f_code.co_filename))
    return next(functions, None) != _SEARCH_FOR_RESULTS


def _in_obs(path: Any) -> bool:
    return "://" in os.fspath(path)


def _view(path: Any) -> str:
    with redirection.suspended():
        return redirection.overlay.view(os.fspath(path))


def _record_upload(local: str, url: str, file_list: list[str] | None = None) -> None:
    with redirection.suspended():
        if os.path.isfile(local):
            paths = [local]
        elif file_list is not None:
            paths = [os.path.join(local, name) for name in file_list]
        else:
            paths = [os.path.join(folder, name) for folder, _, names in os.walk(local) for name in names]
        written = [path for path in paths if is_inside(os.path.realpath(path), redirection.overlay.folder)]
        contents = {os.path.relpath(path, local): content_key(path) for path in written if os.path.isfile(path)}
    in_exit_handler = not threading.main_thread().is_alive()
    code = getattr(os._exit, "__code__", None)
    script_wraps_exit = code is not None and is_users(code.co_filename)
    plan.record(
        "upload", url=url, local=local, contents=contents, skipped_by_os_exit=in_exit_handler and not script_wraps_exit
    )


def _in_upload_folder(url: str, is_file: bool) -> str:
    if is_file:
        folder, _, name = url.rpartition("/")
        return f"{folder}/{UPLOAD_FOLDER}/{name}"
    return f"{url.rstrip('/')}/{UPLOAD_FOLDER}/"


def _link_if_big(source: str, target: str) -> None:
    overlay = redirection.overlay
    with redirection.suspended():
        real = os.path.realpath(overlay.for_reading(source))
        if os.path.getsize(real) <= SMALL_FILE_BYTES or is_inside(real, overlay.folder):
            copy = shutil.copyfile(real, overlay.for_writing(target, keep=False))
            os.utime(copy, (_TIME_OF_COPIES, _TIME_OF_COPIES))
            return
        entry = overlay.for_entry(target)
        if os.path.lexists(entry):
            os.remove(entry)
        link(real, entry)
