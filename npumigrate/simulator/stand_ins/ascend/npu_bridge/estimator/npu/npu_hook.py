"""Session hooks."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npumigrate.simulator.ranks import collectives

from . import util


def broadcast_global_variables(root_rank: int) -> Any:
    """Broadcast only the trainable variables, as the real function does despite its name."""
    return collectives.broadcast_variables(tf.trainable_variables(), root_rank)


class NPUBroadcastGlobalVariablesHook(tf.train.SessionRunHook):
    def __init__(self, root_rank: Any = None, index: int | None = None) -> None:
        self._root_rank = root_rank
        self._several = util.get_ranksize().isdigit() and int(util.get_ranksize()) > 1

    def begin(self) -> None:
        if self._several:
            self._broadcast = broadcast_global_variables(self._root_rank)

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._several:
            session.run(self._broadcast)


class NPUCheckpointSaverHook(tf.train.CheckpointSaverHook):
    def __init__(
        self,
        checkpoint_dir: str,
        save_secs: int | None = None,
        save_steps: int | None = None,
        saver: Any = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Any = None,
        listeners: Any = None,
    ) -> None:
        super().__init__(checkpoint_dir, save_secs, save_steps, saver, checkpoint_basename, scaffold, listeners)


class NPUOutputTensorHook(tf.train.SessionRunHook):
    """Hands `output_fn` the values of these tensors, a list of dicts at a time."""

    def __init__(
        self, tensors: Any, dependencies: Any = None, output_fn: Any = None, output_every_n_steps: int = 0
    ) -> None:
        with tf.control_dependencies(tf.nest.flatten(dependencies) if dependencies is not None else []):
            self._tensors = {key: tf.identity(tensor) for key, tensor in (tensors or {}).items()}
        self._output_fn, self._every = output_fn, output_every_n_steps
        self._outputs: list[Any] = []

    def before_run(self, run_context: Any) -> Any:
        return tf.train.SessionRunArgs(self._tensors)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._outputs.append(run_values.results)
        if len(self._outputs) % self._every == 0:
            self.end(run_context.session)

    def end(self, session: Any) -> None:
        outputs, self._outputs = self._outputs, []
        if outputs:
            self._output_fn(outputs)


class SetIterationsVarHook(tf.train.SessionRunHook):
    """Sets the length of the device's loop."""

    def __init__(self, iterations_per_loop: int | None = None) -> None:
        self._iterations_per_loop = iterations_per_loop

    def begin(self) -> None:
        self._variables = util._loop_variables()

    def after_create_session(self, session: Any, coord: Any) -> None:
        util._load_loop_variables(session, self._variables, self._iterations_per_loop)


class TellMeStepOrLossHook(tf.train.SessionRunHook):
    """Tells the device's training acceleration how far the job is. A CPU has none to tell."""

    def __init__(self, step: Any = None, total_step: Any = None, loss: Any = None, final_loss: Any = None) -> None:
        self._progress = (step, total_step, loss, final_loss)
