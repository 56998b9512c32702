"""A private, copy-on-write view of the whole file system, made of folders and links.

The view of /a/b is ROOT/fs/a/b. It starts as one link to the real root. Before a write, each link on
the way is replaced by a folder of links, so the real files stay as they are and none is copied for nothing.
"""

from __future__ import annotations

import collections
import contextlib
import os
import re
import shutil
import stat
import sys
import tempfile
import time
from typing import Iterator

_DEVICES = ("/dev", "/proc", "/sys")
_LEFT_LINKED = (".git", ".hg", ".svn", "__pycache__", "node_modules", "site-packages")
_TREE_ENTRIES = 2000
_TREE_BYTES = 32_000_000
SMALL_FILE_BYTES = 1_000_000
_MOST_HOPS = 40
_REPARSE_POINT = 0x400
_POSIX_ANCHOR = "fs"


def is_inside(path: str, folder: str) -> bool:
    path, folder = os.path.normcase(path), os.path.normcase(folder)
    return path == folder or path.startswith(os.path.join(folder, ""))


def link(source: str, target: str) -> None:
    try:
        os.symlink(source, target, os.path.isdir(source))
    except OSError:
        if sys.platform != "win32":
            raise
        _link_without_privilege(source, target)


def _link_without_privilege(source: str, target: str) -> None:
    """Windows keeps symbolic links for administrators and developer mode."""
    with contextlib.suppress(OSError):  # Such as the system's own files, which no script needs.
        if os.path.isdir(source):
            sys.modules["_winapi"].CreateJunction(source, target)
            return
        try:
            os.link(source, target)
        except OSError:
            if os.path.getsize(source) < _TREE_BYTES:
                shutil.copy2(source, target)


def is_link(path: str) -> bool:
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return False
    if stat.S_ISREG(status.st_mode):
        return status.st_nlink > 1
    return stat.S_ISLNK(status.st_mode) or bool(getattr(status, "st_file_attributes", 0) & _REPARSE_POINT)


class Overlay:
    def __init__(self, folder: str) -> None:
        """Everything in `folder` belongs to one run, and only ROOT in it is a view."""
        self.folder = folder
        self.root = os.path.join(folder, "view")

    def view(self, path: str) -> str:
        path = os.path.abspath(path)
        if is_inside(path, self.folder) or any(is_inside(path, device) for device in _DEVICES):
            return path
        drive, rest = os.path.splitdrive(path)
        anchor = os.path.join(self.root, drive.replace(":", "").replace("\\", "+") or _POSIX_ANCHOR)
        if not os.path.lexists(anchor):
            os.makedirs(self.root, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                link(drive + os.sep, anchor)
        return os.path.normpath(anchor + rest)

    def real_names(self, text: str) -> str:
        """Turn each path of the view in this text into the path that it stands for."""
        if os.name != "nt":
            return text.replace(os.path.join(self.root, _POSIX_ANCHOR), "")
        return re.sub(re.escape(self.root) + r"\\(\w)(?=\\)", r"\1:", text)

    def for_reading(self, path: str) -> str:
        """The view where the run may have changed something, else the path as it is."""
        view = self.view(path)
        untouched = self._follow(view)[1] and not is_inside(os.path.abspath(path), self.root)
        return path if untouched else view

    def for_entry(self, path: str) -> str:
        """Ready for making, renaming or removing an entry of this name."""
        view = self.view(path)
        return os.path.join(self.for_writing(os.path.dirname(view)), os.path.basename(view))

    def for_writing(self, path: str, keep: bool = True) -> str:
        """Ready for writing to this file, or into this folder. Without `keep`, the old content is not needed."""
        view, shared = self._follow(self.view(path))
        while shared and not _is_special(shared):
            with self.lock("unshare"):
                self._unshare(shared, keep or shared != view)
            view, shared = self._follow(view)
        return view

    def for_removing_tree(self, path: str) -> str:
        """Empty the folder here, because TensorFlow's own removal would follow the links in it."""
        view = self.for_entry(path)
        if os.path.isdir(view):
            _unlink(view) if is_link(view) else shutil.rmtree(view)
            os.mkdir(view)
        return view

    def copy_small_files(self, folder: str) -> None:
        """Make the top of a tree private, for writers that the sandbox cannot see. Datasets stay linked."""
        top = self.for_writing(folder)
        if not is_inside(top, self.root):
            return
        pending, entries_left, bytes_left = collections.deque([top]), _TREE_ENTRIES, _TREE_BYTES
        while pending:
            parent = pending.popleft()
            for name in sorted(_listing(parent)):
                path = os.path.join(parent, name)
                if os.path.isfile(path):
                    size = os.path.getsize(path)
                    if size <= min(bytes_left, SMALL_FILE_BYTES) and self._is_plain_link(path):
                        bytes_left -= size
                        real = os.path.realpath(path)
                        os.unlink(path)
                        shutil.copy2(real, path)
                elif os.path.isdir(path) and name not in _LEFT_LINKED and not name.startswith("npumigrate-"):
                    count = len(_listing(path)) + 1
                    if count <= entries_left and not self.alias_target(path):
                        entries_left -= count
                        pending.append(self.for_writing(path))

    def _is_plain_link(self, path: str) -> bool:
        return os.path.islink(path) and not self.alias_target(path) and os.access(path, os.R_OK)

    @contextlib.contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """The ranks of a job share one view."""
        path = os.path.join(self.folder, name + ".lock")
        while True:
            with contextlib.suppress(FileExistsError):
                os.mkdir(path)
                break
            time.sleep(0.002)
        try:
            yield
        finally:
            os.rmdir(path)

    def alias_target(self, path: str) -> str | None:
        """Where a link of the user's or the script's leads. None for the links that share a real file."""
        try:
            target = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
        except (OSError, ValueError):
            return None
        return target if is_inside(target, self.folder) else None

    def _follow(self, view: str, hops: int = _MOST_HOPS) -> tuple[str, str | None]:
        """The path with its aliases resolved, and the first part of it that is still shared."""
        path = self.root
        for part in view[len(path) + 1 :].split(os.sep) if is_inside(view, self.root) else ():
            path = os.path.join(path, part)
            if is_link(path):
                target = self.alias_target(path) if hops else None
                return self._follow(target + view[len(path) :], hops - 1) if target else (view, path)
        return view, None

    def _unshare(self, path: str, keep: bool) -> None:
        if not is_link(path):
            return
        draft = os.path.join(tempfile.mkdtemp(dir=self.folder), "draft")
        if os.path.isdir(path):
            source = os.path.realpath(path) if os.path.islink(path) else self.real_names(path)
            os.mkdir(draft)
            for name in _listing(path):
                entry = os.path.join(source, name)
                link(self.view(os.path.realpath(entry)) if os.path.islink(entry) else entry, os.path.join(draft, name))
            _unlink(path)
        elif not os.path.exists(path):
            _unlink(path)
        elif keep:
            shutil.copy2(path, draft)
        else:
            open(draft, "wb").close()
        if os.path.lexists(draft):
            os.replace(draft, path)
        os.rmdir(os.path.dirname(draft))


def _is_special(path: str) -> bool:
    return os.path.exists(path) and not (os.path.isdir(path) or os.path.isfile(path))


def _unlink(path: str) -> None:
    os.rmdir(path) if os.name == "nt" and os.path.isdir(path) else os.unlink(path)


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
