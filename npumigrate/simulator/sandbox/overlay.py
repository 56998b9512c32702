"""A private, copy-on-write view of the whole file system, made of folders and links.

The view of /a/b is ROOT/fs/a/b. It starts as one link to the real root. Before a write, each link on
the way is replaced by a folder of links, so the real files stay as they are and
only those that change are copied.

A link that leads to a real file or folder is called shared. A link that the user or the script made is an alias:
it leads to another place in the view.
"""

from __future__ import annotations

import collections
import contextlib
import errno
import os
import re
import shutil
import stat
import sys
import tempfile
from typing import ContextManager

from npumigrate.simulator.sandbox.locking import file_lock

_DEVICES = ("/dev", "/proc", "/sys")
# This holds ordinary files. Users keep datasets and checkpoints there, because it is fast.
_SHARED_MEMORY = "/dev/shm"
_LEFT_LINKED = (".git", ".hg", ".svn", "__pycache__", "node_modules", "site-packages")
# How much `copy_small_files` copies in advance. The rest stays linked, and is copied when the script writes to it.
_TREE_ENTRIES = 2000
_TREE_BYTES = 32_000_000
SMALL_FILE_BYTES = 1_000_000
# No operating system follows this many links in one path.
_MOST_LINKS = 64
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
    """Use a junction, a hard link or a copy. Windows allows symbolic links only to administrators and developers."""
    with contextlib.suppress(OSError):  # Such as the system's own files, which no script needs.
        if os.path.isdir(source):
            sys.modules["_winapi"].CreateJunction(source, target)
            return
        try:
            os.link(source, target)
        except OSError:
            if os.path.getsize(source) < _TREE_BYTES:
                shutil.copy2(source, target)
            else:
                open(source, "rb").close()  # Say nothing about a file that the script could not read anyway.
                print(
                    f"npumigrate: the sandbox leaves out {source}: it cannot be linked, and is too big to copy.",
                    file=sys.stderr,
                )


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
        """`folder` is the scratch folder of one run. The view is its subfolder `root`."""
        self.folder = folder
        self.root = os.path.join(folder, "view")

    def view(self, path: str) -> str:
        """Return the path in the view that stands for this one. Devices and scratch files keep their paths."""
        path = os.path.abspath(path)
        if is_inside(path, self.folder) or _is_device(path):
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
        """Return the path in the view if the run may have changed it, and otherwise the path as it is."""
        view = self.view(path)
        try:
            _, shared = self._follow(view)
        except OSError:
            return view  # A loop of links. `lstat` works on it, and `open` raises the usual error.
        if shared and not is_inside(os.path.abspath(path), self.root):
            return path
        return view

    def for_entry(self, path: str) -> str:
        """Make the parent folder private, and return the path to create, rename or remove in it."""
        view = self.view(path)
        return os.path.join(self.for_writing(os.path.dirname(view)), os.path.basename(view))

    def for_writing(self, path: str, keep: bool = True) -> str:
        """Make this file or folder private, and return its path. Without `keep`, a file starts empty."""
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
            if is_link(view):
                _unlink(view)
            else:
                shutil.rmtree(view)
            os.mkdir(view)
        return view

    def copy_small_files(self, folder: str) -> None:
        """Make the top of a tree private, for writers that the sandbox cannot see. Datasets stay linked."""
        top = self.for_writing(folder)
        if not is_inside(top, self.root):
            return
        pending = collections.deque([top])
        entries_left, bytes_left = _TREE_ENTRIES, _TREE_BYTES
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

    def lock(self, name: str) -> ContextManager[None]:
        """Return a lock that works between processes, because the ranks of a job share one view."""
        return file_lock(os.path.join(self.folder, name + ".lock"))

    def alias_target(self, path: str) -> str | None:
        """Return where an alias leads, or None if the path is a shared link or no link."""
        try:
            target = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
        except (OSError, ValueError):
            return None
        return target if is_inside(target, self.folder) else None

    def _follow(self, view: str) -> tuple[str, str | None]:
        """Return the path with its aliases resolved, and the first part of it that is still shared, if any."""
        resolved = view
        for _ in range(_MOST_LINKS):
            first = self._first_link(resolved)
            if first is None:
                return resolved, None
            target = self.alias_target(first)
            if target is None:
                return resolved, first
            resolved = target + resolved[len(first) :]
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), self.real_names(view))

    def _first_link(self, view: str) -> str | None:
        if not is_inside(view, self.root):
            return None
        path = self.root
        for part in view[len(self.root) + 1 :].split(os.sep):
            path = os.path.join(path, part)
            if is_link(path):
                return path
        return None

    def _unshare(self, path: str, keep: bool) -> None:
        """Replace a shared link with a private file, or with a private folder of links."""
        if not is_link(path):
            return
        draft = os.path.join(tempfile.mkdtemp(dir=self.folder), "draft")
        if os.path.isdir(path):
            source = os.path.realpath(path) if os.path.islink(path) else self.real_names(path)
            os.mkdir(draft)
            for name in _listing(path):
                entry = os.path.join(source, name)
                if os.path.islink(entry):
                    entry = self.view(os.path.realpath(entry))
                link(entry, os.path.join(draft, name))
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


def _is_device(path: str) -> bool:
    return any(is_inside(path, folder) for folder in _DEVICES) and not is_inside(path, _SHARED_MEMORY)


def _is_special(path: str) -> bool:
    return os.path.exists(path) and not (os.path.isdir(path) or os.path.isfile(path))


def _unlink(path: str) -> None:
    if os.name == "nt" and os.path.isdir(path):
        os.rmdir(path)
    else:
        os.unlink(path)


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
