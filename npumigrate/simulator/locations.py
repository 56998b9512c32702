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
from npumigrate.simulator.downloads import failed_download

Location = Tuple[str, int]

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_SIMULATOR = os.path.dirname(__file__) + os.sep
# Files of the simulator whose ops have no counterpart in the script.
_MAKERS_OF_OPS = (
    "collectives.py",
    "hccl_ops.py",
    "npu_ops.py",
    "npu_unary_ops.py",
    "npu_loss_scale_manager.py",
    "npu_loss_scale_optimizer.py",
)
# The name of every op that a probe adds has this in it.
PROBE_MARK = "npumigrate_"
# The name of the op that stands in for a collective.
COLLECTIVE_MARK = "HcomStandIn"


def stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def calling_frame() -> FrameType:
    """The innermost frame outside `random` and the simulator, or the outermost one if there is none."""
    for frame in stack():
        name = str(frame.f_globals.get("__name__"))
        if name != "random" and not name.startswith("npumigrate."):
            break
    return frame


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
        download=failed_download(error),
        where=frames[-1] if frames else None,
    )


def origin(op: Any) -> Location | None:
    """Where the user made the op or, for a gradient op, the op that it differentiates."""
    return maker(op)[0]


def made_by_simulator(op: Any) -> bool:
    """True for the ops that a stand-in or a probe makes itself, and not on behalf of the script."""
    return PROBE_MARK in op.name or maker(op)[1]


def maker(op: Any) -> tuple[Location | None, bool]:
    """Return the op's origin, and whether a stand-in made it in place of an op that a device has."""
    # A custom gradient of the script's own op may call a collective.
    if COLLECTIVE_MARK in op.name.rpartition("/")[2] and forward(op) is not op:
        return origin(forward(op)), True
    op = forward(op)
    if not hasattr(op, "_npumigrate_maker"):
        op._npumigrate_maker = _find_maker(op)
    found: tuple[Location | None, bool] = op._npumigrate_maker
    return found


def _find_maker(op: Any) -> tuple[Location | None, bool]:
    where = None
    roles = []
    for frame in frames_of(op):
        file = frame.filename
        role = _role(file)
        if role == "user":
            where = os.path.abspath(file), frame.lineno
            break
        if role:
            roles.append(role)
    # Every op passes through channels_first.py once. Those that it adds itself pass through it again.
    if roles.count("channels-first") > 1:
        return where, True
    # A stand-in may call the script's own optimizer, whose ops are the script's.
    callers = [role for role in roles if role != "channels-first"]
    return where, callers[:1] == ["stand-in"]


@functools.lru_cache(maxsize=None)
def _role(file: str) -> str | None:
    if is_users(file):
        return "user"
    name = os.path.basename(file)
    if not file.startswith(_SIMULATOR):
        return "optimizer" if name.startswith(("optimizer", "gradients")) else None
    if name == "channels_first.py":
        return "channels-first"
    return "stand-in" if name in _MAKERS_OF_OPS else None


def is_custom(op: Any) -> bool:
    """Whether the op comes from `tf.load_op_library`, which compiles the op's Python function from a string."""
    files = [frame.filename for frame in frames_of(op)]
    return any(inner.endswith("op_def_library.py") and outer == "<string>" for inner, outer in zip(files, files[1:]))


def forward(op: Any) -> Any:
    """Return the op that a gradient op differentiates, or any other op itself."""
    return getattr(op, "_original_op", None) or op


def frames_of(op: Any) -> Iterator[Any]:
    """The frames that made the op, innermost first. Each has a `filename` and a `lineno`."""
    # In TensorFlow 1, the public `traceback` checks the file of every frame on disk.
    frames = getattr(op, "_traceback", None) or op.traceback or ()
    return map(frames.__getitem__, reversed(range(len(frames))))


@functools.lru_cache(maxsize=None)
def is_users(file: str) -> bool:
    installed = "site-packages" in file or "dist-packages" in file or file.endswith(".pyx")
    return not (installed or file.startswith(("<", _STANDARD_LIBRARY, _SIMULATOR)))
