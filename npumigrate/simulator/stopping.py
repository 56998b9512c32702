"""Ends training after the last step. Where the kind of loop allows it, the rest of the script still runs."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from typing import NoReturn

from npumigrate.simulator import plan
from npumigrate.simulator.locations import stack, user_stack

# These loops take OutOfRangeError for the end of the data: they save, and the script goes on.
_MONITORED_LOOPS = ("monitored_session", "slim.learning")
_EXTERNAL_LOOP = "npumigrate.simulator.external_optimizers"
_THREAD_GRACE_SECONDS = 3
_MOST_REFUSALS = 5
_refusals = 0
_begun = False


class StepsDone(BaseException):
    """Ends the search of an optimizer outside the graph. See external_optimizers.py."""


def end_keras_fit() -> None:
    """Let a `fit` that is running end as after early stopping, with its validation and callbacks."""
    for frame in stack():
        if "keras" in frame.f_globals.get("__name__", "") and "callbacks" in frame.f_locals:
            model = getattr(frame.f_locals["callbacks"], "model", None) or frame.f_locals.get("model")
            if hasattr(model, "stop_training"):
                _record_stop(exits=False)
                model.stop_training = True  # type: ignore[union-attr]
                return


def has_begun() -> bool:
    """Whether the script has been asked to stop training."""
    return _begun


def _record_stop(exits: bool) -> None:
    global _begun
    _begun = True
    plan.record("stop", exits=exits, stack=user_stack())


def refuse_step() -> NoReturn:
    """Raise an exception in place of a training step that comes after the last one."""
    global _refusals
    _refusals += 1
    monitored = any(frame.f_globals.get("__name__", "").endswith(_MONITORED_LOOPS) for frame in stack())
    if monitored and _refusals == 1:
        from tensorflow.python.framework.errors_impl import OutOfRangeError

        _record_stop(exits=False)
        raise OutOfRangeError(None, None, "npumigrate: the steps asked for are done")
    external = any(frame.f_globals.get("__name__") == _EXTERNAL_LOOP for frame in stack())
    if external and _refusals == 1:
        _record_stop(exits=False)
        raise StepsDone
    if _refusals > _MOST_REFUSALS:  # A bare `except:` in the loop swallows the exit.
        _exit_now()
    exit_script()


def exit_script() -> NoReturn:
    _record_stop(exits=True)
    threading.Thread(target=_exit_if_threads_remain, daemon=True).start()
    raise SystemExit(0)


def _exit_if_threads_remain() -> None:
    """A loader thread that the rest of the script would have stopped keeps Python from exiting."""
    threading.main_thread().join()
    left = [thread for thread in threading.enumerate() if not thread.daemon and thread.is_alive()]
    time.sleep(_THREAD_GRACE_SECONDS)
    if any(thread.is_alive() for thread in left):
        _exit_now()


def _exit_now() -> NoReturn:
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
