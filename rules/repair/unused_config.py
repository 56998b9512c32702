"""Pass an NPU config that was built and then forgotten.

A config does nothing until a session gets it. If the sessions that follow have no config of their own, they get this
one, options included. If they have another, you decide which is meant, and the forgotten one is reported.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs import CONFIG_HELPER, npu_entries
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.sessions import Site, session_sites
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, per_module
from npumigrate.semantics.bindings import always_precedes
from npumigrate.semantics.scopes import end_of, start_of
from npumigrate.semantics.signatures import argument, may_hide

from ._hand_configs import unread_name

PHASE = Phase.REPAIR
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

config = tf.ConfigProto()
custom_op = config.graph_options.rewrite_options.custom_optimizers.add()
custom_op.name = "NpuOptimizer"
custom_op.parameter_map["mix_compile_mode"].b = True
config.graph_options.rewrite_options.remapping = RewriterConfig.OFF
config.graph_options.rewrite_options.memory_optimization = RewriterConfig.OFF
sess = tf.Session()
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    unused = _unused(module)
    if not unused:
        return
    names = {target.id for target in unused}
    passed = set()
    for site in session_sites(module):
        ready = [target for name in names if (target := _ready_at(module, name, site.call))]
        if len(ready) == 1 and (fix := _pass(module, site, ready[0].id)):
            passed.add(ready[0])
            message = f"{site.opener.title} now gets {ready[0].id}, an NPU config that was built and never passed."
            yield Finding(site.call, message, fix, shown=True)
    for target, add in unused.items():
        if target not in passed:
            message = f"The NPU config in {target.id} is never passed to a session, so its settings have no effect."
            yield Finding(add, f"{message} Pass it, or remove it.", advice=True)


@per_module
def _unused(module: Module) -> dict[ast.Name, ast.Call]:
    """The variable of each forgotten config, and the call that gives it its entry."""
    unused: dict[ast.Name, ast.Call] = {}
    for entry in npu_entries(module):
        targets = [unread_name(module, config) for config in entry.configs]
        if all(targets):
            unused.update((target, entry.add) for target in targets if target)
    return unused


def _ready_at(module: Module, name: str, call: ast.Call) -> ast.Name | None:
    """The forgotten config that a name is sure to hold at a call."""
    bindings = module.bindings(name, call)
    target = bindings[0].node if len(bindings) == 1 else None
    if not isinstance(target, ast.Name) or target not in _unused(module):
        return None
    places = (target, _unused(module)[target])
    is_ready = all(end_of(place) < start_of(call) and always_precedes(module, place, call) for place in places)
    return target if is_ready else None


def _pass(module: Module, site: Site, name: str) -> Fix | None:
    call, opener = site.call, site.opener
    if not site.is_sure or not opener.keyword.endswith("config") or is_for_another_device(module, call):
        return None
    given = argument(call, opener.keyword, opener.position)
    if given is None:
        return None if may_hide(call, opener.position) else Fix(module).add_argument(call, opener.keyword, name)
    if isinstance(given, ast.Constant) and given.value is None:
        return Fix(module).replace(given, name)
    # Other rules write this form inside calls, and a second run must not take it for the user's.
    is_own = isinstance(module.parent(call), ast.Assign | ast.withitem) and opener.family == "session"
    is_empty = isinstance(given, ast.Call) and not given.args and not given.keywords
    if is_own and is_empty and isinstance(given, ast.Call) and module.resolve(given.func) == CONFIG_HELPER:
        return Fix(module).add_argument(given, None, name)
    return None
