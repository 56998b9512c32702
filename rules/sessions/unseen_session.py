"""Report sessions that npumigrate cannot see into.

Some libraries open a session of their own, as tflearn and tensorpack do. And where `tf` comes from a module that is
not on disk, or from `%run` in a notebook, `tf.Session` cannot be proved to be TensorFlow's. Neither is edited.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.state import ConfigState, config_state, has_npu_code
from npumigrate.frameworks.npu_names import short_name
from npumigrate.frameworks.sessions import SESSION_RECEIVERS
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.signatures import argument, dotted

PHASE = Phase.CHECK
ANY_FILE = True
OPENS_SESSIONS = True
EXAMPLE = """\
import tflearn
from shared_library import tf

sess = tf.Session()
model = tflearn.DNN(net)
"""

_SPELLINGS = ("Session", "InteractiveSession", "MonitoredTrainingSession")
_TFLEARN = "Pass it session=tf.Session(config=npu_config_proto()), with the variables initialised."
_TENSORPACK = "Pass session_config=npu_config_proto() to its TrainConfig."
# For each function: the keyword, if any, that a migrated call has, and what the user should do.
_LIBRARIES = {
    "tflearn.DNN": ("session", _TFLEARN),
    "tflearn.SequenceGenerator": ("session", _TFLEARN),
    "tflearn.Trainer": ("session", _TFLEARN),
    "tensorpack.launch_train_with_config": ("", _TENSORPACK),
    "tensorpack.train.launch_train_with_config": ("", _TENSORPACK),
    "tensorflow.contrib.predictor.from_saved_model": ("config", "Pass it config=npu_config_proto()."),
    "tensorflow.contrib.predictor.from_estimator": ("config", "Pass it config=npu_config_proto()."),
}


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for spelling in _SPELLINGS:
        for call in module.calls_named(spelling):
            if (dotted(call.func) or "").startswith("tf.") and _may_be_unmigrated_session(module, call):
                yield Finding(
                    call,
                    "Cannot see where this tf comes from. If it is TensorFlow, add `import tensorflow as tf` to this "
                    "file and run npumigrate again.",
                )
    for name, (keyword, remedy) in _LIBRARIES.items():
        for call in module.calls_named(short_name(name)):
            is_migrated = argument(call, keyword) if keyword else has_npu_code(module)
            if name in module.names(call.func) and not is_migrated:
                yield Finding(call, f"{name} opens its own session, with no NPU in it. {remedy}")


def _may_be_unmigrated_session(module: Module, call: ast.Call) -> bool:
    """Returns True if it is not known what `tf.Session(...)` calls, and the call has no NPU config."""
    callees = module.values(call.func)
    if any(
        value.name in SESSION_RECEIVERS or isinstance(value.node, ast.ClassDef | ast.FunctionDef) for value in callees
    ):
        return False
    # `import requests as tf` is surely another library, but `from library import tf` may be TensorFlow.
    if all(value.name and not value.is_guess and "tf" not in value.name.split(".") for value in callees):
        return False
    config = argument(call, "config", 2)
    return not (config and config_state(module, config) is ConfigState.NPU)
