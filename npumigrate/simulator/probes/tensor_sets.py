"""Gives a set of tensors or variables the same order in both programs.

TensorFlow hashes them by their address. Keras adds up the losses of regularizers in the order of such a set, so one
more import would change the last bit of the loss.
"""

from __future__ import annotations

import zlib
from typing import Any

from npumigrate.simulator.patching import after_import


def install() -> None:
    after_import("tensorflow.python.framework.ops", lambda module: _hash_by_name(module.Tensor))
    after_import("tensorflow.python.ops.variables", lambda module: _hash_by_name(module.Variable))


def _hash_by_name(cls: Any) -> None:
    by_address = cls.__hash__

    def by_name(value: Any) -> int:
        try:
            kept: int = value._npumigrate_hash
        except AttributeError:
            address = by_address(value)  # It raises for a tensor that may not be hashed.
            # An eager tensor has no name, and neither has a variable that is still being made.
            name = getattr(value, "name", None)
            kept = value._npumigrate_hash = zlib.crc32(name.encode()) if name else address
        return kept

    cls.__hash__ = by_name
