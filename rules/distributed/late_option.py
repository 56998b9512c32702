"""Give the start of HCCL the global NPU options that a later session sets.

The first initialisation in a process fixes options such as the precision mode and profiling. In a converted Horovod
script that is `init_hccl()`, so such an option does nothing on a later session alone. A constant one is copied to the
start of HCCL. Any other gets a finding.
"""

# Source: https://github.com/hicann/tensorflow, tf_adapter/util/ge_plugin.cc

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.options import OptionStore, constant, entry_stores, without_encoding
from npumigrate.frameworks.helper_files import HCCL_STARTERS
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, Snippet
from npumigrate.semantics.call_graph import is_conditional
from npumigrate.semantics.signatures import argument, last_name

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf
import horovod.tensorflow as hvd

hvd.init()
config = tf.ConfigProto()
custom_op = config.graph_options.rewrite_options.custom_optimizers.add()
custom_op.name = "NpuOptimizer"
custom_op.parameter_map["precision_mode"].s = b"allow_mix_precision"
sess = tf.Session(config=config)
"""

_SETTER = "_with_npu_options"
_GLOBAL_OPTIONS = frozenset(
    """
    aoe_mode auto_tune_mode debug_dir dump_debug_mode dump_mode dump_path dump_step enable_dump enable_dump_debug
    enable_exception_dump fusion_switch_file graph_run_mode modify_mixlist op_compiler_cache_dir op_compiler_cache_mode
    op_debug_level op_select_implmode optypelist_for_implmode precision_mode precision_mode_v2 profiling_mode
    profiling_options work_path
    """.split()  # noqa: SIM905
)


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    starts = _starts(module)
    if not starts:
        return
    late = _late_options(module)
    if not late:
        return
    lines = {key: _line_for(stores) for key, stores in late.items()}
    body = tuple(line for line in lines.values() if line)
    names = ", ".join(late)
    for call in starts:
        given = argument(call, "config", 0)
        if given is None and len(body) == len(lines):
            fix = Fix(module)
            setter = fix.define(Snippet("npu_options", _SETTER, body=body), call)
            fix.add_argument(call, "config", f"{setter}({fix.npu('npu_config_proto', call)}())")
            yield Finding(call, f"The start of HCCL now sets {names} too, since a later session cannot.", fix)
        elif given is None or (isinstance(given, ast.Call) and _is_setter(last_name(given.func))):
            message = f"HCCL starts here without {names}, so a later session sets that in vain. Set it on this config."
            yield Finding(call, message)


def _starts(module: Module) -> list[ast.Call]:
    """Returns the calls with which our own code starts HCCL: of the shared helper, or in the inline definition."""
    inline = [
        call
        for call in module.calls_named("init_resource")
        if (function := module.function(call)) and function.name.startswith("init_hccl")
    ]
    return inline + (module.calls_to(HCCL_STARTERS) if "npumigrate_hccl" in module.imported_packages else [])


def _is_setter(name: str | None) -> bool:
    return (name or "").startswith(_SETTER)


def _late_options(module: Module) -> dict[str, list[tuple[Module, OptionStore]]]:
    """Returns the global options that the program sets by hand, except those that the start of HCCL gets too."""
    late: dict[str, list[tuple[Module, OptionStore]]] = {}
    at_the_start = set()
    for file in module.program.files:
        for store in entry_stores(file):
            function = file.function(store.target)
            if function and _is_setter(function.name):
                at_the_start.add(store.key)
            elif store.key in _GLOBAL_OPTIONS:
                late.setdefault(store.key, []).append((file, store))
    return {key: stores for key, stores in late.items() if key not in at_the_start}


def _line_for(stores: list[tuple[Module, OptionStore]]) -> str | None:
    """Returns the line that sets an option, if it always has the same value."""
    lines = set()
    for file, store in stores:
        value = constant(file, without_encoding(store.value))
        if value is None or is_conditional(file, store.target) or not isinstance(store.target, ast.Attribute):
            return None
        code = repr(value.encode() if isinstance(value, str) else value)
        lines.add(f'custom_op.parameter_map["{store.key}"].{store.target.attr} = {code}')
    return lines.pop() if len(lines) == 1 else None
