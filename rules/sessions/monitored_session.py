"""Give monitored sessions and session creators an NPU config.

This covers MonitoredTrainingSession, SingularMonitoredSession, ChiefSessionCreator and WorkerSessionCreator.
MonitoredSession has no config of its own, so it gets a ChiefSessionCreator, which is what it uses by default.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.engine.arguments import Wrapping, wrap_argument
from npumigrate.frameworks.sessions import Site
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.arguments import hidden_arguments, visible_argument
from npumigrate.semantics.signatures import dotted

from ._configure import configure, references, sites_of, slot_of

PHASE = Phase.MAIN
OPENS_SESSIONS = True
EXAMPLE = """\
import tensorflow as tf

with tf.train.MonitoredTrainingSession(hooks=hooks) as sess:
    sess.run(train_op)
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for site in sites_of(module, "monitored-session"):
        if site.opener.keyword == "session_creator":
            yield from _give_a_creator(module, site)
        else:
            yield from configure(module, site)
    yield from references(module, "monitored-session")


def _give_a_creator(module: Module, site: Site) -> Iterator[Finding]:
    """A creator that is passed gets its config where it is made."""
    call, slot = site.call, slot_of(site)
    given = visible_argument(call, slot)
    creators = [(module, given)] if given else list(hidden_arguments(module, call, slot))
    if creators and not any(_may_be_none(*creator) for creator in creators):
        return

    def or_default(fix: Fix) -> Wrapping:
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        train = dotted(owner) if owner and module.resolve(owner) == "tensorflow.train" else None
        creator = f"{train or fix.tensorflow(call) + '.train'}.ChiefSessionCreator"
        default = f"{creator}(config={fix.npu('npu_config_proto', call)}())"
        needs_brackets = isinstance(given, ast.IfExp | ast.NamedExpr)
        return Wrapping("(" * needs_brackets, ")" * needs_brackets + f" or {default}", default)

    fix = wrap_argument(module, call, slot, or_default) if site.is_sure else None
    if fix:
        yield Finding(call, "MonitoredSession gets a ChiefSessionCreator with an NPU config.", fix)
    else:
        yield Finding(call, "Pass session_creator=tf.train.ChiefSessionCreator(config=npu_config_proto()) here.")


def _may_be_none(module: Module, creator: ast.expr) -> bool:
    if isinstance(creator, ast.BoolOp) and isinstance(creator.op, ast.Or):
        creator = creator.values[-1]
    values = module.values(creator, everywhere=True)
    return not all(value.instance_of or (value.name or "").endswith("SessionCreator()") for value in values)
