"""Scopes that tag the ops made inside them."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from .npu_config import NpuExecutePlacement


def without_npu_compile_scope() -> Any:
    return _tagging("_without_npu_compile", b=True)


def keep_dtype_scope() -> Any:
    return _tagging("_keep_dtype", i=1)


def npu_variable_scope(placement: NpuExecutePlacement = NpuExecutePlacement.ALL) -> Any:
    return _tagging("_variable_placement", s=placement.value.encode())


def _tagging(name: str, **value: Any) -> Any:
    return tf.get_default_graph()._attr_scope({name: tf.AttrValue(**value)})
