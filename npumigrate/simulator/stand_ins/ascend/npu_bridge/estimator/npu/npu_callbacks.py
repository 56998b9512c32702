"""The Keras callback that broadcasts rank 0's variables before the first batch."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npumigrate.simulator.ranks import collectives

from ..._shared import keras_backend
from . import util


class NPUBroadcastGlobalVariablesCallback(tf.keras.callbacks.Callback):
    def __init__(self, root_rank: int) -> None:
        super().__init__()
        self.root_rank = root_rank
        self.broadcast_done = False

    def on_batch_begin(self, batch: int, logs: Any = None) -> None:
        if not self.broadcast_done and int(util.get_ranksize()) > 1:
            # Only what tf.keras tracks: as on a device, standalone Keras 2.2's variables are missed.
            tracked = keras_backend._GRAPH_VARIABLES.get(keras_backend.get_graph(), ())
            ready = [variable for variable in tracked if getattr(variable, "_keras_initialized", False)]
            ready.sort(key=lambda variable: variable.name)
            keras_backend.get_session().run(collectives.broadcast_variables(ready, self.root_rank))
        self.broadcast_done = True
