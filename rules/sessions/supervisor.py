"""Give the sessions of a Supervisor or SessionManager an NPU config.

Neither class takes a config itself. It goes to the method that opens the session: `managed_session`,
`prepare_or_wait_for_session`, `prepare_session`, `recover_session` or `wait_for_session`.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.config_sites import Family
from npumigrate.frameworks.configs.state import ConfigState, config_state
from npumigrate.frameworks.sessions import SUPERVISOR_METHODS, session_sites
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument

from ._configure import configure, sites_of, uncalled_references

PHASE = Phase.MAIN
OPENS_SESSIONS = True
# A function may be given a Supervisor in a file that never imports TensorFlow.
ANY_FILE = True
SKIPS_OTHER_DEVICES = True
EXAMPLE = """\
import tensorflow as tf

sv = tf.train.Supervisor(logdir=logdir)
with sv.managed_session() as sess:
    sess.run(train_op)
"""

# Few classes other than Supervisor have methods with these names.
_DISTINCTIVE_METHODS = ("managed_session", "prepare_or_wait_for_session")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    names_a_method = any(reads_of(module, name) for name in (*SUPERVISOR_METHODS, "basic_train_loop"))
    if not names_a_method and "tensorflow" not in module.imported_packages:
        return
    for site in sites_of(module, Family.SUPERVISOR):
        yield from configure(site)
    yield from uncalled_references(module, Family.SUPERVISOR)
    yield from _calls_on_unknown_objects(module)
    for call in module.calls_to({"tensorflow.train.basic_train_loop"}):
        yield Finding(
            call,
            "basic_train_loop opens a session that takes no config. "
            "Write the loop inside `with supervisor.managed_session(config=npu_config_proto()) as sess:`.",
        )


def _calls_on_unknown_objects(module: Module) -> Iterator[Finding]:
    resolved = {site.call for site in session_sites(module)}
    for name in _DISTINCTIVE_METHODS:
        for call in module.calls_named(name):
            if call in resolved or not isinstance(call.func, ast.Attribute):
                continue
            config = argument(call, "config", 1)
            is_known = all(value.name or value.instance_of for value in module.values(call.func.value))
            if not is_known and not (config and config_state(module, config) is ConfigState.NPU):
                yield Finding(call, f"If this is a tf.train.Supervisor, pass config=npu_config_proto(...) to {name}.")
