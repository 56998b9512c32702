"""Folders that hold much else, and so are never uploaded whole."""

from __future__ import annotations

import posixpath
import re

_SHARED = (
    r"\.|\.\.(/\.\.)*"  # the working folder and those above it
    r"|~|(\w:)?/+(home|Users)/[^/]+|/home/ma-user/work"  # home folders
    r"|(\w:)?/*|/+(tmp|cache|home|root|mnt|media|opt|var|var/tmp|usr|Users)"  # the system's
)


def is_shared(path: str) -> bool:
    return bool(re.fullmatch(_SHARED, posixpath.normpath(path.replace("\\", "/"))))
