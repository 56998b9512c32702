"""One spelling for each library name, what `npu_bridge`'s star import binds, and a project that knows both."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection
from functools import lru_cache

from npumigrate.frameworks.helper_files import HELPERS
from npumigrate.semantics.libraries import Libraries
from npumigrate.semantics.project import Project
from npumigrate.semantics.signatures import package_of as package_of

NPU_INIT = "npu_bridge.npu_init"
TENSORFLOW_PACKAGES = frozenset(
    ("tensorflow", "tensorflow_core", "tensorflow_estimator", "tf_slim", "keras", "horovod", "npu_bridge")
)
NPU_PACKAGES = frozenset(("npu_bridge", "npu_device"))

# The names of other libraries that the star import passes on.
PASSED_ON = {
    "tf": "tensorflow",
    "os": "os",
    "session": "tensorflow.python.client.session",
    "backend": "tensorflow.keras.backend",
    "config_pb2": "tensorflow.core.protobuf.config_pb2",
    "rewriter_config_pb2": "tensorflow.core.protobuf.rewriter_config_pb2",
    "RewriterConfig": "tensorflow.core.protobuf.rewriter_config_pb2.RewriterConfig",
    "session_run_hook": "tensorflow.python.training.session_run_hook",
}
# Every name that any release binds, so that none of them can hide one of the user's.
NPU_INIT_NAMES = frozenset(PASSED_ON).union(
    """
    DumpConfig DynamicInputConfig ExponentialUpdateLossScaleManager FixedLossScaleManager KerasDistributeOptimizer
    MemoryConfig NPUBroadcastGlobalVariablesCallback NPUBroadcastGlobalVariablesHook NPUCheckpointSaverHook
    NPUDistributedOptimizer NPUEstimator NPUEstimatorSpec NPULossScaleOptimizer NPUOptimizer NPUOutputTensorHook
    NPURunConfig NpuEmptyHook ProfilingConfig SetIterationsVarHook TellMeStepOrLossHook close_session create_group
    decorator_tf_session destroy_group experimental_options get_group_rank_from_world_rank get_local_rank_id
    get_local_rank_size get_npu_local_rank_id get_npu_local_rank_size get_npu_rank_id get_npu_rank_size get_rank_id
    get_rank_size get_world_rank_from_group_rank hccl_ops init_resource keras_to_npu npu_allreduce
    npu_callbacks_append npu_clear_session npu_config_proto npu_cpu_ops npu_distributed_optimizer_wrapper
    npu_embedding npu_graph_options npu_hooks_append npu_keras_optimizer npu_ops npu_optimizer_options npu_plugin
    npu_rnn npu_run_config_init npu_scope npu_strategy npu_tf_optimizer npu_unary_ops profiler scoped_graph_manager
    set_keras_session_npu_config set_split_strategy_by_idx set_split_strategy_by_size shutdown_resource util
    """.split()  # noqa: SIM905
)

_SYNONYMS = {
    "tensorflow_core": "tensorflow",
    "tensorflow._api.v1": "tensorflow",
    "tensorflow.compat.v1": "tensorflow",
    "tensorflow.python.keras": "tensorflow.keras",
    "tensorflow.contrib.keras.api.keras": "tensorflow.keras",
    "tensorflow.contrib.keras": "tensorflow.keras",
    "tensorflow.contrib.slim.python.slim": "tensorflow.contrib.slim",
    "keras.backend.tf": "tensorflow",
    "keras.backend.tensorflow_backend.tf": "tensorflow",
    "tf_slim": "tensorflow.contrib.slim",
    "npu_device.compat.v1": "npu_bridge",
}
_SYNONYM = re.compile("(?:{})(?![\\w])".format("|".join(map(re.escape, _SYNONYMS))))
_NPU_PATH = re.compile(r"(?:npu_bridge|hccl)(?:\.\w+)+")


@lru_cache(maxsize=8192)
def canonical(name: str) -> str:
    """The one spelling of a library name: `tensorflow.compat.v1.Session` becomes `tensorflow.Session`.

    A name that the star import binds becomes `npu_bridge.NAME`, whichever module it is imported from.
    """
    while synonym := _SYNONYM.match(name):
        name = _SYNONYMS[synonym.group()] + name[synonym.end() :]
    if path := _NPU_PATH.match(name):
        parts = path.group().split(".")
        starred = [index for index, part in enumerate(parts) if part in NPU_INIT_NAMES]
        if starred:
            last = starred[-1]
            head = PASSED_ON.get(parts[last], f"npu_bridge.{parts[last]}")
            name = ".".join([head, *parts[last + 1 :]]) + name[path.end() :]
    return name


_LIBRARIES = Libraries(
    canonical=canonical,
    packages=TENSORFLOW_PACKAGES,
    never_local=TENSORFLOW_PACKAGES.union(
        HELPERS,
        sys.stdlib_module_names,
        ("numpy", "torch", "mxnet", "moxing", "hccl", "npu_device", "sklearn", "scipy"),
    ),
    general=sys.stdlib_module_names | {"numpy", "scipy", "pylab", "matplotlib", "pandas", "sklearn"},
    star_names={NPU_INIT: NPU_INIT_NAMES},
    unmistakable_names={name: f"npu_bridge.{name}" for name in NPU_INIT_NAMES if "npu_" in name},
    runners={"tensorflow.app.run": "main", "tensorflow.python.platform.app.run": "main", "absl.app.run": "main"},
)


def new_project(selected: Collection[str] = ()) -> Project:
    """A project that knows TensorFlow's names. `selected` holds the real paths of the files being migrated."""
    return Project(_LIBRARIES, selected)
