"""Give every Session and InteractiveSession an NPU config.

The NPU runs a graph only if the session's config has an optimizer named NpuOptimizer, with TensorFlow's own
remapping off. Without it, npu_bridge releases before r1.9.0 train on the CPU and say nothing.

A plain statement gets the config that Huawei's tutorials teach. A session that has a config, or stands inside an
expression, gets `npu_config_proto(...)`, which keeps your settings. Subclasses count too. A config that has the
NpuOptimizer already is left alone, and so is the GPU branch of a script that chooses its device.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.config_sites import ConfigSite, Family
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, has_room_before, per_module
from npumigrate.semantics.scopes import FUNCTIONS
from npumigrate.semantics.signatures import dotted, may_hide

from ._configure import configure, sites_of, uncalled_references

PHASE = Phase.MAIN
OPENS_SESSIONS = True
SKIPS_OTHER_DEVICES = True
EXAMPLE = """\
import tensorflow as tf

sess = tf.Session()
other = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=2))
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for site in sites_of(module, Family.SESSION):
        namespace = _namespace(module, site.call)
        if namespace and _is_plain_statement(module, site):
            yield _tutorial_form(module, site, namespace)
        else:
            yield from configure(site)
    yield from uncalled_references(module, Family.SESSION)


def _namespace(module: Module, call: ast.Call) -> str | None:
    """Returns the `tf` or `tf.compat.v1` of the call, which also has ConfigProto."""
    if isinstance(call.func, ast.Attribute) and module.resolve(call.func.value) == "tensorflow":
        return dotted(call.func.value)
    return None


def _is_plain_statement(module: Module, site: ConfigSite) -> bool:
    """Returns whether a session has no config, and lines that build one can go above its statement."""
    call = site.call
    statement = module.statement(call)
    if not site.is_sure or site.given or may_hide(call, site.slot.position):
        return False
    if isinstance(statement, ast.With):
        is_plain = any(item.context_expr is call for item in statement.items)
    else:
        is_plain = isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr | ast.Return) and statement.value is call
    return is_plain and has_room_before(module.source, statement) and _can_take_new_names(module, statement)


def _can_take_new_names(module: Module, statement: ast.stmt) -> bool:
    """Returns False where new variables would become attributes, reach importers, or show up in `locals()`."""
    scope = module.index.scope_of(statement).node
    if scope in _scopes_that_list_their_names(module):
        return False
    return isinstance(scope, FUNCTIONS) or (scope is module.tree and not module.program.may_be_imported)


@per_module
def _scopes_that_list_their_names(module: Module) -> set[ast.AST]:
    calls = [call for name in ("locals", "vars", "dir") for call in module.calls_named(name) if not call.args]
    scopes: set[ast.AST] = {module.function(call) or module.tree for call in calls}
    if module.calls_named("globals"):
        scopes.add(module.tree)
    return scopes


def _tutorial_form(module: Module, site: ConfigSite, namespace: str) -> Finding:
    fix = Fix(module)
    config, entry = module.free_name("config", "npu_config"), module.free_name("custom_op", "npu_custom_op")
    options = f"{config}.graph_options.rewrite_options"
    off = f"{fix.npu('RewriterConfig', site.call)}.OFF"
    lines = [
        f"{config} = {namespace}.ConfigProto()",
        f"{entry} = {options}.custom_optimizers.add()",
        f'{entry}.name = "NpuOptimizer"',
        f"{options}.remapping = {off}",
        f"{options}.memory_optimization = {off}",
    ]
    fix.insert_before(module.statement(site.call), lines).add_argument(site.call, "config", config)
    return Finding(site.call, f"{site.title} gets a config with the NpuOptimizer, and remapping off.", fix)
