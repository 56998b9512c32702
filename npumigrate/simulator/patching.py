"""Patches modules as the script imports them, so that the order of its imports stays its own."""

from __future__ import annotations

import functools
import sys
from importlib.machinery import ModuleSpec
from types import BuiltinFunctionType, ModuleType
from typing import Any, Callable

# Standalone Keras, Keras from 2.13 on, and tf.keras in TensorFlow 1.
KERAS_PACKAGES = ("keras", "keras.src", "tensorflow.python.keras")

_waiting: dict[str, list[Callable[[Any], None]]] = {}


def after_import(name: str, callback: Callable[[Any], None]) -> None:
    if name in sys.modules:
        callback(sys.modules[name])
        return
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _waiting.setdefault(name, []).append(callback)


def resolve(module: Any, dotted: str) -> tuple[Any, str] | None:
    """The owner and last name of `Class.method` or `function`, if this version of the module has it."""
    *owners, name = dotted.split(".")
    owner = module
    for part in owners:
        owner = getattr(owner, part, None)
    return (owner, name) if owner is not None and hasattr(owner, name) else None


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Make `owner.name(...)` call `around(original, ...)`."""
    original = getattr(owner, name)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    # A built-in function that is stored on a class, as pathlib does with those of `os`, gets no `self`.
    binds = not isinstance(original, (BuiltinFunctionType, _Unbinding))
    replacement: Any = wrapper if binds else _Unbinding(around, original)
    setattr(owner, name, functools.update_wrapper(replacement, original))


class _Unbinding(functools.partial):  # type: ignore[type-arg]
    """A wrapper that, like a built-in function, never becomes a method and is pickled by its name."""

    def __reduce__(self) -> Any:
        return vars(self)["__name__"]


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        for finder in sys.meta_path:
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(name, path, target)
            if spec:
                if spec.loader:
                    wrap(spec.loader, "exec_module", _execute)
                return spec
        return None


def _execute(original: Callable[[ModuleType], None], module: ModuleType) -> None:
    name = module.__name__
    original(module)
    for callback in _waiting.pop(name, ()):
        callback(module)


_finder = _Finder()
