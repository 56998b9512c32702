"""The paths that graph ops open by themselves, sent to the overlay."""

from __future__ import annotations

import functools
from typing import Any

from npumigrate.simulator.graphs import Reach
from npumigrate.simulator.sandbox.redirection import Use, redirect

# For each op type: which input is the path, and its use.
_PATH_INPUTS = {
    **dict.fromkeys(("SaveV2", "SaveSlices", "Save"), (0, Use.SAVE)),
    **dict.fromkeys(("RestoreV2", "ReadFile", "TFRecordDataset", "TextLineDataset"), (0, Use.READ)),
    **dict.fromkeys(("FixedLengthRecordDataset", "FixedLengthRecordDatasetV2"), (0, Use.READ)),
    **dict.fromkeys(("CSVDataset", "ExperimentalCSVDataset", "MatchingFiles"), (0, Use.READ)),
    **dict.fromkeys(("CacheDataset", "CacheDatasetV2"), (1, Use.ENTRY)),
    "InitializeTableFromTextFileV2": (1, Use.READ),
    "CreateSummaryFileWriter": (1, Use.CHANGE),
    "WriteFile": (0, Use.REPLACE),
}


def redirect_constant(original: Any, graph: Any, op_type: str, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    """Around the making of an op: a path that is a constant of the graph is replaced."""
    position, use = _PATH_INPUTS.get(op_type, (0, None))
    paths = _constant(inputs[position]) if use else None
    if use and paths is not None:
        import numpy as np
        import tensorflow.compat.v1 as tf

        given = np.ravel(np.array(paths, dtype=object)).tolist()
        redirected = redirect(given, use)
        if redirected != given:
            with graph.as_default():
                replacement = tf.constant(redirected, shape=np.shape(paths), name="npumigrate_path")
            inputs = [*inputs[:position], replacement, *inputs[position + 1 :]]
    return original(graph, op_type, inputs, *args, **kwargs)


def _constant(tensor: Any) -> Any:
    from tensorflow.python.framework.tensor_util import constant_value

    op = getattr(tensor, "op", None)
    # A Saver's file name is a constant too, but is always fed.
    return constant_value(tensor) if op is not None and op.type == "Const" and "save" not in op.name else None


@functools.lru_cache(maxsize=256)
def checkpoint_use(reach: Reach) -> Use | None:
    """What a run does with the text that it is fed: that is how a Saver gets its path."""
    types = {op.type for op in reach.ops}
    if types & {"SaveV2", "SaveSlices", "Save"}:
        return Use.SAVE
    return Use.READ if types & {"RestoreV2", "RestoreSlice", "Restore"} else None
