"""Follows a script's OBS copies: whether it read what it downloaded, and uploaded what it saved."""

from __future__ import annotations

import functools
import importlib
import os
import shutil
import threading
from typing import Any

from npumigrate.simulator import plan
from npumigrate.simulator.locations import caller
from npumigrate.simulator.patching import after_import, wrap
from npumigrate.simulator.probe import Probe
from npumigrate.simulator.sandbox import redirection
from npumigrate.simulator.sandbox.overlay import SMALL_FILE_BYTES, is_inside, link
from npumigrate.simulator.sandbox.redirection import PathUse, redirect

# Where real uploads go, below the URL that the script names: they must not replace a real checkpoint.
UPLOAD_FOLDER = "npumigrate-verify"
_MODEL_FILES = (".h5", ".hdf5", ".keras", ".pb")


def create(options: dict[str, Any]) -> Probe:
    probe = _Transfers(options["real_obs"], tuple(options["assumed"]))
    redirection.listeners.append(probe.note_use)
    after_import("moxing", probe.follow)
    _replay(options["replay"])
    if options["local_urls"]:
        wrap(shutil, "copyfile", functools.partial(_copy_locally, options["local_urls"]))
    return probe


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


def _copy_locally(folders: list[str], original: Any, src: Any, dst: Any, **kwargs: Any) -> Any:
    """Record a copy from or to --data_url or --train_url, which newer ModelArts sets to local folders."""
    if redirection.is_suspended():
        return original(src, dst, **kwargs)
    with redirection.suspended():
        source, target, *given = (redirection.overlay.view(os.fspath(path)) for path in (src, dst, *folders))
    if any(is_inside(source, folder) for folder in given):
        _link_if_big(source, target)
        plan.record("local-download", url=source, local=target)
        return dst
    result = original(src, dst, **kwargs)
    for url, folder in zip(folders, given):
        if is_inside(target, folder):
            plan.record("upload", url=url, local=source, filled=True)
    return result


def _in_obs(path: Any) -> bool:
    return "://" in os.fspath(path)


class _Transfers(Probe):
    def __init__(self, real_obs: bool, assumed: tuple[str, ...]) -> None:
        self._real_obs, self._assumed = real_obs, assumed
        self._copying = threading.local()
        self._read_folders: set[str] = set()
        self._unread: list[str] = []

    def note_use(self, use: PathUse, path: str) -> None:
        if getattr(self._copying, "now", False):
            return
        if use is PathUse.SAVE or (use is PathUse.REPLACE and path.endswith(_MODEL_FILES)):
            plan.record("save", path=path, temporary=not is_inside(path, redirection.overlay.root), where=caller())
        elif use in (PathUse.READ, PathUse.MATCH):
            if os.path.isfile(path):
                self._read_folders.add(os.path.dirname(path))
            for target in [target for target in self._unread if is_inside(path, target)]:
                self._unread.remove(target)
                plan.record("download-read", target=target)

    def follow(self, moxing: Any) -> None:
        if not self._real_obs:
            moxing.file._transfer = _link_if_big
            for name in ("exists", "is_directory"):
                wrap(moxing.file, name, lambda plain, url: self._is_assumed(url) or plain(url))
            wrap(moxing.file, "list_directory", self._list)
        for name in ("copy", "copy_parallel"):
            wrap(moxing.file, name, functools.partial(self._copy, name))

    def _is_assumed(self, url: Any) -> bool:
        """Whether the URL is assumed to hold what its local folder has already, because there is no --obs-root."""
        return not getattr(self._copying, "now", False) and os.fspath(url).startswith(self._assumed)

    def _list(self, original: Any, url: Any, *args: Any, **kwargs: Any) -> Any:
        return ["assumed"] if self._is_assumed(url) else original(url, *args, **kwargs)

    def _copy(self, function: str, original: Any, src_url: Any, dst_url: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(self._copying, "now", False) or _in_obs(src_url) == _in_obs(dst_url):
            return original(src_url, dst_url, *args, **kwargs)
        assumed = self._is_assumed(src_url)
        if self._real_obs and _in_obs(dst_url):
            dst_url = _in_upload_folder(dst_url, is_file=function == "copy")
        elif self._real_obs:
            dst_url = redirect(dst_url, PathUse.CHANGE)
        self._copying.now = True
        try:
            result = None if assumed else original(src_url, dst_url, *args, **kwargs)
            local, url = (dst_url, src_url) if _in_obs(src_url) else (src_url, dst_url)
            with redirection.suspended():
                local = redirection.overlay.view(os.fspath(local))
            facts = {"url": os.fspath(url), "local": local, "filled": _has_files(local), "where": caller()}
        finally:
            self._copying.now = False
        if _in_obs(dst_url):
            plan.record("upload", **facts)
        else:
            late = any(is_inside(folder, local) for folder in self._read_folders)
            self._unread.append(local)
            plan.record("download", function=function, assumed=assumed, after_reading=late, **facts)
        return result


def _in_upload_folder(url: str, is_file: bool) -> str:
    if is_file:
        folder, _, name = url.rpartition("/")
        return f"{folder}/{UPLOAD_FOLDER}/{name}"
    return f"{url.rstrip('/')}/{UPLOAD_FOLDER}/"


def _has_files(path: str) -> bool:
    return os.path.isfile(path) or any(files for _, _, files in os.walk(path))


def _link_if_big(source: str, target: str) -> None:
    overlay = redirection.overlay
    with redirection.suspended():
        real = os.path.realpath(overlay.for_reading(source))
        if os.path.getsize(real) <= SMALL_FILE_BYTES or is_inside(real, overlay.folder):
            shutil.copyfile(real, overlay.for_writing(target, keep=False))
            return
        entry = overlay.for_entry(target)
        if os.path.lexists(entry):
            os.remove(entry)
        link(real, entry)
