"""Which line of the user's code is behind a call or an op."""

from __future__ import annotations

import functools
import os
import sys
from types import FrameType
from typing import Any, Iterable, Iterator, Tuple

Location = Tuple[str, int]

_NOT_THE_USERS = tuple(os.path.dirname(file) + os.sep for file in (os.__file__, __file__))


def stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def user_frames(frames: Iterable[Location]) -> list[Location]:
    return [(os.path.abspath(file), line) for file, line in frames if _is_users(file)]


def user_stack() -> list[Location]:
    """The user's lines that are running now, innermost first."""
    return user_frames((frame.f_code.co_filename, frame.f_lineno) for frame in stack())


def caller() -> Location | None:
    return next(iter(user_stack()), None)


def origin(op: Any) -> Location | None:
    """Where the user made the op or, for a gradient op, the op that it differentiates."""
    op = getattr(op, "_original_op", None) or op
    frames = user_frames((frame[0], frame[1]) for frame in op.traceback or ())
    return frames[-1] if frames else None


@functools.lru_cache(maxsize=None)
def _is_users(file: str) -> bool:
    installed = "site-packages" in file or "dist-packages" in file
    return not (installed or file.startswith(("<", *_NOT_THE_USERS)))
