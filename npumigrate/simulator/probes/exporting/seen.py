"""What the probe saw of a script. This module is loaded before TensorFlow is."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from npumigrate.simulator.graphs import Reach, attached

SPARSE_PARTS = ("indices", "values", "dense_shape")


@dataclass(frozen=True)
class Request:
    # The prefix of a TensorFlow checkpoint, or a Keras file.
    checkpoint: str
    # Where to write the frozen graph.
    target: str
    outputs: list[str]
    inputs: list[str]
    moving_averages: bool

    @property
    def is_h5(self) -> bool:
        return self.checkpoint.endswith(".h5")


@dataclass(frozen=True)
class SeenRun:
    training: bool
    # What was fed, and what came from tf.data or a queue, by tensor name.
    values: dict[str, Any]
    reach: Reach
    # The fetches whose values were not single numbers.
    fetched_arrays: list[Any]
    # The tensors whose last results the script feeds again, as a recurrent state, by the name of the fed tensor.
    fed_back: dict[str, Any]
    keras_model: Any


@dataclass(frozen=True)
class EstimatorCall:
    """The arguments of one call of a model_fn."""

    estimator: Any
    mode: str
    features: Any
    # The features and the labels, as `named_parts` names them.
    tensors: dict[str, Any]


@dataclass
class SeenGraph:
    graph: Any
    runs: list[SeenRun] = field(default_factory=list)
    estimator: EstimatorCall | None = None
    keras_models: list[Any] = field(default_factory=list)


def named_parts(structure: Any, name: str) -> dict[str, Any]:
    """The tensors in nested dicts and lists, with names such as `features/words/indices`."""
    if isinstance(structure, dict):
        items = list(structure.items())
    elif isinstance(structure, (list, tuple)):
        items = list(enumerate(structure))
    elif hasattr(structure, "dense_shape"):
        items = [(part, getattr(structure, part)) for part in SPARSE_PARTS]
    else:
        return {name: structure} if hasattr(structure, "op") else {}
    return {path: tensor for key, item in items for path, tensor in named_parts(item, f"{name}/{key}").items()}


def note_keys(structure: Any) -> None:
    """Remember the key of each tensor in a batch such as `({"mask": ...}, labels)`. It names the tensor's input."""
    for path, tensor in named_parts(structure, "").items():
        keys = [key for key in path.split("/") if key and not key.isdigit()]
        if keys:
            keys_in(tensor.graph)[tensor.name] = op_name("_".join(keys), "input")


def keys_in(graph: Any) -> dict[str, str]:
    return attached(graph, "input_keys", {})


def op_name(key: Any, otherwise: str) -> str:
    """The key, as far as TensorFlow allows it for a name."""
    text = "_".join(map(str, key)) if isinstance(key, tuple) else str(key)
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", text).strip("_.-") or otherwise
