"""Small parts of `tf.contrib` that neither TensorFlow 2 nor tf-slim has, for the shim."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as tf2

Variable = tf2.Variable


class ModeKeys:
    TRAIN = "train"
    EVAL = "eval"
    INFER = "infer"


def batch_and_drop_remainder(batch_size: Any) -> Any:
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def embed_sequence(
    ids: Any,
    vocab_size: int,
    embed_dim: int,
    *,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> Any:
    with tf.variable_scope(scope, "EmbedSequence", reuse=reuse):
        table = tf.get_variable("embeddings", [vocab_size, embed_dim], None, initializer, regularizer, trainable)
        return tf.nn.embedding_lookup(table, ids)


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    *,
    name: str | None = None,
) -> Any:
    with tf.name_scope(name, "sequence_loss"):
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=targets, logits=logits) * weights
        axes = [axis for axis, wanted in enumerate((average_across_batch, average_across_timesteps)) if wanted]
        return tf.div_no_nan(tf.reduce_sum(losses, axes), tf.reduce_sum(weights, axes)) if axes else losses


def stack_bidirectional_dynamic_rnn(
    cells_fw: list[Any],
    cells_bw: list[Any],
    inputs: Any,
    initial_states_fw: list[Any] | None = None,
    initial_states_bw: list[Any] | None = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
    **options: Any,
) -> tuple[Any, ...]:
    final_states = []
    with tf.variable_scope(scope or "stack_bidirectional_rnn"):
        for layer, cells in enumerate(zip(cells_fw, cells_bw)):
            initial = [states[layer] if states else None for states in (initial_states_fw, initial_states_bw)]
            with tf.variable_scope(f"cell_{layer}"):
                outputs, states = tf.nn.bidirectional_dynamic_rnn(
                    *cells, inputs, sequence_length, *initial, dtype, **options
                )
            inputs = tf.concat(outputs, 2)
            final_states.append(states)
    return (inputs, *zip(*final_states))


class _Linear:
    """`concat(args) @ kernel + bias`, with its variables in the current scope."""

    def __init__(
        self,
        args: Any,
        output_size: int,
        build_bias: bool,
        bias_initializer: Any = None,
        kernel_initializer: Any = None,
    ) -> None:
        tensors = tf.nest.flatten(args)
        width, dtype = sum(int(tensor.shape[1]) for tensor in tensors), tensors[0].dtype
        self._kernel = tf.get_variable("kernel", [width, output_size], dtype, kernel_initializer)
        self._bias = None
        if build_bias:
            self._bias = tf.get_variable("bias", [output_size], dtype, bias_initializer or tf.zeros_initializer())

    def __call__(self, args: Any) -> Any:
        product = tf.matmul(tf.concat(tf.nest.flatten(args), 1), self._kernel)
        return product if self._bias is None else tf.nn.bias_add(product, self._bias)


def _linear(args: Any, output_size: int, bias: bool, *initializers: Any, **named: Any) -> Any:
    return _Linear(args, output_size, bias, *initializers, **named)(args)


def FixedLossScaleManager(loss_scale: float) -> Any:
    return tf.mixed_precision.FixedLossScale(loss_scale)


def ExponentialUpdateLossScaleManager(
    init_loss_scale: float,
    incr_every_n_steps: int,
    decr_every_n_nan_or_inf: int = 2,
    incr_ratio: float = 2,
    decr_ratio: float = 0.8,
) -> Any:
    """Unlike contrib's, it lowers the scale at the first overflow, and by `incr_ratio`."""
    return tf.mixed_precision.DynamicLossScale(init_loss_scale, incr_every_n_steps, incr_ratio)


def LossScaleOptimizer(opt: Any, loss_scale_manager: Any) -> Any:
    return tf.mixed_precision.MixedPrecisionLossScaleOptimizer(opt, loss_scale_manager)
