"""Import npu_bridge in a file that needs it.

The import is what adds the NPU to TensorFlow: without it, a config that names the NpuOptimizer has no effect.

A script that nothing imports gets `from npu_bridge.npu_init import *`. That line loads TensorFlow and binds `tf`,
`os`, `util`, `session` and `backend`, so it goes after your `os.environ` and `sys.path` set-up, where it hides no
name. Other files import the names that they need. A fix always brings its import, even if you ignore this rule.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import chain

from npumigrate.frameworks.configs import npu_entries
from npumigrate.frameworks.imports import npu_imports
from npumigrate.frameworks.names import NPU_INIT_NAMES
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.entry import is_entry_script

PHASE = Phase.FOLLOW_UP
EXAMPLE = """\
import tensorflow as tf

config = tf.ConfigProto()
config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
config.graph_options.rewrite_options.remapping = 2
config.graph_options.rewrite_options.memory_optimization = 2
sess = tf.Session(config=config)
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    yield from _unbound_names(module)
    entries = npu_entries(module)
    if not entries or npu_imports(module) or not (is_entry_script(module) and session_sites(module)):
        return
    neighbours = chain((other for _, other in module.project.reachable(module)), module.project.importers(module))
    if not any(map(npu_imports, neighbours)):
        fix = Fix(module).load_npu_bridge(entries[0].add)
        yield Finding(entries[0].add, "This NPU config needs npu_bridge to be imported.", fix)


def _unbound_names(module: Module) -> Iterator[Finding]:
    """Not mended, because such an import has usually been commented out on purpose."""
    if npu_imports(module) or module.starred_libraries:
        return
    calls = (call for name in sorted(NPU_INIT_NAMES) if "npu_" in name for call in module.calls_named(name))
    for call in calls:
        if isinstance(call.func, ast.Name) and not module.bindings(call.func.id, call):
            yield Finding(call, f"{call.func.id} is not defined here. Import it from npu_bridge.npu_init.")
            return
