"""Where the modules that TensorFlow 2 dropped find their contents.

A source is a module, or `module:names` for just those names. The first source with a name wins.
"""

from __future__ import annotations

_V1 = "tensorflow.compat.v1"
_RNN_FUNCTIONS = f"{_V1}.nn:static_rnn static_bidirectional_rnn static_state_saving_rnn"
_CHECKPOINTS = f"{_V1}.train:init_from_checkpoint list_variables load_checkpoint load_variable"
_GLOBAL_STEP = f"{_V1}.train:create_global_step get_global_step get_or_create_global_step"
_MNIST = (".mnist",)

_CONTRIB = {
    "cluster_resolver": (f"{_V1}.distribute.cluster_resolver",),
    "data": (f"{_V1}.data.experimental", ".contrib:batch_and_drop_remainder"),
    "distribute": (f"{_V1}.distribute", f"{_V1}.distribute.experimental"),
    "distributions": (f"{_V1}.distributions",),
    "eager": (f"{_V1}:enable_eager_execution", ".contrib:Variable"),
    "estimator": (f"{_V1}.estimator", f"{_V1}.estimator.experimental"),
    "framework": (
        "tf_slim.ops.arg_scope",
        _GLOBAL_STEP,
        _CHECKPOINTS,
        "tensorflow.python.util:nest",
        f"{_V1}:argsort is_tensor sort",
        "tf_slim.ops.variables",
    ),
    "framework.python.ops": ("tf_slim.ops.arg_scope:add_arg_scope arg_scope",),
    "framework.python.ops.audio_ops": ("tensorflow.python.ops.gen_audio_ops",),
    "keras": (f"{_V1}.keras",),
    "layers": ("tf_slim.layers", "tf_slim.layers.layers", ".contrib:embed_sequence"),
    "layers.python.layers": ("tf_slim.layers",),
    "learn": (".contrib:ModeKeys",),
    "learn.datasets.mnist": _MNIST,
    "learn.preprocessing": (".text:VocabularyProcessor",),
    "learn.python.learn.datasets.mnist": _MNIST,
    "learn.python.learn.preprocessing": (".text:VocabularyProcessor",),
    "lookup": (f"{_V1}.lookup", "tensorflow.python.ops.lookup_ops"),
    "losses": ("tf_slim.losses",),
    "metrics": ("tf_slim.metrics", "tf_slim.metrics.classification"),
    "mixed_precision": (".contrib:ExponentialUpdateLossScaleManager FixedLossScaleManager LossScaleOptimizer",),
    "opt": (".external_optimizer:ScipyOptimizerInterface",),
    "rnn": (f"{_V1}.nn.rnn_cell", _RNN_FUNCTIONS, ".contrib:stack_bidirectional_dynamic_rnn"),
    "rnn.python.ops.core_rnn_cell": (".contrib:_Linear _linear",),
    "seq2seq": (".contrib:sequence_loss",),
    "slim": ("tf_slim", _GLOBAL_STEP, "tf_slim.ops.arg_scope"),
    "slim.nets": (),
    "slim.python.slim": ("tf_slim",),
    "staging": ("tensorflow.python.ops.data_flow_ops:StagingArea",),
    "tpu": (f"{_V1}.estimator.tpu", f"{_V1}.tpu"),
    "tpu.python.tpu": (),
    "tpu.python.tpu.tpu_optimizer": (f"{_V1}.tpu:CrossShardOptimizer",),
    "training": (".hparams:HParams", "tf_slim.training.training", "tf_slim.training.evaluation"),
    "training.python.training": (),
    "training.python.training.hparam": (".hparams:HParams",),
    "util": ("tensorflow.python.framework.tensor_util:constant_value make_tensor_proto",),
}

_OLD_KERAS_LAYER_MODULES = (
    "advanced_activations convolutional core embeddings merge noise normalization pooling recurrent wrappers"
)


def moved_modules(keras: str) -> dict[str, tuple[str, ...]]:
    """`keras` is the name of the package that holds Keras 2."""
    return {
        **{f"tensorflow.contrib.{name}": sources for name, sources in _CONTRIB.items()},
        "tensorflow.examples": (),
        "tensorflow.examples.tutorials": (),
        "tensorflow.examples.tutorials.mnist": (),
        "tensorflow.examples.tutorials.mnist.input_data": _MNIST,
        "tensorflow.python.estimator": (),
        "tensorflow.python.keras": (f"{_V1}.keras:Input Model Sequential",),
        "tensorflow.python.keras.optimizer_v2": (f"{keras}.src.optimizers.legacy",),
        "tensorflow.python.keras.optimizers": (
            f"{keras}.src.optimizers.optimizer_v1",
            f"{_V1}.keras.optimizers",
        ),
        **{
            f"tensorflow.python.keras.{name}": (f"{_V1}.keras.{name}", f"{keras}.src.{name}")
            for name in ("callbacks", "layers", "models", "utils")
        },
        **{f"keras.layers.{name}": (f"{_V1}.keras.layers",) for name in _OLD_KERAS_LAYER_MODULES.split()},
        "keras.backend.tensorflow_backend": (f"{keras}.src.backend",),
        "keras.utils.np_utils": (f"{_V1}.keras.utils",),
    }


def renamed_packages(keras: str) -> dict[str, str]:
    """Packages whose submodules are under another package now."""
    return {
        "tensorflow.contrib.framework.python.ops": "tf_slim.ops",
        "tensorflow.contrib.layers.python.layers": "tf_slim.layers",
        "tensorflow.contrib.slim.nets": "tf_slim.nets",
        "tensorflow.contrib.slim.python.slim": "tf_slim",
        "tensorflow.contrib.tpu.python.tpu": "tensorflow_estimator.python.estimator.tpu",
        "tensorflow.contrib.training.python.training": "tf_slim.training",
        "tensorflow.python.estimator": "tensorflow_estimator.python.estimator",
        "tensorflow.python.keras": f"{keras}.src",
    }
