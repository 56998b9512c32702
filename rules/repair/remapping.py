"""Turn remapping off in an NPU config that was built by hand.

Remapping lets TensorFlow fuse ops into ones such as _FusedMatMul, and Huawei's guide requires it to be off. Nothing
checks that when the script runs. A config that also goes through `npu_config_proto`, another of npu_bridge's helpers
or NPURunConfig needs no such line, and is left alone.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs import Entry, config_origins, identity
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, per_module
from npumigrate.semantics.mentions import relatives
from npumigrate.semantics.scopes import end_of, index_in, start_of
from npumigrate.semantics.signatures import argument, dotted

from ._hand_configs import is_kept_on_host, is_surely_on, may_leave_file, rewrite_options_of, switches_of, used_entries

# After the session rules, which may pass the config through a helper.
PHASE = Phase.FOLLOW_UP
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

config = tf.ConfigProto()
custom_op = config.graph_options.rewrite_options.custom_optimizers.add()
custom_op.name = "NpuOptimizer"
sess = tf.Session(config=config)
"""

_HELPERS = ("npu_config_proto", "set_keras_session_npu_config", "npu_clear_session", "init_resource", "NPURunConfig")
_WHY = "Remapping fuses ops into ones that the NPU lacks"


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    done: set[tuple[object, ...]] = set()
    for entry in used_entries(module):
        configs = set(map(identity, entry.configs))
        switches = switches_of(module, entry, "remapping")
        if configs <= done or not all(map(is_surely_on, switches)) or _is_helped(module, entry):
            continue
        if not _reaches_tensorflow(module, entry) or is_kept_on_host(module, entry):
            continue
        if not any(module.branches(entry.add)):
            done |= configs
        if not switches:
            yield _added_line(module, entry)
        for switch in switches:
            if switch.module is module and not is_for_another_device(module, switch.value):
                fix = Fix(module)
                fix.replace(switch.value, f"{fix.npu('RewriterConfig', switch.value)}.OFF")
                yield Finding(switch.value, f"{_WHY}, and this value leaves it on. It is now off.", fix)


def _added_line(module: Module, entry: Entry) -> Finding:
    options = rewrite_options_of(entry)
    if not options or not dotted(options):
        return Finding(entry.add, f"{_WHY}. Set this config's rewrite_options.remapping to RewriterConfig.OFF.")
    fix = Fix(module)
    line = f"{dotted(options)}.remapping = {fix.npu('RewriterConfig', entry.add)}.OFF"
    return Finding(entry.add, f"{_WHY}, so it is now off.", fix.insert_after(_last_line(module, entry), [line]))


def _last_line(module: Module, entry: Entry) -> ast.stmt:
    """The end of the run of statements that fill the entry in."""
    last = module.statement(entry.add)
    name = dotted(last.targets[0]) if isinstance(last, ast.Assign) else None
    block = module.block_of(last)
    for statement in block[index_in(block, last) + 1 :]:
        if not (isinstance(statement, ast.Assign) and module.source.code(statement).startswith(f"{name}.")):
            break
        last = statement
    return last


def _reaches_tensorflow(module: Module, entry: Entry) -> bool:
    """A config whose trail is lost may end in an NPUEstimator, which needs no line."""
    configs = set(map(identity, entry.configs))
    return any(configs & _passed(other) for other in (relatives(module) if may_leave_file(module, entry) else [module]))


@per_module
def _passed(module: Module) -> set[tuple[object, ...]]:
    given = [item.value for item in module.nodes(ast.keyword) if item.arg in ("config", "session_config")]
    given += [value for site in session_sites(module) for value in site.call.args]
    return {identity(origin) for value in given for origin in config_origins(module, value)}


def _is_helped(module: Module, entry: Entry) -> bool:
    configs = set(map(identity, entry.configs))
    if may_leave_file(module, entry):
        # Not every way between two files is traced, so a helper that gets any unknown config counts.
        return any(_helped(other) & {*configs, ()} for other in relatives(module))
    return bool(_helped(module) & configs) and not configs & _opened_before_help(module)


@per_module
def _opened_before_help(module: Module) -> set[tuple[object, ...]]:
    """The configs that a session gets above the first helper in its function."""
    first_help: dict[ast.AST | None, tuple[int, int]] = {}
    for call in sorted(_helper_calls(module), key=start_of):
        first_help.setdefault(module.function(call), start_of(call))
    early = (
        site for site in session_sites(module) if end_of(site.call) < first_help.get(module.function(site.call), (0, 0))
    )
    given = (argument(site.call, site.opener.keyword, site.opener.position) for site in early)
    return {identity(origin) for value in given if value for origin in config_origins(module, value)}


def _helper_calls(module: Module) -> list[ast.Call]:
    return [call for name in _HELPERS for call in module.calls_named(name)]


@per_module
def _helped(module: Module) -> set[tuple[object, ...]]:
    """The configs that npu_bridge switches remapping off in, with `()` for one that is not known."""
    calls = _helper_calls(module)
    given = [value for call in calls for value in (*call.args, *(item.value for item in call.keywords))]
    if module.calls_named("npu_run_config_init"):
        given += [item.value for item in module.nodes(ast.keyword) if item.arg == "session_config"]
    origins = [origin for value in given for origin in config_origins(module, value)]
    return {identity(item) if item.name else () for item in origins if not isinstance(item.node, ast.Constant)}
