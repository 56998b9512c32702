"""Give monitored sessions and session creators an NPU config.

This covers MonitoredTrainingSession, SingularMonitoredSession, ChiefSessionCreator and WorkerSessionCreator.
MonitoredSession has no config of its own, so it gets a ChiefSessionCreator, which is what it uses by default.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.config_sites import ConfigSite, Family, PassedConfig
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, Wrapping, wrap_argument
from npumigrate.semantics.signatures import dotted

from ._configure import configure, sites_of, uncalled_references

PHASE = Phase.MAIN
OPENS_SESSIONS = True
SKIPS_OTHER_DEVICES = True
EXAMPLE = """\
import tensorflow as tf

with tf.train.MonitoredTrainingSession(hooks=hooks) as sess:
    sess.run(train_op)
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for site in sites_of(module, Family.MONITORED_SESSION):
        if not site.takes_session_creator:
            yield from configure(site)
        # A creator that is passed gets its config where it is made.
        elif not site.configs or not all(map(_is_surely_a_creator, site.configs)):
            yield _with_default_creator(module, site)
    yield from uncalled_references(module, Family.MONITORED_SESSION)


def _is_surely_a_creator(passed: PassedConfig) -> bool:
    node = passed.node
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or):
        node = node.values[-1]
    values = passed.module.values(node, everywhere=True)
    return all(value.instance_of or (value.name or "").endswith("SessionCreator()") for value in values)


def _with_default_creator(module: Module, site: ConfigSite) -> Finding:
    call, fix = site.call, Fix(module)
    creator = f"{_train_package(module, fix, call)}.ChiefSessionCreator(config={fix.npu('npu_config_proto', call)}())"
    if site.is_sure and wrap_argument(fix, call, site.slot, Wrapping("", f" or {creator}", creator)):
        return Finding(call, "MonitoredSession gets a ChiefSessionCreator with an NPU config.", fix)
    return Finding(call, "Pass session_creator=tf.train.ChiefSessionCreator(config=npu_config_proto()) here.")


def _train_package(module: Module, fix: Fix, call: ast.Call) -> str:
    """Returns `tf.train`, spelt as in the call if possible."""
    callee = call.func
    is_in_package = isinstance(callee, ast.Attribute) and module.resolve(callee.value) == "tensorflow.train"
    if is_in_package and (spelling := dotted(callee)):
        return spelling.rpartition(".")[0]
    return f"{fix.tensorflow(call)}.train"
