"""With --control-flow-v2, build loops and branches as version 2 control flow.

Version 1 control flow, which `tf.while_loop`, `tf.cond`, `dynamic_rnn` and Keras's recurrent layers build by default,
fails on an NPU when shapes change. The rule adds `tf.enable_control_flow_v2()` and `tf.enable_resource_variables()`
below the imports of each script whose program has such a loop or branch.

It needs the flag because random values that come from the graph's seed change. Variables keep their names.
"""

# Source: https://github.com/hicann/tensorflow, the guide's FAQ on version 1 control flow

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.names import TENSORFLOW_PACKAGES, package_of
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, per_module
from npumigrate.semantics.entry import is_entry_script
from npumigrate.semantics.scopes import index_in, start_of

# Before the rules that write definitions below the imports.
PHASE = Phase.REPAIR
EXAMPLE_SETTINGS = Settings(control_flow_v2=True, no_obs=True)
EXAMPLE = """\
import tensorflow as tf

outputs, state = tf.nn.dynamic_rnn(cell, inputs, dtype=tf.float32)
"""

_SWITCHES = ("enable_control_flow_v2", "enable_resource_variables")
_OPPOSITES = frozenset(
    f"tensorflow.disable_{name}" for name in ("v2_behavior", "control_flow_v2", "resource_variables")
)
_BUILDERS = """
    while_loop cond case switch_case map_fn scan foldl foldr dynamic_rnn bidirectional_dynamic_rnn raw_rnn
    stack_bidirectional_dynamic_rnn dynamic_decode crf_log_likelihood crf_decode rnn switch in_train_phase
    RNN SimpleRNN LSTM GRU ConvLSTM2D
""".split()  # noqa: SIM905
# These build a `cond` if it is decided at run time whether they train.
_TRAINING_KEYWORDS = ("training", "is_training")
_KERAS_LAYERS_THAT_BRANCH = ("Dropout", "BatchNormalization")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if not settings.control_flow_v2 or not _needs_the_switches(module):
        return
    for call in module.calls_to(_OPPOSITES):
        if module.function(call):
            yield Finding(call, "This call turns version 2 control flow off again. Move it up to the imports.")
    missing = [name for name in _SWITCHES if not _is_switched_on(module, name)]
    if not missing:
        return
    anchor = _last_set_up(module)
    if anchor is None:
        first = next(iter(control_flow(module)), module.tree.body[0])
        message = "TensorFlow is not imported at the top of this script. After its import, call tf.{}() and tf.{}()."
        yield Finding(first, message.format(*_SWITCHES))
        return
    fix = Fix(module)
    body = module.tree.body
    following = body[min(index_in(body, anchor) + 1, len(body) - 1)]
    # An import that is added for the next statement would come below these calls.
    at = following if "tensorflow" in module.imported_packages else anchor
    fix.insert_block(anchor, [f"{fix.tensorflow(at)}.{name}()" for name in missing])
    message = (
        "Loops and branches are now version 2 control flow. Random values that come from the graph's seed change, "
        "so a seeded run gives other numbers than before."
    )
    yield Finding(anchor, message, fix, shown=True)


@per_module
def control_flow(module: Module) -> list[ast.Call]:
    """Returns the calls that build a loop or a branch in the graph."""
    calls = [call for name in _BUILDERS for call in module.calls_named(name)]
    for keyword in module.nodes(ast.keyword):
        call = module.parent(keyword)
        if keyword.arg in _TRAINING_KEYWORDS and isinstance(call, ast.Call) and _may_be_a_tensor(module, keyword.value):
            calls.append(call)
    calls += [call for name in _KERAS_LAYERS_THAT_BRANCH for call in module.calls_named(name)]
    own = [call for call in calls if any(package_of(name) in TENSORFLOW_PACKAGES for name in module.names(call.func))]
    return sorted(own, key=start_of)


def _may_be_a_tensor(module: Module, node: ast.expr) -> bool:
    return not all(isinstance(value.node, ast.Constant | ast.Compare) for value in module.values(node, everywhere=True))


def _needs_the_switches(module: Module) -> bool:
    """A module that builds control flow while it is imported cannot wait for its script to call them."""
    if is_entry_script(module) or not module.program.is_surely_imported:
        return any(control_flow(file) for file in (module, *module.program.imported))
    return any(module.function(call) is None for call in control_flow(module))


def _is_switched_on(module: Module, name: str) -> bool:
    turned_off = [start_of(call) for call in module.calls_to(_OPPOSITES) if not module.function(call)]
    calls = module.calls_to({f"tensorflow.{name}"})
    return any(all(position < start_of(call) for position in turned_off) for call in calls)


def _last_set_up(module: Module) -> ast.stmt | None:
    """Returns the top-level statement that the calls follow: the last import before any graph is built."""
    opposites = [module.top_statement(call) for call in module.calls_to(_OPPOSITES) if not module.function(call)]
    own_files = {alias for alias, _ in module.program.direct_imports}
    loaders = [
        module.top_statement(alias)
        for alias in module.nodes(ast.alias)
        if not module.function(alias)
        and (alias in own_files or package_of(module.import_target(alias)) in TENSORFLOW_PACKAGES)
    ]
    if not loaders:
        return None
    body = module.tree.body
    libraries = [item for item in loaders if not own_files.intersection(ast.walk(item))]
    index = index_in(body, max([min(libraries or loaders, key=start_of), *opposites], key=start_of))
    while index + 1 < len(body) and isinstance(body[index + 1], ast.Import | ast.ImportFrom):
        index += 1
    return body[index]
