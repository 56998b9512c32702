"""Passes arrays between the ranks of a job, through files.

As on a device, the n-th exchange of a group on one rank pairs with the n-th on the others. So a hang
needs no timeout to be seen: either the two do not fit, or the other rank has ended.
"""

from __future__ import annotations

import collections
import os
import pickle
import threading
import time
from typing import Any, Counter, NoReturn, Sequence

from npumigrate.simulator import plan
from npumigrate.simulator.locations import Location

# Ranks that wait for a slow one should leave the cores to it.
_LONGEST_PAUSE_SECONDS = 0.05

_counts: Counter[str] = collections.Counter()
_lock = threading.Lock()


def rank() -> int:
    return int(os.environ.get("RANK_ID", "0").rpartition("-")[2])


def size() -> int:
    return int(os.environ.get("RANK_SIZE", "1"))


def ended_marker(folder: str, member: int) -> str:
    """npumigrate creates this file when that rank's process has ended."""
    return os.path.join(folder, f"ended-{member}")


def share(what: str, arrays: list[Any], members: Sequence[int], where: Location | None) -> list[list[Any]]:
    """Give these arrays to the members and return every member's. All must describe the exchange alike."""
    if len(members) == 1:
        return [arrays]
    folder = plan.current.exchange
    if folder is None:
        raise RuntimeError(f"RANK_SIZE is {size()}, but this is the only rank. Use npumigrate verify --ranks.")
    group = "_".join(map(str, members))
    with _lock:
        _counts[group] += 1
        number = _counts[group]
        prefix = os.path.join(folder, f"{group}-{number}-")
        with open(f"{prefix}{rank()}.part", "wb") as file:
            pickle.dump((what, arrays), file)
        os.replace(file.name, f"{prefix}{rank()}")
        shares = [_receive(folder, prefix, member, what, where) for member in members]
        if number > 1:  # Every member has come this far, so none still reads the one before.
            os.remove(os.path.join(folder, f"{group}-{number - 1}-{rank()}"))
    return shares


def _receive(folder: str, prefix: str, member: int, what: str, where: Location | None) -> list[Any]:
    path = f"{prefix}{member}"
    pause = 0.001
    while not os.path.exists(path):
        if os.path.exists(ended_marker(folder, member)) and not os.path.exists(path):
            _hang(f"rank {rank()} waits in {what}, but rank {member} has ended", member, where)
        time.sleep(pause)
        pause = min(1.2 * pause, _LONGEST_PAUSE_SECONDS)
    with open(path, "rb") as file:
        theirs, arrays = pickle.load(file)
    if theirs != what:
        _hang(f"rank {rank()} waits in {what}, while rank {member} waits in {theirs}", None, where)
    return list(arrays)


def _hang(reason: str, ended: int | None, where: Location | None) -> NoReturn:
    plan.record("hang", reason=reason, ended=ended, where=where)
    raise RuntimeError(f"The job would hang: {reason}.")
