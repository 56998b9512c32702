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

from npumigrate.frameworks.configs.entries import npu_entries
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

_HELPER_NAMES = sorted(name for name in NPU_INIT_NAMES if "npu_" in name)


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if npu_imports(module):
        return
    # This is not fixed, because the import has usually been commented out on purpose.
    if name := _first_undefined_helper(module):
        yield Finding(module.parent(name), f"{name.id} is not defined here. Import it from npu_bridge.npu_init.")
    entries = npu_entries(module)
    if not (entries and is_entry_script(module) and session_sites(module)):
        return
    if not any(map(npu_imports, (*module.program.imported, *module.program.direct_importers))):
        fix = Fix(module).load_npu_bridge(entries[0].add)
        yield Finding(entries[0].add, "This NPU config needs npu_bridge to be imported.", fix)


def _first_undefined_helper(module: Module) -> ast.Name | None:
    """Returns the name in a call such as `npu_config_proto()`, if nothing defines it."""
    for name in _HELPER_NAMES:
        for call in module.calls_named(name):
            if isinstance(call.func, ast.Name) and not module.bindings(name, call) and not module.starred_libraries:
                return call.func
    return None
