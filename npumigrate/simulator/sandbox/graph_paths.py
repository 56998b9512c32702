"""The paths that graph ops open by themselves, sent to the overlay."""

from __future__ import annotations

import functools
from typing import Any

from npumigrate.simulator.graphs import Reach
from npumigrate.simulator.sandbox.redirection import PathUse, redirect

# For each op type: which input is the path, and its use.
_PATH_INPUTS = {
    **dict.fromkeys(("SaveV2", "SaveSlices", "Save"), (0, PathUse.SAVE)),
    **dict.fromkeys(("RestoreV2", "ReadFile", "TFRecordDataset", "TextLineDataset"), (0, PathUse.READ)),
    **dict.fromkeys(("FixedLengthRecordDataset", "FixedLengthRecordDatasetV2"), (0, PathUse.READ)),
    **dict.fromkeys(("CSVDataset", "ExperimentalCSVDataset", "MatchingFiles"), (0, PathUse.READ)),
    **dict.fromkeys(("CacheDataset", "CacheDatasetV2"), (1, PathUse.ENTRY)),
    "InitializeTableFromTextFileV2": (1, PathUse.READ),
    "CreateSummaryFileWriter": (1, PathUse.CHANGE),
    "WriteFile": (0, PathUse.REPLACE),
}


def redirect_constant(original: Any, graph: Any, op_type: str, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    """Wrap the creation of an op. If it opens a path that is a constant of the graph, give it the overlay's path."""
    if op_type in _PATH_INPUTS:
        position, use = _PATH_INPUTS[op_type]
        replacement = _redirected(graph, inputs[position], use)
        if replacement is not None:
            inputs = list(inputs)
            inputs[position] = replacement
    return original(graph, op_type, inputs, *args, **kwargs)


def _redirected(graph: Any, tensor: Any, use: PathUse) -> Any:
    """Return a new constant with the overlay's paths, or None if the tensor can stay."""
    import numpy as np
    import tensorflow.compat.v1 as tf

    paths = _constant(tensor)
    if paths is None:
        return None
    given = np.ravel(np.array(paths, dtype=object)).tolist()
    redirected = redirect(given, use)
    if redirected == given:
        return None
    with graph.as_default():
        return tf.constant(redirected, shape=np.shape(paths), name="npumigrate_path")


def _constant(tensor: Any) -> Any:
    from tensorflow.python.framework.tensor_util import MakeNdarray

    op = getattr(tensor, "op", None)
    # A Saver's file name is a constant too, but is always fed.
    if op is None or op.type != "Const" or "save" in op.name:
        return None
    # `constant_value` would forbid feeding the tensor, which tf.train.Checkpoint does.
    return MakeNdarray(op.get_attr("value"))


@functools.lru_cache(maxsize=256)
def checkpoint_use(reach: Reach) -> PathUse | None:
    """Return whether a run saves or restores a checkpoint. If so, the text that it is fed is the path."""
    types = {op.type for op in reach.ops}
    if types & {"SaveV2", "SaveSlices", "Save"}:
        return PathUse.SAVE
    return PathUse.READ if types & {"RestoreV2", "RestoreSlice", "Restore"} else None
