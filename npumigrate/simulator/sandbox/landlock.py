"""Asks Linux to refuse every write by this process and its children outside some folders.

https://docs.kernel.org/userspace-api/landlock.html
"""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from typing import Sequence

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38
# WRITE_FILE, then every right from REMOVE_DIR to REFER.
_WRITES = 1 << 1 | sum(1 << bit for bit in range(4, 14))
_TRUNCATE = 1 << 14


def confine_writes(folders: Sequence[str]) -> None:
    """Does nothing before Linux 5.19, where it would forbid renaming too, or on another system."""
    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)

    def call(*arguments: int | bytes | None) -> int:
        return int(libc.syscall(*(ctypes.c_long(item) if isinstance(item, int) else item for item in arguments)))

    version = call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    if version < 2:
        return
    rights = _WRITES
    if version > 2:
        rights |= _TRUNCATE
    ruleset = call(_CREATE_RULESET, struct.pack("=Q", rights), 8, 0)
    if ruleset < 0:
        return
    for folder in filter(os.path.isdir, folders):
        descriptor = os.open(folder, os.O_RDONLY)
        call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
