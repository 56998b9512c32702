"""Makes `import tensorflow` give the TensorFlow 1 API on TensorFlow 2, where 1.15 has no build."""

from __future__ import annotations

import collections
import collections.abc
import importlib
import importlib.util
import logging
import os
import sys
import time
import types
from importlib.machinery import ModuleSpec
from typing import Any

# Relative, so that the shim also loads where `npumigrate` cannot be imported.
from .modules import moved_modules, renamed_packages

# Scripts choose their code path by this, and the path that works here is TensorFlow 1's.
API_VERSION = "1.15.5"
_ABSENT = "is not in npumigrate's TensorFlow 1 shim for TensorFlow 2; it needs TensorFlow 1.15 (see --python)"
_INTERNAL_PACKAGES = ("_api", "compiler", "core", "dtensor", "lite", "python", "security", "tools", "tsl")


def install() -> None:
    """Load TensorFlow 2 and put the version 1 API in its place. Calling it again does nothing."""
    if isinstance(sys.modules.get("tensorflow"), _TensorFlow1):
        return
    keras = "tf_keras" if importlib.util.find_spec("tf_keras") else "keras"
    if keras == "tf_keras":
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
    real = importlib.import_module("tensorflow")
    # Estimator is written against version 2, so it has to see the real package.
    if importlib.util.find_spec("tensorflow_estimator"):
        importlib.import_module("tensorflow_estimator.python.estimator.api._v1.estimator")
    _disable_version_2(real)
    _restore_python_37_names()
    _restore_internal_names(real)
    facade = _facade(real)
    finder = _Finder(moved_modules(keras), renamed_packages(keras))
    _forget_version_2_modules(facade)
    sys.modules["tensorflow"] = facade
    sys.meta_path.insert(0, finder)
    _restore_standalone_keras(facade, keras)


