"""Which line of the user's code is behind a call or an op."""

from __future__ import annotations

import functools
import itertools
import os
import sys
import traceback
from types import FrameType
from typing import Any, Iterable, Iterator, Tuple

from npumigrate.simulator import plan

Location = Tuple[str, int]

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_SIMULATOR = os.path.dirname(__file__) + os.sep
# Files of the simulator whose ops have no counterpart in the script.
_MAKERS_OF_OPS = ("collectives.py", "npu_ops.py", "npu_loss_scale_optimizer.py")


def stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def user_frames(frames: Iterable[Location]) -> list[Location]:
    return [(os.path.abspath(file), line) for file, line in frames if is_users(file)]


def user_stack() -> list[Location]:
    """The user's lines that are running now, innermost first."""
    return user_frames((frame.f_code.co_filename, frame.f_lineno) for frame in stack())


def keras_frames() -> list[FrameType]:
    """Return the running Keras frames that the user's innermost line has called, innermost first."""
    frames = itertools.takewhile(lambda frame: not is_users(frame.f_code.co_filename), stack())
    return [frame for frame in frames if "keras" in frame.f_globals.get("__name__", "").split(".")]


def caller() -> Location | None:
    return next(iter(user_stack()), None)


def record_error(error: BaseException) -> None:
    """Record the exception that ends this process, with the user's innermost line."""
    frames = user_frames((frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__))
    plan.record(
        "error",
        type=type(error).__name__,
        message=str(getattr(error, "message", None) or error),
        missing_module=error.name if isinstance(error, ModuleNotFoundError) else None,
        where=frames[-1] if frames else None,
    )


def origin(op: Any) -> Location | None:
    """Where the user made the op or, for a gradient op, the op that it differentiates."""
    frames = user_frames(frames_of(forward(op)))
    return frames[-1] if frames else None


def forward(op: Any) -> Any:
    """Return the op that a gradient op differentiates, or any other op itself."""
    return getattr(op, "_original_op", None) or op


def frames_of(op: Any) -> list[Location]:
    """The stack that made the op, outermost first."""
    return [(frame[0], frame[1]) for frame in op.traceback or ()]


def made_by_simulator(op: Any) -> bool:
    """True for the ops that a stand-in or a probe makes itself, and not on behalf of the script."""
    if "npumigrate_" in op.name:
        return True
    for file, _ in reversed(frames_of(op)):
        if is_users(file):
            return False
        if file.startswith(_SIMULATOR) and os.path.basename(file) in _MAKERS_OF_OPS:
            return True
    return False


@functools.lru_cache(maxsize=None)
def is_users(file: str) -> bool:
    installed = "site-packages" in file or "dist-packages" in file or file.endswith(".pyx")
    return not (installed or file.startswith(("<", _STANDARD_LIBRARY, _SIMULATOR)))
