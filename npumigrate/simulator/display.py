"""Keeps a script from opening a window or waiting for a click, and records where it tried to."""

from __future__ import annotations

import functools
import os
from typing import Any

from npumigrate.simulator import plan
from npumigrate.simulator.locations import Location, caller
from npumigrate.simulator.patching import after_import, resolve, wrap

# For each module, the functions to skip, with what they return instead.
_SKIPPED: dict[str, dict[str, Any]] = {
    "matplotlib.pyplot": {"show": None, "pause": None},
    "matplotlib.figure": {"Figure.show": None, "Figure.ginput": (), "Figure.waitforbuttonpress": None},
    "PIL.Image": {"Image.show": None},
    "cv2": {
        **dict.fromkeys(("imshow", "namedWindow", "moveWindow", "resizeWindow", "startWindowThread")),
        **dict.fromkeys(("setWindowTitle", "setMouseCallback", "destroyWindow", "destroyAllWindows")),
        # No key was pressed.
        **dict.fromkeys(("waitKey", "waitKeyEx"), -1),
    },
}
_FILE_BACKENDS = ("agg", "cairo", "pdf", "pgf", "ps", "svg", "template")
_recorded: set[Location | None] = set()


def install() -> None:
    os.environ["MPLBACKEND"] = "Agg"
    after_import("pygame", _open_windows_in_memory)
    for module, functions in _SKIPPED.items():
        after_import(module, functools.partial(_skip_all, functions))
    after_import("matplotlib", lambda module: wrap(module, "use", _choose_backend))
    after_import("matplotlib.pyplot", lambda module: wrap(module, "switch_backend", _choose_backend))
    # In interactive mode Agg draws the whole figure again after every change, where a window would wait.
    after_import("matplotlib.pyplot", lambda module: wrap(module, "ion", lambda original: None))
    after_import("gym.core", lambda module: _wrap_environments(module.Env))
    after_import("gym.wrappers.monitor", lambda module: wrap(module.Monitor, "_video_enabled", _skip_video))


def _record(call: str) -> None:
    where = caller()
    if where not in _recorded:
        _recorded.add(where)
        plan.record("display", call=call, where=where)


def _skip_all(functions: dict[str, Any], module: Any) -> None:
    for dotted, result in functions.items():
        found = resolve(module, dotted)
        if found:
            wrap(*found, functools.partial(_skip, f"{module.__name__}.{dotted}", result))


def _skip(call: str, result: Any, *_: Any, **__: Any) -> Any:
    _record(call)
    return result


def _choose_backend(original: Any, *args: Any, **kwargs: Any) -> Any:
    """Keep Agg where the script asks for a backend with windows, such as TkAgg."""
    backend = args[0] if args else kwargs.get("backend") or kwargs.get("newbackend")
    if not isinstance(backend, str) or backend.lower() in _FILE_BACKENDS:
        return original(*args, **kwargs)
    _record(f"the matplotlib backend {backend}")
    return original("agg")


def _open_windows_in_memory(pygame: Any) -> None:
    """A game is drawn even if no one watches, because its pixels are the input of the net."""
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    chosen_by_the_script = "SDL_VIDEODRIVER" in os.environ
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")

    def set_mode(original: Any, size: Any = (0, 0), flags: int = 0, depth: int = 0, *rest: Any, **named: Any) -> Any:
        if not chosen_by_the_script:
            _record("pygame.display.set_mode")
        # A window in memory would have only 8 bits for a pixel.
        return original(size, flags, depth or 32, *rest, **named)

    wrap(pygame.display, "set_mode", set_mode)


def _wrap_environments(base: Any) -> None:
    """Each gym environment has a `render` of its own, so patch the classes as they are defined."""
    inherited = vars(base).get("__init_subclass__")

    def init_subclass(subclass: Any, **kwargs: Any) -> None:
        if inherited:
            inherited.__func__(subclass, **kwargs)
        else:
            super(base, subclass).__init_subclass__(**kwargs)
        if "render" in vars(subclass):
            wrap(subclass, "render", _render)

    # mypy wants a positional-only parameter here, which Python 3.7 does not have.
    base.__init_subclass__ = classmethod(init_subclass)  # type: ignore[arg-type]
    # In early versions the base class draws, through `_render`.
    wrap(base, "render", _render)
    for existing in base.__subclasses__():
        if "render" in vars(existing):
            wrap(existing, "render", _render)


def _skip_video(original: Any, monitor: Any) -> bool:
    """gym draws the frames of a video in a window."""
    if original(monitor):
        _record("The video of gym.wrappers.Monitor")
    return False


def _render(original: Any, environment: Any, *args: Any, **kwargs: Any) -> Any:
    mode = args[0] if args else kwargs.get("mode") or getattr(environment, "render_mode", None) or "human"
    if mode != "human" or kwargs.get("close"):
        return original(environment, *args, **kwargs)
    return _skip("gym.Env.render", None)