class _TensorFlow1(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name in ("contrib", "python", "core"):
            return importlib.import_module(f"tensorflow.{name}")
        raise AttributeError(f"module 'tensorflow' has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        # In 1.15 this attribute is not the module that gets imported, which breaks
        # `import tensorflow.examples.tutorials.mnist.input_data as x`. Accepting that would hide a fault.
        if name == "examples":
            value = types.ModuleType("tensorflow_core.examples")
        super().__setattr__(name, value)


def _facade(real: Any) -> types.ModuleType:
    facade = _TensorFlow1("tensorflow")
    v1 = real.compat.v1
    vars(facade).update({name: value for name, value in vars(v1).items() if not name.startswith("_")})
    for name in ("__file__", "__path__", "__spec__", "__internal__", "__git_version__", "compat"):
        setattr(facade, name, getattr(real, name))
    vars(facade).update(__version__=API_VERSION, VERSION=API_VERSION)
    return facade


def _disable_version_2(real: Any) -> None:
    logging.disable(logging.WARNING)  # It calls itself deprecated, which the user can do nothing about.
    try:
        real.compat.v1.disable_v2_behavior()
    finally:
        logging.disable(logging.NOTSET)


def _forget_version_2_modules(facade: types.ModuleType) -> None:
    for name in list(sys.modules):
        package = name.split(".")[:2]
        public = package[0] == "tensorflow" and package[-1] in ("keras", "estimator", "train", "nn")
        # tensorflow.python.keras is a stale copy in version 2, with a session of its own.
        stale = f"{name}.".startswith("tensorflow.python.keras.")
        if stale or (public and hasattr(facade, package[-1])):
            del sys.modules[name]
    vars(sys.modules["tensorflow.python"]).pop("keras", None)


def _restore_python_37_names() -> None:
    for name in collections.abc.__all__:
        vars(collections).setdefault(name, getattr(collections.abc, name))
    vars(time).setdefault("clock", time.process_time)


def _restore_internal_names(real: Any) -> None:
    """Restore the internal names that tf-slim's batch norm and model_to_estimator look for."""
    vars(sys.modules["tensorflow.python.framework.ops"]).setdefault("Tensor", real.Tensor)
    for name in ("Assert", "case", "cond", "while_loop"):
        vars(sys.modules["tensorflow.python.ops.control_flow_ops"]).setdefault(name, getattr(real.compat.v1, name))
    # This module would import the layer from tf_keras, even where Keras 2 is the package `keras`.
    normalization = importlib.import_module("tensorflow.python.layers.normalization")
    vars(normalization).setdefault("BatchNormalization", real.compat.v1.layers.BatchNormalization)
    vars(real.compat.v1.keras.optimizers).setdefault("experimental", real.keras.optimizers.experimental)


def _restore_standalone_keras(facade: Any, package: str) -> None:
    keras = importlib.import_module(package)
    for name in ("get_session", "set_session"):
        setattr(keras.backend, name, getattr(facade.keras.backend, name))
    for name in ("Adadelta", "Adagrad", "Adam", "Adamax", "Nadam", "RMSprop", "SGD"):
        setattr(keras.optimizers, name, getattr(facade.keras.optimizers, name))


class _MovedModule(types.ModuleType):
    """Looks each name up in the places where this module's contents are now."""

    _sources: tuple[str, ...] = ()

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [key for source in self._sources for key in _public_names(source)]
        if name.startswith("__"):
            raise AttributeError(name)
        for source in self._sources:
            location, _, only = source.partition(":")
            if (not only or name in only.split()) and hasattr(_locate(location), name):
                setattr(self, name, getattr(_locate(location), name))
                return vars(self)[name]
        try:
            return importlib.import_module(f"{self.__name__}.{name}")
        except ImportError as error:
            raise AttributeError(str(error)) from None


def _public_names(source: str) -> list[str]:
    location, _, only = source.partition(":")
    return only.split() or [name for name in dir(_locate(location)) if not name.startswith("_")]


def _locate(dotted: str) -> Any:
    return importlib.import_module(dotted, __package__)


class _Finder:
    """Imports the modules of TensorFlow 1 that are elsewhere in version 2, or only attributes there."""

    def __init__(self, moved: dict[str, tuple[str, ...]], renamed: dict[str, str]) -> None:
        self._moved = moved
        self._renamed = renamed

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith(("tensorflow.", "keras.")):
            return None
        module = self._from_tables(name) or self._from_attribute(name)
        if module is not None:
            return ModuleSpec(name, _Ready(module))  # type: ignore[arg-type]
        if name.startswith("tensorflow.contrib."):
            raise ImportError(f"{name} {_ABSENT}")
        return None

    def _from_tables(self, name: str) -> types.ModuleType | None:
        if name in self._moved or any(known.startswith(f"{name}.") for known in self._moved if "contrib" in known):
            module = _MovedModule(name)
            module._sources = self._moved.get(name, ())
            module.__path__ = []
            module.__spec__ = ModuleSpec(name, None, is_package=True)
            return module
        for old, new in self._renamed.items():
            if name.startswith(f"{old}."):
                try:
                    return importlib.import_module(new + name[len(old) :])
                except ModuleNotFoundError:
                    continue
        return None

    def _from_attribute(self, name: str) -> types.ModuleType | None:
        parent_name, _, child = name.rpartition(".")
        parent = sys.modules[parent_name]
        if isinstance(parent, _MovedModule):
            places = [_locate(source) for source in parent._sources if ":" not in source]
        elif parent_name == "tensorflow":
            places = [types.SimpleNamespace(**vars(parent))]
        elif name.startswith("tensorflow.") and name.split(".")[1] not in _INTERNAL_PACKAGES:
            places = [parent]
        else:
            return None
        found = (getattr(place, child, None) for place in places)
        return next((module for module in found if isinstance(module, types.ModuleType)), None)


class _Ready:
    """A loader for a module that exists already, and must keep its own name and spec."""

    def __init__(self, module: types.ModuleType) -> None:
        self._module = module

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: types.ModuleType) -> None:
        sys.modules[placeholder.__name__] = self._module
