"""Report a rank that is asked for before HCCL is started.

`get_npu_rank_id()` and similar functions raise NameError until `init_resource()` has run. HCCL's own, such as
`get_rank_id()`, fail until either that or `npu_ops.initialize_system()` has run.

Only calls that are sure to come too early are reported: those in a script's own file that every run makes.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.helper_files import HCCL_STARTERS
from npumigrate.frameworks.horovod import starts_horovod
from npumigrate.frameworks.npu_names import CACHED_RANKS, HCCL_RANKS
from npumigrate.frameworks.ranks import hccl_calls
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.call_graph import callees, calls_in_running_order, is_conditional
from npumigrate.semantics.entry import is_entry_script
from npumigrate.semantics.program import Answer
from npumigrate.semantics.signatures import last_name

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

batch_size = 1024 // get_npu_rank_size()
npu_sess, npu_shutdown = init_resource()
"""

_STARTERS = ("init_resource", "initialize_system", "NPUInit")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if not hccl_calls(module) or not is_entry_script(module) or _another_file_may_start_hccl(module):
        return
    is_started_in_a_function = any(map(module.function, _starting_calls(module)))
    for call, is_sure in calls_in_running_order(module, _may_be_skipped_or_caught):
        name = last_name(call.func)
        if name in _STARTERS or module.is_surely(call.func, HCCL_STARTERS):
            return
        if is_sure and module.is_surely(call.func, CACHED_RANKS | HCCL_RANKS):
            yield Finding(call, f"{name}() fails until HCCL is started. Call init_resource() before it.")
            return
        is_untraced = not module.names(call.func) and not callees(module, call)
        if is_untraced and is_started_in_a_function:
            return  # this may be a call of that function


def _starting_calls(module: Module) -> list[ast.Call]:
    return [call for name in _STARTERS for call in module.calls_named(name)] + module.calls_to(HCCL_STARTERS)


def _another_file_may_start_hccl(module: Module) -> bool:
    if module.program.is_imported is Answer.YES:
        return True
    # Other files are seen as they were before this run, in which `hvd.init()` becomes a start of HCCL.
    return any(_starting_calls(other) or starts_horovod(other) for other in module.program.imported)


def _may_be_skipped_or_caught(module: Module, node: ast.AST) -> bool:
    return is_conditional(module, node) or any(isinstance(outer, ast.Try) for outer in module.ancestors(node))
