"""Pass an NPU config that was built and then forgotten.

A config does nothing until a session gets it. If the sessions that follow have no config of their own, they get this
one, options included. If they have another, you decide which is meant, and the forgotten one is reported.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.config_sites import ConfigSite, Family
from npumigrate.frameworks.configs.entries import npu_entries
from npumigrate.frameworks.configs.usage import all_arguments, unused_variable
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.npu_names import CONFIG_HELPER
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, per_module
from npumigrate.semantics.bindings import always_precedes
from npumigrate.semantics.scopes import end_of, start_of
from npumigrate.semantics.signatures import may_hide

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
    unused = _unused_configs(module)
    if not unused:
        return
    names = {variable.id for variable in unused}
    passed = set()
    for site in session_sites(module):
        ready = [variable for name in names if (variable := _unused_config_at(module, name, site.call))]
        if len(ready) == 1 and (fix := _pass_config(module, site, ready[0].id)):
            passed.add(ready[0])
            message = f"{site.title} now gets {ready[0].id}, an NPU config that was built and never passed."
            yield Finding(site.call, message, fix, shown=True)
    for variable, add in unused.items():
        if variable not in passed:
            message = f"The NPU config in {variable.id} is never passed to a session, so its settings have no effect."
            yield Finding(add, f"{message} Pass it, or remove it.", advice=True)


@per_module
def _unused_configs(module: Module) -> dict[ast.Name, ast.Call]:
    """Returns the variable of each unused config, with the call that adds its entry."""
    unused: dict[ast.Name, ast.Call] = {}
    for entry in npu_entries(module):
        variables = [variable for config in entry.configs if (variable := unused_variable(module, config))]
        if len(variables) == len(entry.configs):
            unused.update(dict.fromkeys(variables, entry.add))
    return unused


def _unused_config_at(module: Module, name: str, call: ast.Call) -> ast.Name | None:
    """Returns the variable of the unused config that a name is sure to hold at a call, complete with its entry."""
    bindings = module.bindings(name, call)
    variable = bindings[0].node if len(bindings) == 1 else None
    if not isinstance(variable, ast.Name) or variable not in _unused_configs(module):
        return None
    steps = (variable, _unused_configs(module)[variable])
    is_ready = all(end_of(step) < start_of(call) and always_precedes(module, step, call) for step in steps)
    return variable if is_ready else None


def _pass_config(module: Module, site: ConfigSite, name: str) -> Fix | None:
    """Returns None unless the session has no config of its own."""
    call, given = site.call, site.given
    if not site.is_sure or site.takes_session_creator or is_for_another_device(module, call):
        return None
    if given is None:
        return None if may_hide(call, site.slot.position) else Fix(module).add_argument(call, site.slot.keyword, name)
    if isinstance(given, ast.Constant) and given.value is None:
        return Fix(module).replace(given, name)
    # Elsewhere our own rules write `npu_config_proto()`, and a second run must not take that for the user's.
    is_plain_session = site.family is Family.SESSION and isinstance(module.parent(call), ast.Assign | ast.withitem)
    if not (is_plain_session and isinstance(given, ast.Call)):
        return None
    if module.resolve(given.func) == CONFIG_HELPER and not all_arguments(given):
        return Fix(module).add_argument(given, None, name)
    return None
